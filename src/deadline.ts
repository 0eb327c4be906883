import { setTimeout as delay } from "node:timers/promises";

/** The work's result, or "late" once the time is up. The work itself goes on. */
export async function within<T>(ms: number, work: Promise<T>): Promise<T | "late"> {
  const timer = new AbortController();
  try {
    return await Promise.race([work, delay(ms, "late" as const, { signal: timer.signal })]);
  } finally {
    timer.abort();
  }
}
