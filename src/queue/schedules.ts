import type { JobSchedulerJson, Queue } from "bullmq";
import { z } from "zod";
import { fullName, repoRefSchema } from "../github/schemas.ts";
import type { EventOf } from "../services/events.ts";
import type { Scheduler } from "../services/services.ts";
import type { Store } from "../store/index.ts";
import { key, parseStored } from "../store/keys.ts";

export const tickSchema = z.object({ type: z.literal("tick"), repo: repoRefSchema, command: z.string() });

type Tick = z.infer<typeof tickSchema>;

/** The ids of a repository's job schedulers. BullMQ can list only those of all repositories together. */
const schedulersKind = { name: "schedulers", schema: z.array(z.string()), keptMs: 0 };

/** A hash of each repository's schedules, from which they come back if their queue loses them. */
const WANTED = key("schedules", 1);
const wantedSchema = z.array(z.object({ repo: repoRefSchema, command: z.string(), cron: z.string() }));

const parseWanted = (text: string | null) => parseStored(wantedSchema, JSON.parse(text ?? "[]"), "schedules");

export async function setSchedules(
  intake: Queue,
  store: Store,
  ...[repoId, schedules]: Parameters<Scheduler["setSchedules"]>
): Promise<void> {
  const records = store.records(schedulersKind);
  await (schedules.length > 0
    ? store.redis.hset(WANTED, repoId, JSON.stringify(schedules))
    : store.redis.hdel(WANTED, String(repoId)));
  const wanted = new Map(schedules.map((schedule) => [`${repoId}-${schedule.command}`, schedule]));
  // An id is on the list before its scheduler exists and until after it is gone, so a crash loses track of none.
  const known = await records.update(repoId, (ids = []) => [...new Set([...ids, ...wanted.keys()])]);
  for (const id of known.filter((each) => !wanted.has(each))) await intake.removeJobScheduler(id);
  for (const [id, { repo, command, cron }] of wanted) {
    const data: Tick = { type: "tick", repo, command };
    const present = await intake.getJobScheduler(id);
    // Setting a scheduler again would drop a tick that is due and still waits for a worker.
    const isSame = present?.pattern === cron && JSON.stringify(present.template?.data) === JSON.stringify(data);
    if (isSame && (await hasNextTick(intake, present))) continue;
    await intake.upsertJobScheduler(id, { pattern: cron, tz: "UTC" }, { name: `${command} ${fullName(repo)}`, data });
  }
  await (wanted.size > 0 ? records.set(repoId, [...wanted.keys()]) : records.delete(repoId));
}

/** Each tick adds the next, so a scheduler whose tick was removed never fires again. */
async function hasNextTick(intake: Queue, { key: id, next }: JobSchedulerJson): Promise<boolean> {
  return (await intake.getJob(`repeat:${id}:${next}`)) !== undefined;
}

/** Puts back the schedules that were removed or changed on the queues' board. */
export async function restoreSchedules(intake: Queue, store: Store): Promise<void> {
  const [stored, schedulers] = await Promise.all([store.redis.hgetall(WANTED), intake.getJobSchedulers()]);
  const present = new Map(schedulers.map((scheduler) => [scheduler.key, scheduler]));
  const underLock = (repoId: number | string, work: () => Promise<unknown>) =>
    store.locks.with(`schedules:${repoId}`, work);

  for (const [repoId, text] of Object.entries(stored)) {
    const checks = parseWanted(text).map(({ command, cron }) => {
      const scheduler = present.get(`${repoId}-${command}`);
      return scheduler?.pattern === cron && hasNextTick(intake, scheduler);
    });
    if ((await Promise.all(checks)).every(Boolean)) continue;
    await underLock(repoId, async () =>
      setSchedules(intake, store, Number(repoId), parseWanted(await store.redis.hget(WANTED, repoId))),
    );
  }

  // Version 0.1 kept schedules in the queue alone.
  const found = schedulers.flatMap(({ pattern: cron, template }) => {
    const tick = tickSchema.safeParse(template?.data).data;
    return tick && cron && !stored[tick.repo.id] ? { repo: tick.repo, command: tick.command, cron } : [];
  });
  for (const repoId of new Set(found.map(({ repo }) => repo.id))) {
    const own = JSON.stringify(found.filter(({ repo }) => repo.id === repoId));
    const adopt = async () =>
      (await store.records(schedulersKind).get(repoId)) && store.redis.hsetnx(WANTED, String(repoId), own);
    await underLock(repoId, adopt);
  }
}

/** The job's id holds its scheduler's and the time of the tick, so each tick is one event on any number of workers. */
export function tickEvent({ repo, command }: Tick, jobId: string): EventOf<"tick"> {
  return { format: 1, kind: "tick", id: jobId, delivery: jobId, receivedAt: Date.now(), repo, command };
}
