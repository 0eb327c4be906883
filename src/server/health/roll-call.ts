import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as delay } from "node:timers/promises";
import type { Redis } from "ioredis";
import { z } from "zod";
import type { Services } from "../../services/services.ts";
import { key, parseStored } from "../../store/keys.ts";
import { type Check, checkSchema, failureOf } from "./finding.ts";

// Each process checks itself, with the settings that it really has. They are asked through Redis, which every process
// and `kody doctor` can reach, wherever they run.

const POLL_MS = 50;
/** For a process to say that it is there, and then for its checks, of which a silent model takes a minute. */
const PRESENT_WITHIN_MS = 5000;
const DONE_WITHIN_MS = 90_000;

const answerSchema = z.object({
  role: z.enum(["web", "worker"]),
  name: z.string(),
  /** Absent while it is still checking. */
  checks: z.array(checkSchema).optional(),
});
export type Answer = z.infer<typeof answerSchema>;

const answersKey = (id: string) => key("roll-call", 1, id);

/** Answers each roll call with what `check` finds, until the function that it gives is called. */
export function answerRollCalls(services: Services, role: Answer["role"], check: () => Promise<Check[]>): () => void {
  const { store, liveSettings, redact, log } = services;
  const name = `${hostname()}:${process.pid}`;
  async function answer(id: string): Promise<void> {
    const say = (checks?: Check[]) =>
      store.redis
        .multi()
        .hset(answersKey(id), `${role} ${name}`, JSON.stringify({ role, name, checks }))
        .pexpire(answersKey(id), DONE_WITHIN_MS)
        .exec();
    await say();
    const checks = await liveSettings
      .refresh()
      .then(check)
      .catch((error): Check[] => [{ name: "Checks", ...failureOf(error, "This process's log may say more.") }]);
    await say(checks.map((it) => ({ ...it, text: redact(it.text) })));
  }
  return store.notifications.onAny("roll-call", (id) => {
    answer(id).catch((err) => log.warn({ err }, "could not report this process's health"));
  });
}

/** What each running process says of itself. `silent` counts those that are connected and do not answer. */
export async function callRoll(redis: Redis): Promise<{ answers: Answer[]; silent: number }> {
  const id = randomUUID();
  const listening = await redis.publish(key("roll-call"), id);
  for (const started = Date.now(); ; await delay(POLL_MS)) {
    const stored = await redis.hvals(answersKey(id));
    const answers = stored.map((text) => parseStored(answerSchema, JSON.parse(text), "report of health"));
    const waited = Date.now() - started;
    const silent = Math.max(0, listening - new Set(answers.map(({ name }) => name)).size);
    const areAllPresent = silent === 0 || waited > PRESENT_WITHIN_MS;
    if ((areAllPresent && answers.every(({ checks }) => checks)) || waited > DONE_WITHIN_MS)
      return { answers: answers.sort((a, b) => `${a.role} ${a.name}`.localeCompare(`${b.role} ${b.name}`)), silent };
  }
}
