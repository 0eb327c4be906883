import { once } from "node:events";
import { within } from "../deadline.ts";
import { hasCode, KodyError, toFailure } from "../errors.ts";
import { fullName } from "../github/schemas.ts";
import type { WorkerServices } from "../services/services.ts";
import type { Lease, Release } from "../store/lease.ts";
import { type End, type RunRecord, taskOf } from "../store/run-record.ts";
import { reportLostRun } from "../thread/lost-run.ts";
import { resultKey } from "../thread/report.ts";
import { syncThread } from "../thread/sync.ts";
import { getRun, recordResult, wasUnneeded } from "../thread/tasks.ts";
import { runWords } from "../thread/wording/endings.ts";
import { type Attempt, openAttempt } from "./attempt.ts";
import { decide, MOST_STRIKES, type Result } from "./decide.ts";
import { report } from "./follow-up.ts";
import { Mailbox } from "./mailbox.ts";
import { Interruption, supervise } from "./supervise.ts";

const LEASE_POLL_MS = 250;
const NOTICEABLE_WAIT_MS = 10_000;
/** After an abort: for a checkpoint in flight to be stored, then for a request in flight to land. */
const CHECKPOINT_GRACE_MS = 700;
const LAST_CHECKPOINT_MS = 30_000;
const UNWIND_GRACE_MS = { cancel: 300, other: 5000 };

/** What a run does. The engine sees only this much of it. */
export interface Workload {
  run(): Promise<End>;
  /** Journals the files that no checkpoint holds yet. */
  save(): Promise<void>;
  /** Stores the run's changes where any process can serve them, and gives them. */
  keepPatch(): Promise<string>;
  close(): Promise<void>;
}

export interface Engine {
  services: WorkerServices;
  open(attempt: Attempt): Promise<Workload>;
  /** Aborts when the worker shuts down. */
  stopping: AbortSignal;
}

/** Works on a run until it ends, parks or must be handed back. Gives the delay after which to call again, if any. */
export async function performRun(engine: Engine, job: { run: string; epoch: number }): Promise<number | undefined> {
  const { services, stopping } = engine;
  const { store, settings, scheduler } = services;
  if (stopping.aborted) return 0;
  const run = await getRun(services, job.run);
  if (!run) return undefined;
  const lease = run.epoch === job.epoch ? await store.runs.claim(run, settings.leaseMs) : "not-due";
  if (lease === "busy") return LEASE_POLL_MS;

  let cleanUp: Promise<void> | undefined;
  if (lease !== "not-due") {
    const log = services.log.child({
      run: run.id,
      repository: fullName(run.request.repo),
      delivery: run.request.delivery,
    });
    try {
      const claimed = { ...run, startedAt: run.startedAt ?? services.now() };
      const done = await work({ ...engine, services: { ...services, log } }, claimed, lease);
      cleanUp = done.cleanUp;
      if ("againInMs" in done.release) {
        if (done.release.againInMs > NOTICEABLE_WAIT_MS) await showHoldUp(services, run);
        await cleanUp;
        return done.release.againInMs;
      }
    } catch (error) {
      if (!hasCode(error, "lease-lost")) throw error;
      log.warn("lost the lease");
      if (!(await store.runs.get(run.id)))
        await reportLostRun(services, run.request).catch((err) => log.warn({ err }, "could not report a lost run"));
      return LEASE_POLL_MS;
    }
  }
  await report(services, { id: job.run, epoch: job.epoch });
  await scheduler.advance(taskOf(run.request));
  await cleanUp;
  return undefined;
}

