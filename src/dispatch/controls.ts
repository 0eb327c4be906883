import type { RepoRef } from "../github/schemas.ts";
import { currentStepId } from "../profile/original/steps.ts";
import { reportLater } from "../runner/follow-up.ts";
import { runIdFor } from "../runner/start.ts";
import { writeDue } from "../services/events.ts";
import { runLink, type Services } from "../services/services.ts";
import { queuedBy } from "../steps/ci/merge-when-ready.ts";
import type { MailOf } from "../store/mail.ts";
import {
  endStatuses,
  isJournalKept,
  isLive,
  liveStatuses,
  type RunRecord,
  type TaskId,
  taskOf,
} from "../store/run-record.ts";
import { updateTask, withNothingToDo } from "../thread/tasks.ts";
import { commandWords } from "../thread/wording/commands.ts";
import { cancelled, stoppedShort } from "../thread/wording/endings.ts";

/** What a person can do to a run, from its thread or over HTTP. Each is safe to repeat with the same `id`. */

export interface Actor {
  /** The identity of the comment or request. */
  id: string;
  by: string;
}

const MOST_SIGNALS_KEPT = 50;

const stamped = ({ id, by }: Actor) => ({ id, by, at: Date.now() });

/** Those that have not started go first, so that none moves up and starts. A worker reports the run that it holds. */
export async function cancelRuns(services: Services, runs: RunRecord[], actor: Actor, reason: string): Promise<void> {
  const { store, scheduler } = services;
  const mail = { ...stamped(actor), type: "cancel", reason } as const;
  const ended: RunRecord[] = [];
  for (const run of runs.toSorted((a, b) => Number(a.status === "running") - Number(b.status === "running"))) {
    await store.runs.deliver(run.id, { mail, accept: [...liveStatuses], wake: false });
    if (await store.runs.endIdle(run.id, stoppedShort(run, cancelled(reason), runLink(services, run.id))))
      ended.push(run);
    // A merge queue would go on without the run.
    for (const queued of await queuedBy(services, run.id))
      await scheduler.accept(writeDue(`${actor.id} ${run.id} ${queued}`, run.request, queued, { type: "dequeue" }));
  }
  for (const run of ended) {
    const isShown = run.startedAt || (await store.runs.latest(taskOf(run.request)))?.id === run.id;
    await (isShown ? reportLater(services, run) : store.runs.markReported(run));
    await scheduler.advance(taskOf(run.request));
  }
}

/** Ends automatic runs that a later event has made pointless before they began. */
export async function withdrawRuns(services: Services, runs: RunRecord[], headline: string): Promise<void> {
  for (const run of runs) {
    const end = withNothingToDo(run.request, { status: "superseded", type: "SUPERSEDED", payload: {}, headline });
    if (!(await services.store.runs.endIdle(run.id, end))) continue;
    await reportLater(services, run);
    await services.scheduler.advance(taskOf(run.request));
  }
}

/** False if the run no longer waits. */
export async function replyToRun(
  services: Services,
  run: RunRecord,
  actor: Actor,
  reply: { text: string; denied?: boolean },
): Promise<boolean> {
  if (!run.wait) return false;
  const mail = { ...stamped(actor), ...reply, type: "reply", wait: run.wait.key } as const;
  const taken = await services.store.runs.deliver(run.id, { mail, accept: [...liveStatuses], wake: true });
  await services.scheduler.advance(taskOf(run.request));
  return taken;
}

/** Gives the agent a message for its next turn. False if the run has ended. */
export function sayToRun(
  { store }: Services,
  run: RunRecord,
  actor: Actor,
  message: Pick<MailOf<"say">, "text" | "event">,
): Promise<boolean> {
  const mail = { ...stamped(actor), ...message, type: "say" } as const;
  return store.runs.deliver(run.id, { mail, accept: [...liveStatuses], wake: false });
}

