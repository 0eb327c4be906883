import { z } from "zod";
import { toFailure } from "../errors.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { listReviews, listThreads } from "../github/reviews.ts";
import { fullName, userSchema } from "../github/schemas.ts";
import type { Event, EventOf } from "../services/events.ts";
import type { Services } from "../services/services.ts";
import { inBodies, inThreads, ownReviews } from "../steps/review/record.ts";
import { LOOK_AT_OPEN_EVERY_MS, type PullId, type PullRecord } from "../store/history/pulls.ts";
import { retention } from "../store/keys.ts";

// What becomes of the pull requests that Kody opened or reviewed. An event only says which one to look at, and the
// sweep asks GitHub, so events may come late, twice or never.

const LOOKS_PER_SWEEP = 20;
const AFTER_FAILURE_MS = 60_000;

/** A commit on record as a merged pull request's, as reverted, or as both. Either can be learned first. */
const commitKind = {
  name: "pull-commit:1",
  schema: z.object({ pull: z.number().optional(), isReverted: z.boolean().optional() }),
  keptMs: retention.run,
};

const endSchema = z.object({
  closed_at: z.string().nullable(),
  merged_at: z.string().nullable(),
  merge_commit_sha: z.string().nullish(),
});
const commitsSchema = z.array(
  z.object({ sha: z.string(), parents: z.array(z.unknown()), author: userSchema.catch({ login: "", type: "User" }) }),
);

export async function hearOfPulls(services: Services, event: Event): Promise<void> {
  const { pulls } = services.store;
  if (event.kind === "default-branch-moved") {
    for (const sha of event.reverts ?? []) await noteCommit(services, event.repo.id, sha, { isReverted: true });
  }
  if (event.kind !== "reviewed" && event.kind !== "closed" && event.kind !== "pull-updated") return;
  if (event.subject.type !== "pr") return;
  const id = { repoId: event.repo.id, number: event.subject.number };
  const known = await pulls.get(id);
  const isOwnReview = event.kind === "reviewed" && (await services.github.forRepo(event.repo).isKody(event.sender));
  if (isOwnReview && !known?.findings) await pulls.update(id, { findings: noFindings }, { mayBeNew: true });
  if (isOwnReview || event.kind === "closed" || known?.state === "closed") await pulls.markDue(id);
  if (event.kind === "closed") await noteRevertingPull(services, event);
}

/** GitHub's Revert button opens a pull request that says so, and whose squashed commit may name no other. */
async function noteRevertingPull({ store, github }: Services, { repo, subject }: EventOf<"closed">): Promise<void> {
  const [, name, number] = /^Reverts ([\w.-]+\/[\w.-]+)?#(\d{1,10})\b/im.exec(subject.body) ?? [];
  if (!number || (name && name.toLowerCase() !== fullName(repo).toLowerCase())) return;
  const id = { repoId: repo.id, number: Number(number) };
  if (!(await store.pulls.get(id))?.own) return;
  const reverting = await github.forRepo(repo).get(`pulls/${subject.number}`, endSchema);
  if (reverting.merged_at) await store.pulls.update(id, { isReverted: true });
}

async function noteCommit({ store }: Services, repoId: number, sha: string, news: z.infer<typeof commitKind.schema>) {
  const { pull, isReverted } = await store
    .records(commitKind)
    .update(`${repoId}:${sha}`, (known) => ({ ...known, ...news }));
  if (pull && isReverted) await store.pulls.update({ repoId, number: pull }, { isReverted });
}

export async function lookAtDuePulls(services: Services): Promise<void> {
  const { store, github, log } = services;
  const due = await store.pulls.due(LOOKS_PER_SWEEP);
  const repos = due.length > 0 ? await store.runIndex.repos() : [];
  for (const { id, lookAgain } of due) {
    const [repo, known] = [repos.find((candidate) => candidate.id === id.repoId), await store.pulls.get(id)];
    try {
      const isOpen = repo && known && (await lookAt(services, github.forRepo(repo).withoutWaiting(), id, known));
      await lookAgain(isOpen ? LOOK_AT_OPEN_EVERY_MS : undefined);
    } catch (err) {
      log.info({ err, ...id }, "could not look at a pull request");
      if (!toFailure(err).retryable) await lookAgain(LOOK_AT_OPEN_EVERY_MS);
      // The others would fail too, and hold up the rest of the sweep.
      else return void (await lookAgain(AFTER_FAILURE_MS));
    }
  }
}

/** Gives whether it is still open. */
async function lookAt(services: Services, api: RepoApi, id: PullId, known: PullRecord): Promise<boolean> {
  const pull = await api.get(`pulls/${id.number}`, endSchema);
  const closedAt = pull.merged_at ?? pull.closed_at;
  const commits = pull.merged_at && known.own ? await api.list(`pulls/${id.number}/commits`, commitsSchema) : [];
  // To bring the branch up to date is not to change the work, and neither is what a bot adds.
  const work = commits.filter(({ parents }) => parents.length === 1);
  const merged = work.some(({ author }) => author.type !== "Bot") ? "amended" : "merged";
  await services.store.pulls.update(id, {
    state: pull.merged_at ? merged : closedAt ? "closed" : "open",
    ...(closedAt && { closedAt: Date.parse(closedAt) }),
    ...(known.findings && { findings: await countFindings(api, id.number) }),
  });
  const own = work.flatMap(({ sha, author }) => (author.type === "Bot" ? sha : []));
  for (const sha of commits.length > 0 ? [...own, pull.merge_commit_sha] : [])
    if (sha) await noteCommit(services, id.repoId, sha, { pull: id.number });
  return !closedAt;
}

const noFindings = { raised: 0, fixed: 0, dismissed: 0 };

/** A finding is fixed if a later review found so, or if its lines have changed and no later review still holds to it. */
async function countFindings(api: RepoApi, number: number): Promise<PullRecord["findings"]> {
  const [all, threads] = await Promise.all([listReviews(api, number), listThreads(api, number)]);
  const reviews = await ownReviews(api, all);
  const settled = new Set(reviews.flatMap(({ record }) => record.settled));
  const upheld = new Set(reviews.at(-1)?.record.carried);
  const counts = { ...noFindings };
  for (const { id, thread } of [...inBodies(reviews), ...inThreads(reviews, threads)]) {
    counts.raised++;
    if (settled.has(id) || (thread && !thread.first.line && !upheld.has(id))) counts.fixed++;
    else if (thread?.isResolved) counts.dismissed++;
  }
  return counts;
}
