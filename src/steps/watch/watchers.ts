import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { type User, userSchema } from "../../github/schemas.ts";
import type { Services } from "../../services/services.ts";
import { retention } from "../../store/keys.ts";
import { isLive, type RunRecord } from "../../store/run-record.ts";
import type { StepContext } from "../step.ts";

// What dispatch and a watch know of each other: which runs an event should wake, and who pushed a commit.

const watchSchema = z.object({ pull: z.number(), isInRound: z.boolean() });

type Watch = z.infer<typeof watchSchema>;

/** For each repository, by run id. */
const watchesKind = { name: "watches:1", schema: z.record(z.string(), watchSchema), keptMs: 0 };
const pusherKind = { name: "pusher:1", schema: userSchema, keptMs: retention.journal };

/** By run id. It may hold runs that have ended. */
export async function watchedBy({ store }: Services, repoId: number): Promise<Record<string, Watch>> {
  return (await store.records(watchesKind).get(repoId)) ?? {};
}

/** The live runs that watch this pull request, or with no number any of the repository's. */
export async function watchesOf(services: Services, repoId: number, pull?: number): Promise<RunRecord[]> {
  const known = Object.entries(await watchedBy(services, repoId));
  const ids = known.flatMap(([id, watch]) => (pull === undefined || watch.pull === pull ? id : []));
  return (await services.store.runs.getMany(ids)).filter(isLive);
}

/** A watch repairs and fixes by itself, on its own budget, so nothing else starts for the same event. */
export async function isWatched(services: Services, repoId: number, pull: number): Promise<boolean> {
  return (await watchesOf(services, repoId, pull)).length > 0;
}

/** It also takes the runs that have ended off the list, since one that is cancelled cannot. */
export async function signUp({ services: { store }, request, durable }: StepContext, watch: Watch): Promise<void> {
  const watches = store.records(watchesKind);
  const known = (await watches.get(request.repo.id)) ?? {};
  if (isDeepStrictEqual(known[durable.runId], watch)) return;
  const live = (await store.runs.getMany(Object.keys(known))).filter(isLive).map(({ id }) => id);
  const ended = Object.keys(known).filter((id) => !live.includes(id));
  await watches.update(request.repo.id, (now) => ({ ...without(now, ended), [durable.runId]: watch }));
}

/** A flow goes on after its watch. */
export async function signOff({ services: { store }, request, durable }: StepContext): Promise<void> {
  await store.records(watchesKind).update(request.repo.id, (now) => without(now, [durable.runId]));
}

function without(watches: Record<string, Watch> = {}, ids: string[]): Record<string, Watch> {
  return Object.fromEntries(Object.entries(watches).filter(([id]) => !ids.includes(id)));
}

type Push = { repoId: number; pull: number; head: string };

/** Only the webhook says who pushed. A commit's author is whatever its maker wrote. */
export function notePusher({ store }: Services, { repoId, pull, head }: Push, sender: User): Promise<void> {
  return store.records(pusherKind).set(`${repoId}#${pull}:${head}`, sender);
}

export function pusherOf({ store }: Services, { repoId, pull, head }: Push): Promise<User | undefined> {
  return store.records(pusherKind).get(`${repoId}#${pull}:${head}`);
}
