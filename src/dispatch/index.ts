import { toFailure } from "../errors.ts";
import { fullName, type RepoRef } from "../github/schemas.ts";
import { type Event, eventSchema, writeDue } from "../services/events.ts";
import { heldEventKind } from "../services/hold-ups.ts";
import type { WorkerServices } from "../services/services.ts";
import { DAY_MS, parseStored } from "../store/keys.ts";
import { dropStaleRepairs, hearCi, wakeWaitsOnPulls } from "./ci-events.ts";
import { dispatchCommand } from "./command.ts";
import { asItStandsNow } from "./delays.ts";
import { hearOfPulls } from "./follow-pulls.ts";
import {
  cancelOnClose,
  forgetAccess,
  installAhead,
  rebuildStateComment,
  reportAfterAccess,
  welcomeRepositories,
} from "./housekeeping.ts";
import { fixOnReview, runOnPullRequest } from "./pull-events.ts";
import { carryOut } from "./replies.ts";
import { noteUse } from "./repositories.ts";
import { followDefaultBranch, startScheduledRun } from "./schedules.ts";
import { wakeWatches } from "./watches.ts";

/** A command outlasts any outage shorter than this. */
const TRY_FOR_MS = DAY_MS;
/** A fault in Kody itself will not mend, and would hold up the thread's later commands. */
const TRY_OWN_FAULT_FOR_MS = 60_000;
const LONGEST_PAUSE_MS = 60_000;

/** Acts on a thread's events in order. Gives the delay after which to call again, if one of them must wait. */
export function drainThread(services: WorkerServices, thread: string): Promise<number | undefined> {
  const { inbox, locks } = services.store;
  return locks.with(`inbox:${thread}`, async () => {
    for (let text = await inbox.peek(thread); text !== undefined; text = await inbox.peek(thread)) {
      const againInMs = await tryEvent(services, parseStored(eventSchema, JSON.parse(text), "event"));
      if (againInMs !== undefined) return againInMs;
      await inbox.remove(thread, text);
    }
    return undefined;
  });
}

async function tryEvent(shared: WorkerServices, event: Event): Promise<number | undefined> {
  const log = shared.log.child({
    delivery: event.delivery,
    repository: "repo" in event ? fullName(event.repo) : undefined,
  });
  // An event that must wait goes back to the queue, where it holds no worker.
  const forRepo = (repo: RepoRef) => shared.github.forRepo(repo).withoutWaiting();
  const services = { ...shared, log, github: { ...shared.github, forRepo } };
  try {
    await dispatch(services, event, false);
  } catch (error) {
    const err = toFailure(error);
    const age = Date.now() - event.receivedAt;
    const isWorthRetry = err.retryable && age < (err.code === "internal" ? TRY_OWN_FAULT_FOR_MS : TRY_FOR_MS);
    log.warn({ err, kind: event.kind }, isWorthRetry ? "an event must wait" : "gave up on an event");
    if (isWorthRetry) {
      const againInMs = err.retryAfterMs ?? Math.min(Math.max(age / 4, 250), LONGEST_PAUSE_MS);
      await services.store.records(heldEventKind).set(event.id, err.message, againInMs + LONGEST_PAUSE_MS);
      return againInMs;
    }
    // Once more, and this time the person is told what went wrong.
    if (err.retryable) await dispatch(services, event, true).catch(() => {});
  }
  return undefined;
}

async function dispatch(services: WorkerServices, event: Event, isLastTry: boolean): Promise<void> {
  if (event.kind === "access-lost") return forgetAccess(services, event);
  if (event.kind === "access-restored") {
    await reportAfterAccess(services, event);
    return welcomeRepositories(services, event);
  }
  if (!(await services.github.serves(event.repo.owner))) {
    services.log.info("ignored an event: the repository's owner is not in KODY_ALLOWED_OWNERS");
    return;
  }
  await hearOfPulls(services, event);
  if (event.kind === "reviewed" || event.kind === "pull-updated") await wakeWaitsOnPulls(services, event);
  if (event.kind === "reviewed" || event.kind === "pull-updated" || event.kind === "default-branch-moved")
    await wakeWatches(services, event);
  switch (event.kind) {
    case "command": {
      const command = event.due ? await asItStandsNow(services, event) : event;
      if (command) await Promise.all([noteUse(services, event.repo), dispatchCommand(services, command, isLastTry)]);
      return;
    }
    case "write-due":
      return carryOut(services, event);
    case "reviewed":
      return fixOnReview(services, event);
    case "ci":
      return hearCi(services, event);
    case "closed":
      await cancelOnClose(services, event);
      await wakeWatches(services, event);
      // A release's pull request is not of the release's own task.
      return event.subject.type === "pr" ? wakeWaitsOnPulls(services, event) : undefined;
    case "state-touched":
      return rebuildStateComment(services, event);
    case "default-branch-moved":
      await Promise.all([installAhead(services, event), followDefaultBranch(services, event.repo)]);
      return;
    case "pull-updated":
      await dropStaleRepairs(services, event);
      await services.scheduler.accept(
        writeDue(event.id, event, event.subject.number, { type: "check", update: event }),
      );
      return runOnPullRequest(services, event);
    case "tick":
      return startScheduledRun(services, event);
  }
}
