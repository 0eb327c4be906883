import { watchersOf } from "../runner/ci-watchers.ts";
import type { EventOf } from "../services/events.ts";
import type { WorkerServices } from "../services/services.ts";
import { isLive } from "../store/run-record.ts";
import { poke } from "./controls.ts";
import { startRepairs } from "./repairs.ts";

/** A review may be what a merge waits for, a push changes the commit that a wait is about, and a close ends it. */
export async function wakeWaitsOnPulls(
  services: WorkerServices,
  event: EventOf<"reviewed" | "pull-updated" | "closed">,
) {
  const live = await services.store.runs.liveOfRepo(event.repo.id);
  await poke(services, live, event.kind === "reviewed" ? ["review"] : ["review", "ci"]);
}

/** Wakes the runs that wait for this commit. A failure that none of them will act on may start a repair. */
export async function hearCi(services: WorkerServices, event: EventOf<"ci">): Promise<void> {
  const watchers = await watchersOf(services, event.repo.id, event.sha);
  const ids = Object.keys(watchers).filter((id) => watchers[id] === "waiting");
  const waiting = (await services.store.runs.getMany(ids)).filter(isLive);
  await poke(services, waiting, ["ci", "review"]);
  if (!event.failed || waiting.length > 0 || Object.values(watchers).includes("saw-failure")) return;
  await startRepairs(services, event);
}
