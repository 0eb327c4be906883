import type { Redis } from "ioredis";
import { key } from "./keys.ts";

/** The states in which Redis answers, but stores nothing. */
const REFUSALS: [RegExp, string][] = [
  [
    /OOM command not allowed/,
    "Redis is out of memory, so Kody takes no work until it has room. Raise its `maxmemory`, or lower `historyMb` in the server config.",
  ],
  [/MISCONF /, "Redis cannot write to its disk, so Kody takes no work until it can. Free space on that disk."],
  [/READONLY You can't write/, "Redis is a read-only replica, so Kody takes no work. Point REDIS_URL at the primary."],
];

/** If the error is such a refusal: its cause and the fix. */
export function explainRefusal(error: unknown): string | undefined {
  const message = error instanceof Error ? error.message : "";
  return REFUSALS.find(([pattern]) => pattern.test(message))?.[1];
}

/** Rejects while Redis refuses to store. It sets nothing, and so costs no write to the disk. */
export async function tryStoring(redis: Redis): Promise<void> {
  await redis.set(key("never-set"), "", "XX");
}
