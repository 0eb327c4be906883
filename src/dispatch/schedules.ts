import { CronExpressionParser } from "cron-parser";
import { z } from "zod";
import { repoConfigFile } from "../config/repo-config.ts";
import type { RepoApi } from "../github/repo-api.ts";
import type { RepoRef } from "../github/schemas.ts";
import type { Catalog } from "../profile/catalog.ts";
import { REPO_PROFILES_FOLDER } from "../profile/folders.ts";
import { matchesRunWhen } from "../profile/templates.ts";
import type { Profile } from "../profile/types.ts";
import { startRun } from "../runner/start.ts";
import type { EventOf } from "../services/events.ts";
import type { Services, WorkerServices } from "../services/services.ts";
import { isInUse, loadCatalog, noteUse, repositoryNow } from "./repositories.ts";

/** The task that all of a repository's scheduled runs share. */
const NO_TASK = 0;

/** A repository that merely gets pushes is never cloned. */
export async function followDefaultBranch(services: WorkerServices, repo: RepoRef): Promise<void> {
  if (!(await isInUse(services, repo)) && !(await hasKodyFiles(services.github.forRepo(repo)))) return;
  await noteUse(services, repo);
  await syncWithTip(services, repo);
}

async function hasKodyFiles(api: RepoApi): Promise<boolean> {
  const paths = [repoConfigFile, REPO_PROFILES_FOLDER];
  return (await Promise.all(paths.map((path) => api.find(`contents/${path}`, z.unknown())))).some(Boolean);
}

function syncWithTip(services: WorkerServices, repo: RepoRef): Promise<Catalog> {
  return syncSchedules(services, repo, () => loadCatalog(services, services.github.forRepo(repo)));
}

/** Looks at the repository as it is now, since a push, a new name or a new default branch may have gone unseen. */
export async function startScheduledRun(services: WorkerServices, tick: EventOf<"tick">): Promise<void> {
  const { command } = tick;
  if (!(await isInUse(services, tick.repo))) return;
  const repo = await repositoryNow(services, tick.repo);
  if (!repo) return;
  const catalog = await syncWithTip(services, repo);
  const profile = catalog.profiles.get(command);
  const cron = profile && cronOf(profile, catalog);
  if (!profile || !cron) return;

  // Ticks that an outage held up count as one, and none starts while the run before it is under way.
  const next = CronExpressionParser.parse(cron, { tz: "UTC", currentDate: tick.receivedAt }).next().getTime();
  const live = await services.store.runs.liveOfTask({ repoId: repo.id, number: NO_TASK });
  const isOvertaken = next < Date.now() && Date.now() - tick.receivedAt > 60_000;
  if (isOvertaken || live.some(({ request }) => request.command === command)) {
    return services.log.info({ command }, "skipped a scheduled run");
  }
  await startRun(services, {
    cause: tick.id,
    profile,
    request: {
      repo,
      task: NO_TASK,
      title: profile.describe || command,
      args: {},
      text: "",
      by: "schedule",
      trigger: "schedule",
      commit: catalog.commit,
    },
  });
}

/** The commit that a repository's schedules were last taken from. */
const followedKind = { name: "schedules-from", schema: z.string(), keptMs: 0 };

function cronOf({ schedule, scheduleWhen }: Profile, { config }: Catalog): string | undefined {
  return matchesRunWhen(scheduleWhen, { config }) ? schedule : undefined;
}

/** `load` runs under the repository's lock, so that an older commit never undoes a newer one. */
function syncSchedules(services: Services, repo: RepoRef, load: () => Promise<Catalog>): Promise<Catalog> {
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