async function work({ services, open, stopping }: Engine, run: RunRecord, lease: Lease) {
  const { log } = services;
  const mailbox = new Mailbox(services.store.runs, run.id);
  const supervisor = supervise({ services, runId: run.id, lease, mailbox, stopping });
  const { signal } = supervisor;
  const teardown = new AbortController();
  let attempt: Attempt | undefined;
  let workload: Workload | undefined;
  const close = async () => {
    supervisor.stop();
    attempt?.progress.stop();
    teardown.abort(signal.reason);
    await workload?.close().catch((err) => log.warn({ err }, "could not remove a run's files"));
  };

  async function execute(): Promise<End> {
    if (run.strikes >= MOST_STRIKES) throw runWords.cutOffTooOften(run.strikes);
    const opened = await openAttempt(services, { run, lease, mailbox, supervisor, teardown: teardown.signal });
    workload = await open(opened);
    if (signal.aborted) opened.progress.stop();
    signal.throwIfAborted();
    attempt = opened;
    if (mailbox.cancellation()) throw new Interruption("cancel");
    if (!isPolling(opened)) opened.progress.announce();
    const result = await workload.run();
    await opened.journal.flush();
    return result;
  }

  try {
    log.info({ command: run.request.command }, "working on a run");
    const execution = execute().catch((error): Result => (error instanceof Interruption ? error : toFailure(error)));
    let result = await Promise.race([execution, once(signal, "abort").then(() => undefined)]);
    attempt?.progress.stop();
    const stored = workload?.save().then(() => attempt?.journal.flush());
    if (stored) await within(signal.aborted ? CHECKPOINT_GRACE_MS : LAST_CHECKPOINT_MS, stored).catch(() => {});
    if (result === undefined || (signal.aborted && result instanceof Error)) {
      teardown.abort(signal.reason);
      result = signal.reason instanceof Interruption ? signal.reason : toFailure(signal.reason);
      await within(
        result instanceof Interruption && result.kind === "cancel" ? UNWIND_GRACE_MS.cancel : UNWIND_GRACE_MS.other,
        execution,
      );
    }
    if (hasCode(result, "lease-lost")) throw result;
    if (result instanceof KodyError) log.warn({ err: result }, "a run failed");

    const patch = (await workload?.keepPatch().catch(() => "")) ?? "";
    const release = decide(result, { services, run, mailbox, patch, strikes: lease.earlierStrikes + 1 });
    if (result instanceof KodyError && "againInMs" in release && release.againInMs > NOTICEABLE_WAIT_MS) {
      attempt?.progress.notice(runWords.heldUp(result.message));
    }
    settleProgress(run, attempt, release);
    run.progress.heldUp = result instanceof KodyError && "againInMs" in release ? result.message : undefined;
    if ("end" in release && !wasUnneeded({ ...run, ...release })) {
      await lease.check();
      await recordResult(services, run.request, {
        key: resultKey(run),
        cost: { [run.id]: run.progress.metered.usd },
        command: run.request.command,
        end: release.end,
      });
    }
    supervisor.stop();
    await lease.release(release, run.progress);
    log.info({ end: "end" in release ? release.end.type : undefined }, "let go of a run");
    return { release, cleanUp: close() };
  } catch (error) {
    await close();
    throw error;
  }
}

/** GitHub may be the very thing that holds the run up, so this may well fail. */
async function showHoldUp(services: WorkerServices, { request }: RunRecord): Promise<void> {
  await syncThread(services, services.github.forRepo(request.repo), taskOf(request), { comment: true }).catch(() => {});
}

/** A run that only woke to look at CI or a cool-down again has nothing new to announce. */
function isPolling({ journal }: Attempt): boolean {
  return journal.all("step", "memo", "agent", "retried").at(-1)?.type === "memo";
}

function settleProgress({ progress }: RunRecord, attempt: Attempt | undefined, release: Release): void {
  progress.activity = undefined;
  progress.doing = undefined;
  if (attempt && attempt.mailbox.count > 0) {
    const heard = attempt.journal.heard();
    progress.heard = attempt.mailbox.all("say").flatMap(({ id }) => (heard.includes(id) ? [id] : []));
  }
  if (!("end" in release)) return;
  for (const step of progress.steps.filter(({ status }) => status === "running")) {
    Object.assign(step, { status: release.end.status === "failed" ? "failed" : "pending", endedAt: Date.now() });
  }
}
