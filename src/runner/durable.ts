import { z } from "zod";
import { duration } from "../figures.ts";
import type { Services } from "../services/services.ts";
import { DAY_MS } from "../store/keys.ts";
import type { MailOf } from "../store/mail.ts";
import { taskOf, type Wait } from "../store/run-record.ts";
import { getTask, shownWork } from "../thread/tasks.ts";
import type { Attempt, Position } from "./attempt.ts";
import { Halt } from "./halt.ts";

export const WAIT_FOR_PERSON_MS = 7 * DAY_MS;

export type WaitFor = Pick<Wait, "kind" | "key" | "label" | "comment"> & {
  timeoutMs: number;
  /** Wakes the step after this long even if no event comes, in case one was missed. */
  recheckInMs?: number;
};

/**
 * Parks the run, unless the wait's deadline has passed. The step runs again on each wake-up, and must then look at
 * the current state for itself. The deadline counts from the first call, through any restart; `retry` sets a new one.
 */
export async function park(
  attempt: Attempt,
  at: Position,
  { timeoutMs, recheckInMs, ...wait }: WaitFor,
): Promise<Halt | "expired"> {
  const key = `since ${wait.key} ${attempt.journal.all("retried").length}`;
  const since = await attempt.journal.once({ ...at, key }, z.number(), Date.now);
  const until = since + timeoutMs;
  if (Date.now() >= until) return "expired";
  const aboutShownWork = wait.kind === "approval" || wait.kind === "answer";
  const task = aboutShownWork ? await getTask(attempt.services, taskOf(attempt.request)) : undefined;
  const recheckAt = recheckInMs === undefined ? undefined : Date.now() + recheckInMs;
  return new Halt({ wait: { ...wait, since, until, recheckAt, shown: task && shownWork(task) } });
}

/** A person's reply to this very wait, or the halt that waits for it. */
export async function waitForReply(
  attempt: Attempt,
  at: Position,
  wait: Omit<WaitFor, "timeoutMs"> & { timeoutMs?: number | undefined },
): Promise<MailOf<"reply"> | Halt> {
  const reply = attempt.mailbox.replyTo(wait.key);
  if (reply) return reply;
  const timeoutMs = wait.timeoutMs ?? WAIT_FOR_PERSON_MS;
  const halt = await park(attempt, at, { ...wait, timeoutMs });
  return halt === "expired" ? expired(wait.label, timeoutMs) : halt;
}

export function expired(label: string, timeoutMs: number): Halt {
  return new Halt({
    stop: { reason: `Kody waited ${duration(timeoutMs)} for ${label}.`, hint: "`@kody retry` waits again." },
  });
}

/** Gives who approved. The key must name what is shown, so that an approval never carries over to anything else. */
export async function waitForApproval(
  attempt: Attempt,
  at: Position,
  { key, what, shows, timeoutMs }: { key: string; what: string; shows: string; timeoutMs?: number | undefined },
): Promise<{ approvedBy: string } | Halt> {
  const denials = attempt.mailbox
    .all("reply")
    .filter((reply) => reply.denied && reply.wait.startsWith(`approve ${key} `));
  // A `retry` after a denial asks anew.
  const round = denials.filter(({ at }) => attempt.mailbox.all("retry").some((retry) => retry.at > at)).length;
  const comment = `⏸️ **Approve ${what}?** Reply \`@kody approve\` or \`@kody deny <reason>\`.\n\n${shows}`;
  const wait = {
    kind: "approval",
    key: `approve ${key} ${round}`,
    label: `approval of ${what}`,
    comment,
    timeoutMs,
  } as const;
  const reply = await waitForReply(attempt, at, wait);
  if (reply instanceof Halt) return reply;
  attempt.progress.notice(`\`${reply.by}\` ${reply.denied ? "denied" : "approved"} ${what}.`);
  if (!reply.denied) return { approvedBy: reply.by };
  const reason = `\`${reply.by}\` denied ${what}${reply.text ? `: ${reply.text}` : "."}`;
  return new Halt({ stop: { status: "cancelled", reason, hint: "Give a new command that says what should change." } });
}

/** A parked run's timer. A run that has moved on since it was set is left alone. */
export async function wake({ store, scheduler }: Services, id: string, epoch: number): Promise<void> {
  const run = await store.runs.get(id);
  if (!run) return;
  if (run.epoch === epoch) await store.runs.deliver(id, { accept: ["parked"], wake: true });
  await scheduler.advance(taskOf(run.request));
}
