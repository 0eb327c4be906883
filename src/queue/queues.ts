import { randomUUID } from "node:crypto";
import { Queue } from "bullmq";
import type { Logger } from "pino";
import { z } from "zod";
import { fullName, type RepoRef } from "../github/schemas.ts";
import { type Event, threadOf } from "../services/events.ts";
import type { Scheduler } from "../services/services.ts";
import type { Store } from "../store/index.ts";
import { setSchedules, tickSchema } from "./schedules.ts";

export const QUEUE_PREFIX = "kody:queue";
/** BullMQ's lowest priority. */
const LAST = 2 ** 21 - 1;

// A job says only where to look. What there is to do stands in the store, so a job that runs twice does no harm.
export const intakeJobSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("dispatch"), thread: z.string() }),
  z.object({ type: z.literal("wake"), run: z.string(), epoch: z.number() }),
  z.object({ type: z.literal("sweep") }),
  z.object({ type: z.literal("release"), dueAt: z.number() }),
  tickSchema,
]);
export const runJobSchema = z.object({ run: z.string(), epoch: z.number() });

export type IntakeJob = z.infer<typeof intakeJobSchema>;
export type RunJob = z.infer<typeof runJobSchema>;

export const runJobId = ({ id, epoch }: { id: string; epoch: number }) => `${id}-${epoch}`;

/** For a job's name, such as `acme/shop#12`. */
const subjectOf = (repo: RepoRef, number: number | undefined) => `${fullName(repo)}${number ? `#${number}` : ""}`;

function nameOf(event: Event): string {
  const number = "subject" in event ? event.subject.number : "number" in event ? event.number : undefined;
  return "repo" in event ? `${event.kind} ${subjectOf(event.repo, number)}` : event.kind;
}

/** Two queues, so that a reaction or a `cancel` never waits behind a long run. */
export function openQueues(store: Store, log: Logger, now = Date.now) {
  const options = {
    connection: store.redis,
    prefix: QUEUE_PREFIX,
    streams: { events: { maxLen: 100 } },
    defaultJobOptions: { removeOnComplete: { count: 200 }, removeOnFail: { count: 200 } },
  };
  const intake = new Queue<IntakeJob>("intake", options);
  const runs = new Queue<RunJob>("runs", options);
  for (const queue of [intake, runs]) queue.on("error", (err) => log.debug({ err }, "queue error"));

  /** A job lives until its thread is drained, so an outage would otherwise add one at every sweep. */
  const sweepThread = async (thread: string) => {
    await intake.add("dispatch", { type: "dispatch", thread }, { deduplication: { id: `sweep-${thread}` } });
  };

  const scheduler: Scheduler = {
    async accept(event) {
      const thread = threadOf(event);
      // One job works on a thread and one more may follow, or a burst of events would fill the workers with waiting.
      const deduplication = { id: thread, keepLastIfActive: true };
      // Sent together, in this order, on one connection: the event is there when the job looks for it.
      await Promise.all([
        store.inbox.add(thread, event.id, JSON.stringify(event)),
        intake.add(nameOf(event), { type: "dispatch", thread }, { jobId: randomUUID(), deduplication }),
      ]);
    },

    async advance(task) {
      const [run, busy] = await Promise.all([store.runs.head(task), store.runs.countLiveOfRepo(task.repoId)]);
      if (!run || run.status === "parked") return;
      const name = `${run.request.command} ${subjectOf(run.request.repo, task.number)}`;
      // The more a repository already has under way, the further back its next run stands.
      const priority = Math.min(Math.max(busy, 1), LAST);
      await runs.add(name, { run: run.id, epoch: run.epoch }, { jobId: runJobId(run), priority });
    },

    setSchedules: (repoId, schedules) => setSchedules(intake, store, repoId, schedules),

    async releaseAt(dueAt) {
      const delay = Math.max(0, dueAt - now());
      await intake.add("delayed commands", { type: "release", dueAt }, { delay, removeOnComplete: true });
    },

    async wakeLater({ id, epoch, wait, request }) {
      if (!wait) return;
      const delay = Math.max(0, Math.min(wait.until, wait.recheckAt ?? wait.until) - now());
      await intake.add(
        `wake ${subjectOf(request.repo, request.task)}`,
        { type: "wake", run: id, epoch },
        { jobId: `wake-${id}-${epoch}`, delay, removeOnFail: true },
      );
    },
  };

  return {
    intake,
    runs,
    scheduler,
    sweepThread,
    close: () => Promise.all([intake.close(), runs.close()]),
  };
}

export type Queues = ReturnType<typeof openQueues>;
