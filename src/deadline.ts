import { addAbortListener } from "node:events";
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

/** Work that ignores its signal must not hold up a cancellation or the deadline. */
export async function unlessAborted<Value>(work: Promise<Value>, signal: AbortSignal): Promise<Value> {
  let listener: Disposable | undefined;
  const aborted = new Promise<never>((_, reject) => {
    listener = addAbortListener(signal, () => reject(signal.reason));
  });
  try {
    return await Promise.race([work, aborted]);
  } finally {
    listener?.[Symbol.dispose]();
  }
}
