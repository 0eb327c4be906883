import type { Environment } from "../../config/environment.ts";
import { type BaseSettings, readBaseSettings } from "../../config/settings.ts";
import { count, duration } from "../../figures.ts";
import { createProber } from "../../models/prober.ts";
import { openTerminal, plain } from "../terminal.ts";
import { checkApp } from "./app.ts";
import { type Finding, fail, failureOf, ok } from "./finding.ts";
import { checkDataFolder, checkGit, checkNode, checkRedis, checkSandbox } from "./machine.ts";

const NAME_WIDTH = 15;
const marks = { ok: ["green", "✓"], note: ["yellow", "!"], fail: ["red", "✗"] } as const;

/** `kody doctor`: checks all that Kody needs, and changes nothing. Gives the exit code. */
export async function doctor(environment: Environment): Promise<number> {
  const { print, paint, wrap } = openTerminal(environment);
  let failures = 0;
  for await (const [name, { level, text, fix }] of allChecks(environment)) {
    const [color, mark] = marks[level];
    print(wrap(plain(text), `${paint(color, mark)} ${name.padEnd(NAME_WIDTH)}`));
    if (fix) print(wrap(plain(fix), `${" ".repeat(NAME_WIDTH + 2)}${paint("bold", "Fix:")} `));
    if (level === "fail") failures++;
  }
  print(failures > 0 ? `\n${count(failures, "check")} failed.` : "\nKody has all that it needs.");
  return failures > 0 ? 1 : 0;
}

async function* allChecks(environment: Environment): AsyncGenerator<[string, Finding]> {
  yield ["Node", checkNode()];
  yield ["git", await checkGit({ environment })];
  let settings: BaseSettings;
  try {
    settings = await readBaseSettings(environment);
  } catch (error) {
    return yield ["Settings", failureOf(error, "Correct that setting; docs/operating.md lists them.")];
  }
  yield ["Data folder", await checkDataFolder(settings)];
  for (const finding of await checkRedis(settings)) yield ["Redis", finding];
  yield ["Sandbox", await checkSandbox(settings)];
  yield* checkApp(settings);
  for (const finding of await checkModels(settings)) yield ["Model", finding];
}

async function checkModels({ environment, serverConfig }: BaseSettings): Promise<Finding[]> {
  const fix = "Set KODY_MODEL to provider/model and give its key; docs/models.md lists the providers.";
  try {
    const { models, probe } = createProber(environment, serverConfig);
    if (models.length === 0) return [fail("KODY_MODEL is not set.", fix)];
    const results = await Promise.all(models.map((model) => probe(model)));
    return results.map((it) =>
      it.ok
        ? ok(`${it.model} made a tool call in ${duration(it.ms)}`)
        : fail(it.problem.includes(it.model) ? it.problem : `${it.model}: ${it.problem}`, it.fix),
    );
  } catch (error) {
    return [failureOf(error, fix)];
  }
}
