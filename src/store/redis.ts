import { Redis } from "ioredis";
import type { Logger } from "pino";

/** Commands wait for a connection without limit, as BullMQ needs. Callers that must answer set their own deadline. */
export function connectRedis(url: string, log: Logger): Redis {
  const options = { maxRetriesPerRequest: null, retryStrategy: (attempt: number) => Math.min(attempt * 50, 1000) };
  const socket = url.match(/^unix:\/\/(.+)$/)?.[1];
  const redis = socket ? new Redis({ ...options, path: socket }) : new Redis(url, options);
  const name = socket?.startsWith("/proc/self/") ? "Kody's own Redis" : "The Redis of REDIS_URL";
  let reported = false;
  redis.on("error", (err) => {
    if (!reported) log.error({ reason: reasonOf(err) }, `${name} cannot be reached; trying again`);
    reported = true;
  });
  redis.on("ready", () => {
    reported = false;
  });
  return redis;
}

/** When every address of a name refuses, Node's error has a code and no message. */
export function reasonOf(error: unknown): string {
  const { message, code } = error as NodeJS.ErrnoException;
  return message || String(code);
}
