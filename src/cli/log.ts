import { type Logger, pino } from "pino";
import type { BaseSettings } from "../config/settings.ts";

/** The log of this process, which also takes the failures that nothing else handles. */
export function startLog({ logLevel }: BaseSettings): Logger {
  // An error from Redis carries its command, which may be the one with the password.
  const log = pino({ level: logLevel, redact: ["err.command.args"] });
  process.on("unhandledRejection", (err) => log.error({ err }, "a failure was not handled"));
  return log;
}
