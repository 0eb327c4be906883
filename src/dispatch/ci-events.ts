import { z } from "zod";
import { readCi } from "../github/checks.ts";
import { listComments } from "../github/posts.ts";
import { getPull } from "../github/pulls.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { type Pull, pullSchema, toSubject } from "../github/schemas.ts";
import { profileFrom } from "../profile/catalog.ts";
import { runIdFor, startRun } from "../runner/start.ts";
import type { EventOf } from "../services/events.ts";
import type { WorkerServices } from "../services/services.ts";
import { watchersOf } from "../steps/ci/wait-for-ci.ts";
import { isWatched } from "../steps/watch/watchers.ts";
import { retention } from "../store/keys.ts";
import { isLive, taskKey } from "../store/run-record.ts";
import { createTrust } from "../thread/discussion.ts";
import { takeSnapshot } from "../thread/snapshot.ts";
import { idOf, isBranchOfTask, openTask, type TaskRecord, wasUnneeded } from "../thread/tasks.ts";
import { commandWords } from "../thread/wording/commands.ts";
import { isTakenOver, poke, withdrawRuns } from "./controls.ts";
import { writeNowOrLater } from "./replies.ts";
import { loadCatalog } from "./repositories.ts";

const MOST_REPAIRS = 3;

/** The ids of the `fix-ci` runs that Kody started by itself since a person last gave the task a command. */
const repairsKind = { name: "ci-repairs", schema: z.array(z.string()), keptMs: retention.task };

export function forgetRepairs({ store }: WorkerServices, task: TaskRecord): Promise<void> {
  return store.records(repairsKind).delete(taskKey(idOf(task)));
}

/** The repair of an older head has nothing left to do. */
export async function dropStaleRepairs(services: WorkerServices, event: EventOf<"pull-updated">): Promise<void> {
  const { repo, subject, head } = event;
  const pinned = (await services.store.runs.liveOfRepo(repo.id)).filter(
    ({ startedAt, request: { trigger, args } }) =>
      !startedAt && trigger === "automatic" && args.pr === subject.number && args.head && args.head !== head,
  );
  if (pinned.length === 0) return;
  // The event may be the older of the two.
  const now = (await getPull(services.github.forRepo(repo), subject.number)).head.sha;
  const stale = pinned.filter(({ request }) => request.args.head !== now);
  await withdrawRuns(services, stale, commandWords.staleRepair);
}

/** Starts `fix-ci` on those of Kody's pull requests whose head is this commit. */
async function startRepairs(services: WorkerServices, event: EventOf<"ci">): Promise<void> {
  const api = services.github.forRepo(event.repo);
  for (const pull of await api.get(`commits/${event.sha}/pulls`, z.array(pullSchema))) {
    const isCurrent = pull.state === "open" && pull.head.sha === event.sha && pull.head.repo?.id === event.repo.id;
    if (isCurrent && !pull.locked && (await api.isKody(pull.user))) await repair(services, api, pull, event);
  }
}

async function repair(services: WorkerServices, api: RepoApi, pull: Pull, event: EventOf<"ci">) {
  const { repo, sha, delivery } = event;
  const { store, github } = services;
  const cause = `ci-failed ${pull.number} ${sha}`;
  const id = runIdFor(repo.id, cause);
  if ((await store.runs.get(id)) || (await isWatched(services, repo.id, pull.number))) return;
  const subject = toSubject(pull, true);
  const task = await openTask(services, api, subject);
  if (!isBranchOfTask(pull.head.ref, task.number)) return;
  if (isTakenOver(await store.runs.liveOfTask(idOf(task)))) return;
  const catalog = await loadCatalog(services, api);
  if (!catalog.config.autoFix.ci) return;
  // The event may be old, and the check may have passed on a second run.
  if (!(await readCi(api, sha)).checks.some(({ state }) => state === "failed")) return;

  const repairs = store.records(repairsKind);
  const key = taskKey(idOf(task));
  const earlier = await store.runs.getMany((await repairs.get(key)) ?? []);
  const counted = earlier.filter((run) => !run.end || (run.startedAt && !wasUnneeded(run))).map((run) => run.id);
  if (counted.length >= MOST_REPAIRS) {
    const text = commandWords.repairsUsedUp(MOST_REPAIRS);
    return writeNowOrLater(services, event, pull.number, {
      type: "comment",
      key: `repairs used up ${counted[0]}`,
      text,
    });
  }

  const profile = profileFrom(catalog, "fix-ci");
  // A repository's own `fix-ci` may have no such input.
  const pinned = profile.inputs.some(({ name }) => name === "head");
  const snapshot = await takeSnapshot(api, task.number, {
    subject,
    comments: await listComments(api, pull.number),
    trust: createTrust(api),
    limits: catalog.config.issueContext,
    asOf: event.receivedAt,
  });
  await repairs.set(key, [...counted, id]);
  await startRun(services, {
    cause,
    profile,
    snapshot: { ...snapshot, head: sha },
    request: {
      repo,
      task: task.number,
      title: pull.title,
      args: { pr: pull.number, ...(pinned && { head: sha }) },
      text: "",
      by: (await github.identity()).login,
      trigger: "automatic",
      place: { number: pull.number },
      commit: catalog.commit,
      delivery,
    },
  });
}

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
  await poke(services, waiting, ["ci", "review", "pull"]);
  if (!event.failed || waiting.length > 0 || Object.values(watchers).includes("saw-failure")) return;
  await startRepairs(services, event);
}
