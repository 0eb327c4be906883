import { randomBytes } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import type { Logger } from "pino";
import type { Environment } from "../config/environment.ts";
import { adminTokenOf, type BaseSettings, readBaseSettings } from "../config/settings.ts";
import { trySandbox } from "../server/health/machine.ts";
import { createWaitingServer } from "../server/setup/index.ts";
import { checkRole, listen, makeDataFolder, type Role } from "./roles.ts";

const POLL_MS = 250;

interface Options {
  settings: BaseSettings;
  environment: Environment;
  role: Role;
  log: Logger;
  signal: AbortSignal;
}

/** Set-up's server stays open while the service starts, so that the person's page has an answer until `freePort`. */
export interface FinishedSetup {
  port: number;
  /** Of the printed link, if that is the one by which set-up was finished. */
  token: string | undefined;
  freePort(): Promise<void>;
}

/** Serves the set-up, or as a worker waits for another process to finish it. */
export async function awaitSetup({ settings, environment, role, log, signal }: Options): Promise<FinishedSetup> {
  // What would stop the service should do so now, before an App is made for it.
  checkRole(settings, role);
  await makeDataFolder(settings);
  if (role !== "web") await trySandbox(settings);
  if (role !== "worker") await adminTokenOf(settings);

  const token = randomBytes(24).toString("hex");
  let wasFinishedHere = false;
  const onFinish = () => {
    wasFinishedHere = true;
  };
  const server = createWaitingServer(role === "worker" ? undefined : { settings, environment, token, onFinish });
  const url = await listen(server, settings, role);
  const port = settings.port || Number(url && new URL(url).port);
  try {
    if (role === "worker") {
      log.info(
        { url, settingsDir: settings.settingsDir },
        "waiting for set-up to store the App's credentials; without a shared KODY_SETTINGS_DIR, set APP_ID, PRIVATE_KEY and WEBHOOK_SECRET",
      );
    } else {
      const host = ["0.0.0.0", "::"].includes(settings.host) ? "localhost" : settings.host.replace(/.*:.*/, "[$&]");
      // An address that an unfinished set-up has stored may not work yet.
      const publicUrl = environment.KODY_PUBLIC_URL?.trim() && settings.publicUrl;
      const link = `${publicUrl || `http://${host}:${port}`}/setup?token=${token}`;
      // Not in the JSON log, which is often shipped to where more people can read it.
      console.error(
        `\nKody has no GitHub App yet. Open this link to set it up; it works until that is done:\n\n  ${link}\n\nIf you have an App already, set APP_ID, PRIVATE_KEY and WEBHOOK_SECRET instead.\n`,
      );
    }
    // Another web process may be the one that finishes it, and this one's link must then close too.
    while (!signal.aborted && !(await readBaseSettings(environment)).isSetUp) await delay(POLL_MS);
  } catch (error) {
    await server.close();
    throw error;
  }
  return { port, token: wasFinishedHere ? token : undefined, freePort: async () => void (await server.close()) };
}
