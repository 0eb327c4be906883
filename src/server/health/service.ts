import type { Redis } from "ioredis";
import { within } from "../../deadline.ts";
import { count } from "../../figures.ts";
import { QUEUE_PREFIX } from "../../queue/queues.ts";
import { checkDurability, DURABILITY_FIX } from "../../store/durability.ts";
import { explainRefusal, tryStoring } from "../../store/refusals.ts";
import { type Check, type Finding, fail, named, note, ok } from "./finding.ts";
import { checkRedisVersion } from "./machine.ts";
import { type Answer, callRoll } from "./roll-call.ts";
import type { Health, HealthGroup } from "./types.ts";

const CHECKED_WITHIN_MS = 100_000;

/** The health of the service that uses this Redis. `kody doctor` prints it, and /health shows it. */
export async function checkService(redis: Redis, redisName: string): Promise<Health> {
  const checking = (async () => {
    const refusal = await tryStoring(redis).catch(explainRefusal);
    if (refusal) return [{ title: "Service", checks: named("Redis", fail(`${redisName} stores nothing.`, refusal)) }];
    const [ofRedis, ofQueues, { answers, silent }] = await Promise.all([
      checkRedis(redis, redisName),
      checkQueues(redis),
      callRoll(redis),
    ]);
    const checks = [...named("Service", ...checkRoll(answers, silent)), ...named("Redis", ...ofRedis), ...ofQueues];
    return [{ title: "Service", checks }, ...answers.map(groupOf)];
  })();
  const groups = await within(CHECKED_WITHIN_MS, checking);
  if (groups !== "late") return { at: Date.now(), groups };
  const stopped = fail(`${redisName} stopped answering.`, "Kody's log says why.");
  return { at: Date.now(), groups: [{ title: "Service", checks: named("Redis", stopped) }] };
}

function checkRoll(answers: Answer[], silent: number): Finding[] {
  const of = (wanted: Answer["role"]) => answers.filter(({ role }) => role === wanted).length;
  const [web, workers] = [of("web"), of("worker")];
  if (web + workers + silent === 0) return [notRunning];
  const start = (role: string) => `Start one with \`kody serve --role ${role}\`, or restart \`kody serve\`.`;
  const problems = [
    web === 0 && fail("No web process answers, so no webhook is taken.", start("web")),
    workers === 0 && fail("No worker answers, so no command is carried out.", start("worker")),
    silent > 0 &&
      (web > 0 && workers > 0 ? note : fail)(
        `${count(silent, "connection")} to Redis gave no answer.`,
        "Restart any process of Kody's that hangs. Another Kody that shares this Redis server looks the same.",
      ),
  ].filter((problem) => problem !== false);
  return web > 0 && workers > 0 ? [ok(`is running, with ${count(workers, "worker")}`), ...problems] : problems;
}

export const notRunning = fail("Kody is not running.", "Start it with `script/start` or `kody serve`.");

function groupOf({ role, name, checks }: Answer): HealthGroup {
  const unfinished = named(
    "Checks",
    fail("It did not finish its checks.", "Look at its log, and restart it if it hangs."),
  );
  return { title: `${role === "web" ? "Web process" : "Worker"} ${name}`, role, checks: checks ?? unfinished };
}

async function checkRedis(redis: Redis, name: string): Promise<Finding[]> {
  const [info, { faults, unknown }] = await Promise.all([redis.info("server"), checkDurability(redis)]);
  const version = checkRedisVersion(info.match(/^redis_version:(\S+)/m)?.[1] ?? "");
  if (faults.length > 0) return [version, fail(`${name} can lose commands: ${faults.join("; ")}.`, DURABILITY_FIX)];
  if (unknown.length > 0) return [version, note(`${name} does not show its ${unknown.join(", ")}.`, DURABILITY_FIX)];
  return [version, ok("syncs every write and evicts nothing")];
}

async function checkQueues(redis: Redis): Promise<Check[]> {
  const paused: Finding[] = [];
  // Read as BullMQ's `isPaused` does. Opening a queue would write to Redis.
  for (const queue of ["intake", "runs"]) {
    if (await redis.hexists(`${QUEUE_PREFIX}:${queue}:meta`, "paused"))
      paused.push(fail(`The queue \`${queue}\` is paused.`, "Resume it at /queues."));
  }
  return named("Queues", ...paused);
}
