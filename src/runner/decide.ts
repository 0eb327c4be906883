import type { KodyError } from "../errors.ts";
import { runLink, type Services } from "../services/services.ts";
import type { Release } from "../store/lease.ts";
import type { End, RunRecord } from "../store/run-record.ts";
import { cancelled, type Stop, stopFor, stoppedShort } from "../thread/wording/endings.ts";
import type { Mailbox } from "./mailbox.ts";
import { Interruption } from "./supervise.ts";

/** Attempts in a row that get no further, whether they crash or fail. With the backoff, they span half an hour. */
export const MOST_STRIKES = 10;
/** Only an outage of GitHub's is likely to pass by itself after more than a moment. */
const MOST_STRIKES_FOR_OWN_FAULTS = 4;
const LONGEST_BACKOFF_MS = 10 * 60_000;

export type Result = End | KodyError | Interruption;

interface Circumstances {
  services: Services;
  run: RunRecord;
  mailbox: Mailbox;
  patch: string;
  /** This attempt included. */
  strikes: number;
}

/** What becomes of a run after an attempt at it: it ends, parks or is tried again. */
export function decide(result: Result, { services, run, mailbox, patch, strikes }: Circumstances): Release {
  if (!(result instanceof Error)) return { end: result };
  const stop = (how: Stop) => ({ end: stoppedShort(run, how, runLink(services, run.id), patch) });
  const again = { againInMs: 0, blameless: true };
  const cancellation = mailbox.cancellation();
  if (cancellation) return stop(cancelled(cancellation.reason));
  if (result instanceof Interruption) return result.wait ? { wait: result.wait, mailSeen: mailbox.count } : again;
  // A wait that GitHub asked for is nobody's fault.
  if (result.retryAfterMs !== undefined && result.code === "github")
    return { ...again, againInMs: result.retryAfterMs };
  const most = result.code === "github" || result.code === "git" ? MOST_STRIKES : MOST_STRIKES_FOR_OWN_FAULTS;
  if (!result.retryable || strikes >= most) return stop(stopFor(result));
  return { againInMs: Math.min(500 * 3 ** (strikes - 1), LONGEST_BACKOFF_MS), blameless: false };
}
