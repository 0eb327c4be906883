import { z } from "zod";
import type { RepoRef } from "../github/schemas.ts";
import { dropSchedules } from "../runner/schedules.ts";
import type { EventOf } from "../services/events.ts";
import type { WorkerServices } from "../services/services.ts";
import { forgetRepository } from "../thread/memory.ts";
import { cancelRuns } from "./controls.ts";

/** The repositories that each installation has used Kody in, so that their files can be found when it goes. */
const installationKind = { name: "installation", schema: z.array(z.number()), keptMs: 0 };

export async function noteUse({ store }: WorkerServices, repo: RepoRef): Promise<void> {
  const add = (known: number[] = []) => (known.includes(repo.id) ? known : [...known, repo.id]);
  await Promise.all([store.records(installationKind).update(repo.installationId, add), store.removals.cancel(repo.id)]);
}

export async function isInUse({ store }: WorkerServices, repo: RepoRef): Promise<boolean> {
  return (await store.records(installationKind).get(repo.installationId))?.includes(repo.id) ?? false;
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
    await cancelRuns(
      services,
      await store.runs.liveOfRepo(repoId),
      { id, by: "GitHub" },
      "Kody lost its access to this repository.",
    );
    await store.removals.add(repoId);
    if (forGood) await forgetRepository(services, repoId);
  }
  await installations.update(installationId, (known = []) => known.filter((repoId) => !lost.includes(repoId)));
}
