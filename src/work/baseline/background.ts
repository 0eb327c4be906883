import { randomBytes } from "node:crypto";
import { z } from "zod";
import { grantsFor } from "../../config/server-config.ts";
import { unlessAborted } from "../../deadline.ts";
import { detectProject } from "../../environment/detect.ts";
import { hasCode } from "../../errors.ts";
import { fullName, type RepoRef, repoRefSchema } from "../../github/schemas.ts";
import { defaultBranchTip } from "../../profile/catalog.ts";
import type { Services, WorkerServices } from "../../services/services.ts";
import { catalogAt, sharedSourceFor } from "../../services/shared-source.ts";
import type { Store } from "../../store/index.ts";
import { DAY_MS } from "../../store/keys.ts";
import { keepOutline } from "../outline.ts";
import { grantedSubmodules } from "../submodules.ts";
import { revisionAt, survey } from "./observe.ts";
import { environmentKey, overviewKind, summarise } from "./overview.ts";
import { baselineAt, FORMAT } from "./store.ts";

const IDLE_MS = 5000;
const MOST_WAITING = 200;
const LONGEST_MS = 2 * 60 * 60_000;
const MARK_LEASES = 4;

const waitingKind = { name: `baselines-waiting:${FORMAT}`, schema: z.array(repoRefSchema), keptMs: 7 * DAY_MS };
const underWayKind = { name: "baseline-under-way", schema: z.literal(true), keptMs: LONGEST_MS };

/** Asks for a look at the default branch. Nothing runs if the environment's key is the one last seen. */
export async function requestBaseline({ store, settings }: Services, repo: RepoRef): Promise<void> {
  if (!settings.takesBaselines) return;
  await store
    .records(waitingKind)
    .update("all", (waiting = []) => [...waiting.filter(({ id }) => id !== repo.id), repo].slice(-MOST_WAITING));
}

/** A baseline's clones lie among those of runs, and are not to be swept while it lasts. */
export const isBaselineUnderWay = async (store: Store, id: string) =>
  (await store.records(underWayKind).get(id)) === true;

/** Takes the baselines that were asked for, one at a time, and only while this worker has no run. */
export function startBaselines(services: WorkerServices) {
  const { store, settings, log } = services;
  let runs = 0;
  let wasBusy = false;
  let current: { stop: AbortController; done: Promise<void> } | undefined;

  async function takeNext(signal: AbortSignal): Promise<void> {
    const waiting = store.records(waitingKind);
    if (!(await waiting.get("all"))?.length) return;
    let repo: RepoRef | undefined;
    await waiting.update("all", ([first, ...rest] = []) => {
      repo = first;
      return rest;
    });
    if (!repo) return;
    try {
      await takeBaseline(services, repo, AbortSignal.any([signal, AbortSignal.timeout(LONGEST_MS)]));
    } catch (error) {
      if (!signal.aborted) throw error;
      await requestBaseline(services, repo);
    }
  }

  function tick(): void {
    const isIdle = runs === 0 && !wasBusy && store.redis.status === "ready";
    wasBusy = runs > 0;
    if (!isIdle || current) return;
    const stop = new AbortController();
    const done = takeNext(stop.signal)
      .catch((err) => log.info({ err }, "could not take a baseline; runs do without"))
      .finally(() => {
        current = undefined;
      });
    current = { stop, done };
  }

  const timer = settings.takesBaselines ? setInterval(tick, Math.min(IDLE_MS, settings.sweepMs)).unref() : undefined;
  return {
    /** Starts a run at once. A baseline that is under way ends, and goes back in line. */
    async givingWay<T>(run: () => Promise<T>): Promise<T> {
      runs++;
      wasBusy = true;
      current?.stop.abort();
      try {
        return await run();
      } finally {
        runs--;
      }
    },
    async stop(): Promise<void> {
      clearInterval(timer);
      current?.stop.abort();
      await current?.done;
    },
  };
}

async function takeBaseline(services: WorkerServices, repo: RepoRef, signal: AbortSignal): Promise<void> {
  const { store, settings, github, mirrors, workspaces, log } = services;
  const { hosts, mounts, secrets, registries } = grantsFor(settings.serverConfig, fullName(repo));
  // A baseline gets no secret, and an install that needs one would look broken without it.
  if (Object.keys(secrets).length + Object.keys(registries).length > 0) return;
  const api = github.forRepo(repo);
  const mirror = mirrors.open(repo.id, api.remote);
  const loading = Promise.all([defaultBranchTip(api), sharedSourceFor(services, api, "stored")]).then(([tip, shared]) =>
    catalogAt(services, api, tip, shared),
  );
  const catalog = await unlessAborted(loading, signal);
  const { commit, config, configError } = catalog;
  if (configError) return;
  await mirror.ensure(commit);
  const project = await detectProject(mirror, { trustedCommit: commit, config, secrets });
  keepOutline(services, repo.id, catalog, project);
  const key = await environmentKey(mirror, commit, project);
  const overviews = store.records(overviewKind);
  if ((await overviews.get(repo.id))?.key === key) return;

  const runId = `b${randomBytes(8).toString("hex")}`;
  // The mark is renewed like a lease, so that what a killed worker leaves is soon swept.
  const mark = () => store.records(underWayKind).set(runId, true, MARK_LEASES * settings.leaseMs);
  await mark();
  const objects = await mirror.openStore(runId);
  const clones = workspaces.open({
    ...{ runId, repoId: repo.id, defaultBranch: repo.defaultBranch, trustedCommit: commit, mirror, store: objects },
    ...{ project, config, hosts, mounts, secrets, signal, onActivity: () => {}, onRefusedHost: () => {} },
    submodules: grantedSubmodules(services, repo, { mirror, trustedCommit: commit }),
  });
  const renewal = setInterval(() => mark().catch(() => {}), settings.leaseMs);
  try {
    const results = await survey(clones, await revisionAt(mirror, commit), project.gates);
    const kept = baselineAt(store, repo.id, commit, project);
    for (const result of results) {
      const gate = project.gates.find(({ name }) => name === result.name);
      if (gate) await kept.set(gate, result);
    }
    await overviews.set(repo.id, { key, commit, ...summarise(project.gates, results) });
    log.info({ repository: fullName(repo), commit }, "took a baseline");
  } catch (error) {
    // A run tries the install again before its first turn, and says what to do if it still fails.
    if (!hasCode(error, "setup")) throw error;
    log.info({ err: error, repository: fullName(repo) }, "the default branch cannot be installed");
    await overviews.set(repo.id, { key, commit, gates: [], isUninstallable: true }, DAY_MS);
  } finally {
    clearInterval(renewal);
    await clones.close();
    await objects.close();
    await store.records(underWayKind).delete(runId);
  }
}
