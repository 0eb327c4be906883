import { isDeepStrictEqual } from "node:util";
import type { Queue } from "bullmq";
import { releaseDue } from "../dispatch/delays.ts";
import { lookAtDuePulls } from "../dispatch/follow-pulls.ts";
import { toFailure } from "../errors.ts";
import { report } from "../runner/follow-up.ts";
import { outageKind } from "../services/hold-ups.ts";
import type { Services } from "../services/services.ts";
import { type RunRecord, taskKey, taskOf } from "../store/run-record.ts";
import { reportScheduledRuns } from "../thread/scheduled-runs.ts";
import { type Queues, runJobId } from "./queues.ts";
import { restoreSchedules } from "./schedules.ts";

/** Whoever ended a run gets this long to report it before the sweep does. */
const REPORT_GRACE_MS = 2000;

/** Picks up whatever a crash, an outage or a hand on the queues' board has left undone. Each part is safe to repeat. */
export async function sweep(services: Services, queues: Queues, receiveMissed: () => Promise<void>): Promise<void> {
  const { store, scheduler, log } = services;
  const parts = {
    "missed deliveries": () => watchGitHub(services, receiveMissed),
    async "waiting events"() {
      for (const thread of await store.inbox.threads()) await queues.sweepThread(thread);
    },
    async "live runs"() {
      const live = await store.runs.allLive();
      await Promise.all(live.map((run) => mendJob(queues, run)));
      const tasks = new Map(live.map(({ request }) => [taskKey(taskOf(request)), taskOf(request)]));
      for (const task of tasks.values()) await scheduler.advance(task);
      for (const run of live) await scheduler.wakeLater(run);
    },
    "delayed commands": () => releaseDue(services),
    schedules: () => restoreSchedules(queues.intake, store),
    "pull requests": () => lookAtDuePulls(services),
    "scheduled runs": () => reportScheduledRuns(services),
    async "unreported runs"() {
      for (const run of await store.runs.unreported(Date.now() - REPORT_GRACE_MS)) await report(services, run);
    },
  };
  await Promise.all(
    Object.entries(parts).map(([part, work]) => work().catch((err) => log.warn({ err }, `could not sweep ${part}`))),
  );
}

/** This is the one request that Kody makes even when nothing happens, so it tells whether GitHub is there. */
async function watchGitHub({ store }: Services, ask: () => Promise<void>): Promise<void> {
  try {
    await ask();
    await store.records(outageKind).delete("github");
  } catch (error) {
    const { code, retryable, message } = toFailure(error);
    if (code === "github" && retryable) await store.records(outageKind).set("github", message);
    throw error;
  }
}

/** A job's id is taken until the job is removed, so one that was edited, or is spent, stands in the way of a sound one. */
async function mendJob(queues: Queues, run: RunRecord): Promise<void> {
  const { id, epoch, wait } = run;
  const queue: Queue = wait ? queues.intake : queues.runs;
  const job = await queue.getJob(wait ? `wake-${runJobId(run)}` : runJobId(run));
  if (!job) return;
  const isOverdue = wait && Math.min(wait.until, wait.recheckAt ?? wait.until) < Date.now() - REPORT_GRACE_MS;
  const data = { ...(wait && { type: "wake" }), run: id, epoch };
  if (job.finishedOn || (isOverdue && (await job.isDelayed()))) {
    await queue.remove(job.id ?? "");
  } else if (!isDeepStrictEqual(job.data, data)) {
    await job.updateData(data);
  }
}
