import { statfs } from "node:fs/promises";
import type { WorkerServices } from "../services/services.ts";
import { trimHistory } from "../store/history/cap.ts";
import { tryStoring } from "../store/refusals.ts";
import { isBaselineUnderWay } from "../work/baseline/background.ts";

const MB = 2 ** 20;
/** Of the data folder's disk. Redis's file grows to twice its data, and is then written anew beside itself. */
const DISK_SHARE = { caches: 1 / 2, history: 1 / 12 };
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
    const { blocks, bsize } = await statfs(settings.dataDir);
    const diskMb = (blocks * bsize) / MB;
    const { historyMb, diskQuotaMb } = settings.serverConfig;
    const keptMb = settings.redisUrl ? historyMb : Math.min(historyMb, diskMb * DISK_SHARE.history);
    const runs = await trimHistory(store.redis, keptMb * MB);
    if (runs > 0) log.info({ runs }, "removed the oldest runs' transcripts and checkpoints, to keep to `historyMb`");
    // With nothing to do, no other write would show that Redis has stopped storing.
    await tryStoring(store.redis).catch((err) => log.warn({ err }, "Redis does not store"));

    let allGone = true;
    for (const repoId of await store.removals.since(removalsSeenAt)) {
      if ((await store.runs.countLiveOfRepo(repoId)) > 0) allGone = false;
      else await workspaces.removeRepository(repoId).then(() => mirrors.remove(repoId));
    }
    if (allGone) removalsSeenAt = startedAt - 60_000;
    await workspaces.sweep(
      async (runId) => (await store.runs.get(runId))?.status === "running" || isBaselineUnderWay(store, runId),
    );
    if (startedAt - quotaCheckedAt < QUOTA_EVERY_MS) return;
    quotaCheckedAt = startedAt;
    await workspaces.enforceQuota(Math.min(diskQuotaMb, diskMb * DISK_SHARE.caches));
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
