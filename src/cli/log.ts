import { type LogFn, type Logger, pino } from "pino";
import type { BaseSettings } from "../config/settings.ts";
import { explainRefusal } from "../store/refusals.ts";

const REMIND_AFTER_MS = 600_000;

/** The log of this process, which also takes the failures that nothing else handles. */
export function startLog({ logLevel }: BaseSettings): Logger {
  // An error from Redis carries its command, which may be the one with the password.
  const log = pino({ level: logLevel, redact: ["err.command.args"], hooks: { logMethod: refusalsOnce() } });
  process.on("unhandledRejection", (err) => log.error({ err }, "a failure was not handled"));
  return log;
}

/** While Redis refuses to store, everything fails for that one reason. One line says so, with the fix. */
function refusalsOnce() {
  let told = { refusal: "", at: 0 };
  return function (this: Logger, args: Parameters<LogFn>, write: LogFn): void {
    const [first] = args as unknown[];
    const refusal = explainRefusal((first as { err?: unknown } | undefined)?.err ?? first);
    if (!refusal) return void write.apply(this, args);
    if (refusal === told.refusal && Date.now() - told.at < REMIND_AFTER_MS) return;
    told = { refusal, at: Date.now() };
    this.error(refusal);
  };
}
