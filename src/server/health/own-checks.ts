import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import type { Settings } from "../../config/settings.ts";
import type { Services } from "../../services/services.ts";
import { checkApp } from "./app.ts";
import { type Check, fail, named, note, ok } from "./finding.ts";
import { checkBrowser, checkDataFolder, checkGit, checkNode, checkSandbox } from "./machine.ts";
import { checkModels } from "./models.ts";

// What a running process finds when it checks itself.

export async function checkWeb({ settings }: Services, url: string | undefined): Promise<Check[]> {
  return [...named("Web", ok(`listens on ${url}`)), ...(await checkSettings(settings)), ...(await checkApp(settings))];
}

export async function checkWorker({ settings, models }: Services): Promise<Check[]> {
  const parts = await Promise.all([
    named("Node", checkNode()),
    checkGit(settings).then((found) => named("git", found)),
    checkDataFolder(settings).then((found) => named("Data folder", found)),
    checkSandbox(settings).then((found) => named("Sandbox", found)),
    checkBrowser(settings).then((found) => named("Browser", found)),
    checkSettings(settings),
    checkModels(models.operatorModels, models.probe).then((found) => named("Model", ...found)),
  ]);
  return parts.flat();
}

/** Whatever the operator has changed and this process does not follow. */
async function checkSettings({ serverConfigPath, changes, fixed }: Settings): Promise<Check[]> {
  const edited: string[] = [];
  for (const path of [resolve(".env"), serverConfigPath ?? ""]) {
    const file = await stat(path).catch(() => undefined);
    if (file?.isFile() && file.mtimeMs > performance.timeOrigin) edited.push(path);
  }
  const overruled = Object.entries(changes.variables).filter(
    ([name, value]) => value && (fixed.variables[name]?.trim() ?? value) !== value,
  );
  return named(
    "Settings",
    ...edited.map((path) => note(`${path} has changed since Kody read it.`, "Restart Kody, and it takes effect.")),
    ...overruled.map(([name]) =>
      fail(`The environment sets ${name}, and wins over what was saved at /settings.`, "Unset it, and restart Kody."),
    ),
  );
}