export async function takeOverRun(services: Services, run: RunRecord, actor: Actor): Promise<boolean> {
  const mail = { ...stamped(actor), type: "takeover" } as const;
  const taken = await services.store.runs.deliver(run.id, { mail, accept: [...liveStatuses], wake: true });
  await services.scheduler.advance(taskOf(run.request));
  return taken;
}

/** While a person has the branch, Kody starts nothing on it by itself. */
export function isTakenOver(live: RunRecord[]): boolean {
  return live.some(({ wait }) => wait?.kind === "takeover");
}

/** Whether `retry` can go on from the run's journal, or must start a new run. */
export function canResume(run: RunRecord, from: string | undefined): boolean {
  return isJournalKept(run) && (from !== undefined || run.end?.stoppedBy !== undefined);
}

/** Puts a run that has ended back in its task's list, to go on from where it stopped or from an earlier step. */
export async function resumeRun(
  services: Services,
  run: RunRecord,
  actor: Actor,
  options: Pick<MailOf<"retry">, "from" | "rewind" | "model" | "budget">,
  note?: Pick<MailOf<"say">, "text" | "event">,
): Promise<void> {
  if (isLive(run)) throw commandWords.notEnded(run.request.command);
  const steps = run.progress.steps.map(({ id }) => id).filter((id) => !id.includes("/"));
  const comparable = (id = "") => currentStepId(id).toLowerCase();
  const from = options.from && steps.find((id) => comparable(id) === comparable(options.from));
  if (options.from && !from) {
    throw commandWords.noSuchStep(run.request.command, steps);
  }
  // The note goes first, so that the run cannot start without it.
  if (note) {
    const mail = { ...stamped(actor), ...note, id: `${actor.id}-note`, type: "say" } as const;
    await services.store.runs.deliver(run.id, { mail, accept: [...endStatuses], wake: false });
  }
  const mail = { ...stamped(actor), ...options, from, type: "retry" } as const;
  await services.store.runs.deliver(run.id, { mail, accept: [...endStatuses], wake: true });
  await services.scheduler.advance(taskOf(run.request));
}

/** A signal is kept with the task until a step takes it, so one that comes early counts. */
export async function signalTask(
  services: Services,
  task: { repo: RepoRef; task: number },
  actor: Actor,
  name: string,
): Promise<void> {
  const signal = { id: actor.id, by: actor.by, name: name.toLowerCase() };
  await updateTask(services, task, (record) => ({
    ...record,
    signals: [...record.signals.filter((known) => known.name !== signal.name), signal].slice(-MOST_SIGNALS_KEPT),
  }));
  await poke(services, await services.store.runs.liveOfTask(taskOf(task)), ["signal"]);
}

/** Makes runs that wait for one of these kinds of event look again. One about to park is stopped from doing so. */
export async function poke(
  { store, scheduler }: Services,
  runs: RunRecord[],
  kinds: NonNullable<RunRecord["wait"]>["kind"][],
): Promise<void> {
  for (const run of runs) {
    if (run.wait && !kinds.includes(run.wait.kind)) continue;
    if (run.status === "queued" && !run.startedAt) continue;
    await store.runs.deliver(run.id, { accept: [...liveStatuses], wake: true });
    await scheduler.advance(taskOf(run.request));
  }
}

/** Whether this id has started a run or is in one's mail: the mark of a dispatch that broke off and is repeated. */
export async function wasCarriedOut(
  { store }: Services,
  task: TaskId,
  live: RunRecord[],
  id: string,
): Promise<boolean> {
  const [started, latest] = await Promise.all([store.runs.get(runIdFor(task.repoId, id)), store.runs.latest(task)]);
  if (started) return true;
  const runs = [...live, latest].filter((run) => run !== undefined && run.mailCount > 0);
  const mail = await Promise.all(runs.map((run) => store.runs.mail(run?.id ?? "")));
  // A `cancel` may have reached only some of the runs, and is safe to repeat while any is left.
  return mail.flat().some((letter) => letter.id === id && (letter.type !== "cancel" || live.length === 0));
}
