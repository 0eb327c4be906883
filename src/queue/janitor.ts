import type { WorkerServices } from "../services/services.ts";

const QUOTA_EVERY_MS = 5 * 60_000;
/** Runs that were stopped for the loss of access get this long to let go of their files. */
const AFTER_REMOVAL_MS = 1500;

/** Keeps this worker's data folder in order. Unlike the sweep, every worker does it for itself. */
export function startJanitor({ store, workspaces, mirrors, settings, log }: WorkerServices) {
  let removalsSeenAt = 0;
  let quotaCheckedAt = 0;
  let round = Promise.resolve();
  let isDue = false;

  async function tidy(): Promise<void> {
    isDue = false;
    const startedAt = Date.now();
    let allGone = true;
    for (const repoId of await store.removals.since(removalsSeenAt)) {
      if ((await store.runs.countLiveOfRepo(repoId)) > 0) allGone = false;
      else await workspaces.removeRepository(repoId).then(() => mirrors.remove(repoId));
    }
    if (allGone) removalsSeenAt = startedAt - 60_000;
    await workspaces.sweep(async (runId) => (await store.runs.get(runId))?.status === "running");
    if (startedAt - quotaCheckedAt < QUOTA_EVERY_MS) return;
    quotaCheckedAt = startedAt;
    await workspaces.enforceQuota(settings.serverConfig.diskQuotaMb);
  }

  function tidySoon(): void {
    if (isDue) return;
    isDue = true;
    round = round.then(tidy).catch((err) => log.warn({ err }, "could not tidy the data folder"));
  }

  tidySoon();
  const timer = setInterval(tidySoon, settings.sweepMs);
  const stopListening = store.notifications.on("removed", "", () => setTimeout(tidySoon, AFTER_REMOVAL_MS).unref());
  return {
    stop() {
      clearInterval(timer);
      stopListening();
    },
  };
}
