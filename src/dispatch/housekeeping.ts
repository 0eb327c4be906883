import { z } from "zod";
import { grantsFor } from "../config/server-config.ts";
import { getPull } from "../github/pulls.ts";
import { fullName, issueSchema } from "../github/schemas.ts";
import { type EventOf, writeDue } from "../services/events.ts";
import type { WorkerServices } from "../services/services.ts";
import { queuedBy } from "../steps/ci/merge-when-ready.ts";
import { retention } from "../store/keys.ts";
import { repositoriesInUse } from "../store/repositories.ts";
import type { RunRecord } from "../store/run-record.ts";
import { forgetRepository } from "../thread/memory.ts";
import { syncThread } from "../thread/sync.ts";
import { taskNumberOf } from "../thread/tasks.ts";
import { commandWords } from "../thread/wording/commands.ts";
import { requestBaseline } from "../work/baseline/background.ts";
import { grantedSubmodules } from "../work/submodules.ts";
import { detectProject } from "../workspace/index.ts";
import { cancelRuns } from "./controls.ts";
import { delayedOf, dropDelayed } from "./delays.ts";
import { installationKind, isInUse, loadCatalog, noteUse } from "./repositories.ts";
import { dropSchedules } from "./schedules.ts";
import { endsByItself } from "./watches.ts";

/** Events that start no run. */

export async function cancelOnClose(services: WorkerServices, event: EventOf<"closed">): Promise<void> {
  const { repo, subject, sender, id } = event;
  const api = services.github.forRepo(repo);
  const task = { repoId: repo.id, number: await taskNumberOf(services, api, subject) };
  const [live, delayed] = await Promise.all([services.store.runs.liveOfTask(task), delayedOf(services, task)]);
  // Kody closes both when it merges, and that run must live to report it.
  if (live.length + delayed.length === 0 || (await api.isKody(sender))) return;
  // An event can be late, so what counts is whether it is closed now.
  if ((await api.get(`issues/${subject.number}`, issueSchema)).state === "open") return;
  const reason = `\`${sender.login}\` closed the ${subject.type === "pr" ? "pull request" : "issue"}.`;
  await dropDelayed(services, event, task.number);
  // A queue's merge is not Kody's by its sender, and yet a run's own.
  const isMergedByQueue = async (run: RunRecord) => {
    const [queued] = await queuedBy(services, run.id);
    return queued !== undefined && (await getPull(api, queued)).merged_at !== null;
  };
  const isSpared = await Promise.all(
    live.map(async (run) => (await isMergedByQueue(run)) || endsByItself(services, run)),
  );
  await cancelRuns(
    services,
    live.filter((_, index) => !isSpared[index]),
    { id, by: sender.login },
    reason,
  );
}

export function rebuildStateComment(
  services: WorkerServices,
  { repo, number }: EventOf<"state-touched">,
): Promise<void> {
  return syncThread(services, services.github.forRepo(repo), { repoId: repo.id, number }, { comment: "rebuild" });
}

/** Fetches the new commit and rebuilds the install cache if its key changed, so that the next run starts warm. */
export async function installAhead(services: WorkerServices, { repo }: EventOf<"default-branch-moved">): Promise<void> {
  const { github, mirrors, workspaces, settings, log } = services;
  if (!(await isInUse(services, repo))) return;
  const api = github.forRepo(repo);
  const mirror = mirrors.open(repo.id, api.remote);
  const { commit, config, configError } = await loadCatalog(services, api);
  if (configError) return;
  await requestBaseline(services, repo);
  const { hosts, mounts, secrets, registries } = grantsFor(settings.serverConfig, fullName(repo));
  const project = await detectProject(mirror, { trustedCommit: commit, config, secrets });
  workspaces
    .warm({
      repoId: repo.id,
      defaultBranch: repo.defaultBranch,
      mirror,
      trustedCommit: commit,
      project,
      hosts,
      mounts,
      secrets,
      registries,
      submodules: grantedSubmodules(services, repo, { mirror, trustedCommit: commit }),
    })
    .catch((err) => log.info({ err }, "could not refresh the install cache; the next run will say why"));
}

/** Asks for the baselines of repositories that Kody was just given. */
export async function welcomeRepositories(
  services: WorkerServices,
  { installationId, added = [] }: EventOf<"access-restored">,
) {
  if (!services.settings.takesBaselines) return;
  for (const { id, fullName } of added) {
    const [owner = "", name = ""] = fullName.split("/");
    if (!(await services.github.serves(owner))) continue;
    // The webhook names no default branch.
    const named = { id, installationId, owner, name, defaultBranch: "", private: true };
    const found = await services.github
      .forRepo(named)
      .find("", z.object({ default_branch: z.string(), private: z.boolean() }));
    if (!found) continue;
    const repo = { ...named, defaultBranch: found.default_branch, private: found.private };
    await noteUse(services, repo);
    await requestBaseline(services, repo);
  }
}

/** By installation: the runs that were cancelled when it lost its access, and so could not say so in their threads. */
const cutOffKind = { name: "cut-off-runs", schema: z.array(z.string()), keptMs: retention.run };

export async function reportAfterAccess(services: WorkerServices, { id, installationId }: EventOf<"access-restored">) {
  const { store, scheduler } = services;
  // The list stays until it expires, since the access that came back may be to only some of the repositories.
  for (const { id: run, epoch, request } of await store.runs.getMany(
    (await store.records(cutOffKind).get(installationId)) ?? [],
  ))
    await scheduler.accept(writeDue(`${id} ${run}`, request, request.task, { type: "report", run, epoch }));
}

export async function forgetAccess(
  services: WorkerServices,
  { installationId, repoIds, forGood, id }: EventOf<"access-lost">,
): Promise<void> {
  const { store } = services;
  const installations = store.records(installationKind);
  const lost = repoIds ?? (await installations.get(installationId)) ?? [];
  for (const repoId of lost) {
    await dropSchedules(services, repoId);
    const live = await store.runs.liveOfRepo(repoId);
    await store
      .records(cutOffKind)
      .update(installationId, (runs = []) => [...new Set([...runs, ...live.map((run) => run.id)])]);
    await cancelRuns(services, live, { id, by: "GitHub" }, commandWords.accessLost);
    await store.removals.add(repoId);
    await repositoriesInUse(store.redis).remove(repoId);
    if (forGood) await forgetRepository(services, repoId);
  }
  await installations.update(installationId, (known = []) => known.filter((repoId) => !lost.includes(repoId)));
}
