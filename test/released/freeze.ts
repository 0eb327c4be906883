import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { execa } from "execa";
import { test } from "vitest";
import { person } from "../../sim/github/person.ts";
import { startKody } from "../../sim/kody-process.ts";
import { storeSettings } from "../../src/config/stored-settings.ts";
import { held } from "../support/project.ts";
import { useRedis } from "../support/shared-redis.ts";
import { useWorld } from "../support/world.ts";
import { dumpRepository } from "./github-dump.ts";
import { dumpRedis } from "./redis-dump.ts";
import { refusal, scenarios } from "./scenarios.ts";

/** One for each run that is left waiting for the model, so that the next command finds no free slot. */
const SLOTS = 6;
/** For the journal and the progress, which are written in the background. */
const SETTLE_MS = 1500;

const redis = useRedis();
const world = useWorld({ env: () => ({ REDIS_URL: redis.url, KODY_CONCURRENCY: String(SLOTS) }) });

test("writes what this commit stores to fixtures/", { timeout: 300_000 }, async () => {
  const threads = {};
  async function begin(name, { options, script, begin }) {
    const thread = await world.issue(options);
    const never = held(undefined);
    if (script) thread.script(script({ pause: () => never, fail: () => refusal, tag: thread.tag }));
    await begin(thread, { paused: never.reached });
    threads[name] = thread;
  }
  const beginAll = async (wanted) => {
    for (const [name, scenario] of Object.entries(scenarios)) if (wanted(scenario)) await begin(name, scenario);
  };

  await beginAll(({ isLast, isAfterWorker }) => !isLast && !isAfterWorker);
  await begin("holding the last slot", { ...scenarios["in a round of repair"], options: {} });
  await beginAll(({ isLast }) => isLast);
  await delay(SETTLE_MS);
  const overview = await (await world.admin("/api/overview")).json();
  await world.kody.stop("SIGKILL");
  world.kody = await startKody({ env: world.env, cwd: world.folder, role: "web" });
  world.github.webhookUrl = world.kody.webhookUrl;
  await beginAll(({ isAfterWorker }) => isAfterWorker);

  // Each value is its variable's name in angle brackets, so that no key is committed.
  const named = (...names) => Object.fromEntries(names.map((name) => [name, `<${name}>`]));
  await storeSettings(world.folder, {
    app: named("APP_ID", "PRIVATE_KEY", "WEBHOOK_SECRET", "GITHUB_CLIENT_ID", "GITHUB_CLIENT_SECRET"),
    installUrl: `${world.github.url}/apps/kody/installations/new`,
    model: named("KODY_MODEL", "GROQ_BASE_URL", "GROQ_API_KEY"),
  });

  const repositories = {};
  for (const [name, thread] of Object.entries(threads)) repositories[name] = await dumpRepository(thread);
  const fixture = {
    frozenAt: Date.now(),
    githubUrl: world.github.url,
    botId: (await person(world.github, "anyone").request("GET", "/users/kody[bot]")).id,
    settings: await readFile(join(world.folder, "settings.json"), "utf8"),
    spend: overview.spend,
    repositories,
    redis: await dumpRedis(redis.url),
  };
  const commit = (await execa("git", ["rev-parse", "--short=7", "HEAD"])).stdout;
  await writeFile(join(import.meta.dirname, "fixtures", `${commit}.json`), `${JSON.stringify(fixture, null, 1)}\n`);
});
