import { z } from "zod";
import type { RepoRef } from "../github/schemas.ts";
import type { Catalog } from "../profile/catalog.ts";
import { matchesRunWhen } from "../profile/templates.ts";
import type { Profile } from "../profile/types.ts";
import type { Services } from "../services/services.ts";

/** The commit that a repository's schedules were last taken from. */
const followedKind = { name: "schedules-from", schema: z.string(), keptMs: 0 };

export function cronOf({ schedule, scheduleWhen }: Profile, { config }: Catalog): string | undefined {
  return matchesRunWhen(scheduleWhen, { config }) ? schedule : undefined;
}

/** `load` runs under the repository's lock, so that an older commit never undoes a newer one. */
export function syncSchedules(services: Services, repo: RepoRef, load: () => Promise<Catalog>): Promise<Catalog> {
  return services.store.locks.with(`schedules:${repo.id}`, async () => {
    const catalog = await load();
    await apply(services, repo, catalog);
    return catalog;
  });
}

/** Covers a repository that has had no push since the App was installed, or since Redis was wiped. */
export async function startSchedules(services: Services, repo: RepoRef, catalog: Catalog): Promise<void> {
  const isFollowed = async () => (await services.store.records(followedKind).get(repo.id)) !== undefined;
  if (await isFollowed()) return;
  await services.store.locks.with(`schedules:${repo.id}`, async () => {
    if (!(await isFollowed())) await apply(services, repo, catalog);
  });
}

export function dropSchedules({ store, scheduler }: Services, repoId: number): Promise<void> {
  return store.locks.with(`schedules:${repoId}`, async () => {
    await store.records(followedKind).delete(repoId);
    await scheduler.setSchedules(repoId, []);
  });
}

async function apply({ store, scheduler }: Services, repo: RepoRef, catalog: Catalog): Promise<void> {
  const schedules = [...catalog.profiles.values()].flatMap((profile) => {
    const cron = cronOf(profile, catalog);
    return cron ? { repo, command: profile.name, cron } : [];
  });
  await scheduler.setSchedules(repo.id, schedules);
  await store.records(followedKind).set(repo.id, catalog.commit);
}
