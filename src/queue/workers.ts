import { setMaxListeners } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import { DelayedError, type Job, UnrecoverableError, Worker } from "bullmq";
import type { z } from "zod";
import { releaseDue } from "../dispatch/delays.ts";
import { drainThread } from "../dispatch/index.ts";
import { performRun } from "../runner/perform.ts";
import { wake } from "../runner/start.ts";
import type { WorkerServices } from "../services/services.ts";
import { openWorkload } from "../steps/index.ts";
import { explainRefusal, tryStoring } from "../store/refusals.ts";
import { startBaselines } from "../work/baseline/background.ts";
import { Admission } from "./admission.ts";
import { intakeJobSchema, QUEUE_PREFIX, type Queues, runJobSchema } from "./queues.ts";
import { tickEvent } from "./schedules.ts";
import { sweep } from "./sweep.ts";

/** Dispatch mostly waits for GitHub. */
const INTAKE_CONCURRENCY = 64;
const AFTER_FAULT_MS = 2000;

/** Gives the milliseconds after which the same job should run again, if it should. */
type Work = (data: unknown, jobId: string) => Promise<number | undefined>;

/** A job that was spoilt on the queues' board fails, or it would keep the sweep from adding a sound one. */
function parseJob<T>(schema: z.ZodType<T>, data: unknown): T {
  const parsed = schema.safeParse(data);
  if (parsed.success) return parsed.data;
  throw new UnrecoverableError("This is no job of Kody's. The sweep adds any that is missing.");
}

export async function startWorkers(services: WorkerServices, queues: Queues, receiveMissed: () => Promise<void>) {
  const { settings, store, log } = services;
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);

  const admission = new Admission();
  const intakeWork: Work = async (data, jobId) => {
    const job = parseJob(intakeJobSchema, data);
    admission.noteEvent();
    if (job.type === "dispatch") return drainThread(services, job.thread);
    if (job.type === "release") return releaseDue(services, job.dueAt);
    if (job.type === "wake") await wake(services, job.run, job.epoch);
    else if (job.type === "tick") await services.scheduler.accept(tickEvent(job, jobId));
    else await sweep(services, queues, receiveMissed);
    return undefined;
  };
  const baselines = startBaselines(services);
  const runWork: Work = (data) =>
    baselines.givingWay(async () => {
      await admission.turn();
      return performRun({ services, open: openWorkload, stopping: stopping.signal }, parseJob(runJobSchema, data));
    });

  function start(queue: string, concurrency: number, work: Work): Worker {
    const processor = async (job: Job, token?: string) => {
      const againInMs = await services.liveSettings
        .refresh()
        .then(() => work(job.data, job.id ?? ""))
        .catch((err) => {
          if (err instanceof UnrecoverableError) throw err;
          log.error({ err, job: job.name }, "a job broke off, and will run again");
          return AFTER_FAULT_MS;
        });
      if (againInMs === undefined) return;
      await job.moveToDelayed(Date.now() + againInMs, token);
      throw new DelayedError();
    };
    const worker = new Worker(queue, processor, {
      connection: store.redis,
      prefix: QUEUE_PREFIX,
      concurrency,
      lockDuration: settings.leaseMs,
      stalledInterval: Math.ceil(settings.leaseMs / 3),
      // A run counts its own attempts, and says so in its thread when it gives up.
      maxStalledCount: Number.MAX_SAFE_INTEGER,
      runRetryDelay: 500,
    });
    return worker.on("error", (err) => {
      // That Redis is away is logged once, where the connection is made.
      if (store.redis.status === "ready") log.warn({ err, queue }, "worker error");
      if (explainRefusal(err) && !worker.isPaused()) void restUntilStoring(worker);
    });
  }

  /** BullMQ would ask a Redis that refuses to store again at once, thousands of times a second. */
  async function restUntilStoring(worker: Worker): Promise<void> {
    await worker.pause(true);
    do await delay(AFTER_FAULT_MS, undefined, { ref: false });
    while (!stopping.signal.aborted && (await tryStoring(store.redis).catch(explainRefusal)));
    if (!stopping.signal.aborted) await worker.resume();
  }

  const workers = [start("intake", INTAKE_CONCURRENCY, intakeWork), start("runs", settings.concurrency, runWork)];
  await Promise.all(workers.map((worker) => worker.waitUntilReady()));

  // Every worker asks for a sweep at start and at each tick; those that fall together become one job.
  const askForSweep = (ttl?: number) =>
    queues.intake.add(
      "sweep",
      { type: "sweep" },
      { deduplication: { id: ttl ? "tick" : "start", ttl }, removeOnComplete: true },
    );
  await askForSweep();
  const ticks = setInterval(() => {
    if (store.redis.status === "ready") askForSweep(Math.ceil(settings.sweepMs * 0.9)).catch(() => {});
  }, settings.sweepMs);

  return {
    /** Running runs store their checkpoints and go back to the queue. */
    async stop() {
      clearInterval(ticks);
      const closed = workers.map((worker) => worker.close());
      stopping.abort();
      await Promise.all([...closed, baselines.stop()]);
    },
  };
}
