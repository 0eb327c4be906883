import type { Logger } from "pino";
import { within } from "../deadline.ts";

/** For all parts to close. With Redis out of reach, some never would. */
const CLOSE_DEADLINE_MS = 7500;

export type OnStop = (close: () => unknown) => void;

export interface Started<T> {
  value: T;
  stop(): Promise<void>;
}

/** Starts several parts, which `stop` closes in reverse order. If one cannot start, those before it are closed. */
export async function startParts<T>(log: Logger, start: (onStop: OnStop) => Promise<T>): Promise<Started<T>> {
  const closers: (() => unknown)[] = [];
  const stop = async () => {
    const until = Date.now() + CLOSE_DEADLINE_MS;
    for (const close of closers.splice(0).reverse()) {
      await within(Math.max(until - Date.now(), 300), (async () => close())()).catch((err) =>
        log.warn({ err }, "a part did not close"),
      );
    }
  };
  try {
    return { value: await start((close) => closers.push(close)), stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
