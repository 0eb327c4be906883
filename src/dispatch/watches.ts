import { getPull } from "../github/pulls.ts";
import { hasTrait } from "../profile/plan.ts";
import type { EventOf } from "../services/events.ts";
import type { WorkerServices } from "../services/services.ts";
import { notePusher, watchedBy, watchesOf } from "../steps/watch/watchers.ts";
import { isLive, type RunRecord } from "../store/run-record.ts";
import { watchWords } from "../thread/wording/steps/watch.ts";
import { cancelRuns, poke } from "./controls.ts";
import { dropDelayed } from "./delays.ts";
import { type Command, reply } from "./replies.ts";

// What events mean for the runs that watch a pull request.

export async function wakeWatches(
  services: WorkerServices,
  event: EventOf<"reviewed" | "pull-updated" | "closed" | "default-branch-moved">,
): Promise<void> {
  const repoId = event.repo.id;
  const watches = await watchesOf(services, repoId, "subject" in event ? event.subject.number : undefined);
  const isPush = event.kind === "pull-updated";
  if (isPush && watches.length > 0)
    await notePusher(services, { repoId, pull: event.subject.number, head: event.head }, event.sender);
  // A writer's push ends a pause, and so does the end of the pull request.
  const endsPause = isPush || event.kind === "closed";
  await poke(services, watches, endsPause ? ["pull", "ci", "approval"] : ["pull", "ci"]);
}

/** The end of its pull request is no mishap to a watch that has nothing in hand, so it says so in its own words. */
export async function endsByItself(services: WorkerServices, { id, request, wait }: RunRecord): Promise<boolean> {
  const watch = (await watchedBy(services, request.repo.id))[id];
  if (!watch || watch.isInRound || wait?.kind === "takeover") return false;
  return (await getPull(services.github.forRepo(request.repo), watch.pull)).state !== "open";
}

/** A watch becomes the task's current run each time that it looks. `retry` means the command that ended meanwhile. */
export async function behindWatch({ services, task }: Command, current: RunRecord | undefined) {
  if (!current || !isLive(current) || !(await watchedBy(services, task.repo.id))[current.id]) return current;
  const id = task.recorded.map((key) => key.split(":")[0]).findLast((other) => other !== current.id);
  const last = id ? await services.store.runs.get(id) : undefined;
  return last && last.createdAt > current.createdAt ? last : current;
}

/** Ends the task's watch, also one that is queued or put off, and leaves its other runs alone. */
export async function unwatch(command: Command): Promise<void> {
  const { services, event, catalog, task, live } = command;
  const watches = (name: string) => {
    const profile = catalog.profiles.get(name);
    return profile !== undefined && hasTrait(profile, "watches");
  };
  const upTo = Date.parse(event.at);
  const active = (await watchesOf(services, event.repo.id)).map(({ id }) => id);
  const runs = live.filter(
    ({ id, request }) => (active.includes(id) || watches(request.command)) && (request.askedAt ?? 0) <= upTo,
  );
  const dropped = await dropDelayed(
    services,
    event,
    task.number,
    ({ due, at }) => watches(due.name) && Date.parse(at) <= upTo,
  );
  if (runs.length + dropped === 0) return reply(command, watchWords.nothingWatched);
  const by = event.sender.login;
  await cancelRuns(services, runs, { id: event.id, by }, watchWords.ended(by));
}
