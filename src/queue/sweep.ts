import { report } from "../runner/follow-up.ts";
import type { Services } from "../services/services.ts";
import { taskKey, taskOf } from "../store/run-record.ts";
import { reportScheduledRuns } from "../thread/scheduled-runs.ts";
import type { Queues } from "./queues.ts";

/** Whoever ended a run gets this long to report it before the sweep does. */
const REPORT_GRACE_MS = 2000;

/** Picks up whatever a crash or an outage left between two steps. Each part is safe to repeat. */
export async function sweep(services: Services, queues: Queues, receiveMissed: () => Promise<void>): Promise<void> {
  const { store, scheduler, log } = services;
  const parts = {
    "missed deliveries": receiveMissed,
    async "waiting events"() {
      for (const thread of await store.inbox.threads()) await queues.sweepThread(thread);
    },
    async "live runs"() {
      const live = await store.runs.allLive();
      const tasks = new Map(live.map(({ request }) => [taskKey(taskOf(request)), taskOf(request)]));
      for (const task of tasks.values()) await scheduler.advance(task);
      for (const run of live) await scheduler.wakeLater(run);
    },
    "scheduled runs": () => reportScheduledRuns(services),
    async "unreported runs"() {
      for (const run of await store.runs.unreported(Date.now() - REPORT_GRACE_MS)) await report(services, run);
    },
  };
  await Promise.all(
    Object.entries(parts).map(([part, work]) => work().catch((err) => log.warn({ err }, `could not sweep ${part}`))),
  );
}
