import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import type { Environment } from "../../config/environment.ts";
import { type BaseSettings, readBaseSettings } from "../../config/settings.ts";
import { within } from "../../deadline.ts";
import { count } from "../../figures.ts";
import { createProber } from "../../models/prober.ts";
import { checkApp } from "../../server/health/app.ts";
import { type Check, fail, failureOf, named } from "../../server/health/finding.ts";
import {
  checkBrowser,
  checkDataFolder,
  checkGit,
  checkNode,
  checkRedisProgram,
  checkSandbox,
} from "../../server/health/machine.ts";
import { checkModels, MODEL_FIX } from "../../server/health/models.ts";
import { checkService, notRunning } from "../../server/health/service.ts";
import type { HealthGroup } from "../../server/health/types.ts";
import { locatePrivateRedis } from "../../store/private-redis.ts";
import { connectRedis, reasonOf } from "../../store/redis.ts";
import { openTerminal, plain } from "../terminal.ts";

const NAME_WIDTH = 15;
const REDIS_DEADLINE_MS = 5000;
const marks = { ok: ["green", "✓"], note: ["yellow", "!"], fail: ["red", "✗"] } as const;

/** `kody doctor`: checks all that Kody needs, and changes nothing. Gives the exit code. */
export async function doctor(environment: Environment): Promise<number> {
  const { print, paint, wrap } = openTerminal(environment);
  let failures = 0;
  for await (const { title, checks } of allGroups(environment)) {
    print(paint("bold", plain(title)));
    for (const { name, level, text, fix } of checks) {
      const [color, mark] = marks[level];
      print(wrap(plain(text), `${paint(color, mark)} ${plain(name).padEnd(NAME_WIDTH)}`));
      if (fix) print(wrap(plain(fix), `${" ".repeat(NAME_WIDTH + 2)}${paint("bold", "Fix:")} `));
      if (level === "fail") failures++;
    }
    print();
  }
  print(failures > 0 ? `${count(failures, "check")} failed.` : "Kody is running, and has all that it needs.");
  return failures > 0 ? 1 : 0;
}

/** The running service checks itself. What no process of it answers for is checked from here. */
async function* allGroups(environment: Environment): AsyncGenerator<HealthGroup> {
  const title = "This machine, with the settings that Kody would start with";
  let settings: BaseSettings;
  try {
    settings = await readBaseSettings(environment);
  } catch (error) {
    const fault = failureOf(error, "Correct that setting; docs/operating.md lists them.");
    return yield { title, checks: named("Settings", fault) };
  }
  const groups = await askService(settings);
  yield* groups;
  const answered = new Set(groups.map(({ role }) => role));
  const checks = [
    ...(answered.has("worker") ? [] : await checkAsWorker(settings)),
    ...(answered.has("web") ? [] : await checkApp(settings)),
  ];
  if (checks.length > 0) yield { title, checks };
}

async function askService(settings: BaseSettings): Promise<HealthGroup[]> {
  const { redisUrl, dataDir } = settings;
  const only = (...checks: Check[]) => [{ title: "Service", checks }];
  if (!redisUrl && !existsSync(join(dataDir, "redis")))
    return only(...named("Service", notRunning), ...named("Redis", await checkRedisProgram(settings)));

  const name = redisUrl ? "REDIS_URL" : "Kody's own Redis";
  const fix = redisUrl
    ? "Check the host, port and password in REDIS_URL, and that Redis is running."
    : "Restart Kody, which starts its Redis anew.";
  const redis = connectRedis(redisUrl ?? (await locatePrivateRedis(dataDir)).url, pino({ level: "silent" }));
  try {
    if ((await within(REDIS_DEADLINE_MS, once(redis, "ready"))) === "late")
      return only(...named("Redis", fail(`${name} does not answer within ${REDIS_DEADLINE_MS / 1000} s.`, fix)));
    return (await checkService(redis, name)).groups;
  } catch (error) {
    if (redisUrl) return only(...named("Redis", fail(`REDIS_URL cannot be reached: ${reasonOf(error)}`, fix)));
    const down = fail(
      "Kody is not running, or its own Redis is down.",
      `${notRunning.fix} If it is running, its log says why Redis ends.`,
    );
    return only(...named("Service", down), ...named("Redis", await checkRedisProgram(settings)));
  } finally {
    redis.disconnect();
  }
}

async function checkAsWorker(settings: BaseSettings): Promise<Check[]> {
  const tryModels = async () => {
    const { models, probe } = createProber(settings.environment, settings.serverConfig);
    return checkModels(models, probe);
  };
  return [
    ...named("Node", checkNode()),
    ...named("git", await checkGit(settings)),
    ...named("Data folder", await checkDataFolder(settings)),
    ...named("Sandbox", await checkSandbox(settings)),
    ...named("Browser", await checkBrowser(settings)),
    ...named("Model", ...(await tryModels().catch((error) => [failureOf(error, MODEL_FIX)]))),
  ];
}
