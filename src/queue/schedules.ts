import type { Queue } from "bullmq";
import { z } from "zod";
import { fullName, repoRefSchema } from "../github/schemas.ts";
import type { EventOf } from "../services/events.ts";
import type { Scheduler } from "../services/services.ts";
import type { Store } from "../store/index.ts";

export const tickSchema = z.object({ type: z.literal("tick"), repo: repoRefSchema, command: z.string() });

type Tick = z.infer<typeof tickSchema>;

/** The ids of a repository's job schedulers. BullMQ can list only those of all repositories together. */
const schedulersKind = { name: "schedulers", schema: z.array(z.string()), keptMs: 0 };

export async function setSchedules(
  intake: Queue,
  store: Store,
  ...[repoId, schedules]: Parameters<Scheduler["setSchedules"]>
): Promise<void> {
  const records = store.records(schedulersKind);
  const wanted = new Map(schedules.map((schedule) => [`${repoId}-${schedule.command}`, schedule]));
  // An id is on the list before its scheduler exists and until after it is gone, so a crash loses track of none.
  const known = await records.update(repoId, (ids = []) => [...new Set([...ids, ...wanted.keys()])]);
  for (const id of known.filter((each) => !wanted.has(each))) await intake.removeJobScheduler(id);
  for (const [id, { repo, command, cron }] of wanted) {
    const data: Tick = { type: "tick", repo, command };
    const present = await intake.getJobScheduler(id);
    // Setting a scheduler again would drop a tick that is due and still waits for a worker.
    if (present?.pattern === cron && JSON.stringify(present.template?.data) === JSON.stringify(data)) continue;
    await intake.upsertJobScheduler(id, { pattern: cron, tz: "UTC" }, { name: `${command} ${fullName(repo)}`, data });
  }
  await (wanted.size > 0 ? records.set(repoId, [...wanted.keys()]) : records.delete(repoId));
}

/** The job's id holds its scheduler's and the time of the tick, so each tick is one event on any number of workers. */
export function tickEvent({ repo, command }: Tick, jobId: string): EventOf<"tick"> {
  return { format: 1, kind: "tick", id: jobId, delivery: jobId, receivedAt: Date.now(), repo, command };
}
