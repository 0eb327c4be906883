import { z } from "zod";
import { KodyError } from "../errors.ts";
import { statusOf } from "./failure.ts";
import type { RepoApi } from "./repo-api.ts";
import { parseAnswer, withRetries } from "./transport.ts";

export type MergeMethod = "merge" | "squash" | "rebase";

export type MergeResult =
  /** `commit` is what the base branch got. */
  | { status: "merged"; commit: string }
  | { status: "head-moved"; head: string }
  /**
   * `reason` is a sentence. With `byRule` it is the base branch's protection, which CI or people may yet satisfy, and
   * with `needsReview` an approval may be all that is missing.
   */
  | { status: "blocked"; reason: string; byRule: boolean; needsReview: boolean };

const standingQuery = `query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      state isDraft headRefOid mergeStateStatus reviewDecision isMergeQueueEnabled mergeCommit { oid }
    }
  }
}`;

const standingSchema = z.object({
  state: z.string(),
  isDraft: z.boolean(),
  headRefOid: z.string(),
  mergeStateStatus: z.string(),
  reviewDecision: z.string().nullable(),
  isMergeQueueEnabled: z.boolean(),
  mergeCommit: z.object({ oid: z.string() }).nullable(),
});

const settingsSchema = z.object({
  allow_merge_commit: z.boolean().default(true),
  allow_squash_merge: z.boolean().default(true),
  allow_rebase_merge: z.boolean().default(true),
});

function blocked(reason: string, lacks?: "review" | "rule"): MergeResult {
  return { status: "blocked", reason, byRule: lacks !== undefined, needsReview: lacks === "review" };
}

const notYet = (message: string) => new KodyError("github", message, { retryable: true });

/**
 * Merges exactly `sha`, by the first method that the repository allows; those left out of `prefer` come last. It is
 * safe to repeat. It does not judge checks that are not required: wait for CI first.
 */
export async function mergePull(
  api: RepoApi,
  { number, sha, prefer }: { number: number; sha: string; prefer: MergeMethod[] },
): Promise<MergeResult> {
  const [before, methods] = await Promise.all([mergeStanding(api, number, sha), allowedMethods(api, prefer)]);
  if (before) return before;

  let refusal = "The repository allows no way of merging.";
  for (const merge_method of methods) {
    const path = `pulls/${number}/merge`;
    try {
      const answer = await api.send("PUT", path, { sha, merge_method });
      return { status: "merged", commit: parseAnswer(z.object({ sha: z.string() }), answer, path).sha };
    } catch (error) {
      if (!(error instanceof KodyError) || ![405, 409].includes(statusOf(error) ?? 0)) throw error;
      // A first try may have arrived although its answer did not.
      const after = await mergeStanding(api, number, sha);
      if (after) return after;
      if (statusOf(error) === 409 || /base branch was modified/i.test(error.message)) throw notYet(error.message);
      refusal = error.message;
      // A branch's rules can rule out a method that the repository allows.
      if (!/not allowed|be rebased|merge commits/i.test(refusal)) break;
    }
  }
  return blocked(refusal, /approving review/i.test(refusal) ? "review" : undefined);
}

/**
 * Undefined if nothing stands in the way. Kody asks before it tries, since GitHub lets a merge through without a word
 * when the App happens to be on a rule's bypass list.
 */
export function mergeStanding(api: RepoApi, number: number, sha: string): Promise<MergeResult | undefined> {
  return withRetries(() => askStanding(api, number, sha));
}

async function askStanding(api: RepoApi, number: number, sha: string): Promise<MergeResult | undefined> {
  const { owner, name } = api.repo;
  const answerSchema = z.object({ repository: z.object({ pullRequest: standingSchema }) });
  const pull = (await api.graphql(standingQuery, { owner, name, number }, answerSchema)).repository.pullRequest;
  if (pull.headRefOid !== sha) return { status: "head-moved", head: pull.headRefOid };
  if (pull.state === "MERGED" && pull.mergeCommit) return { status: "merged", commit: pull.mergeCommit.oid };
  if (pull.state === "CLOSED") return blocked("The pull request is closed.");
  if (pull.isDraft) return blocked("The pull request is a draft.");
  if (pull.isMergeQueueEnabled) return blocked("The base branch has a merge queue, which Kody does not join.");

  switch (pull.mergeStateStatus) {
    case "CLEAN":
    case "HAS_HOOKS":
    case "UNSTABLE":
      return undefined;
    case "UNKNOWN":
      throw notYet(`GitHub has not yet worked out whether #${number} can be merged.`);
    case "DIRTY":
      return blocked("It conflicts with its base; `@kody resolve` settles that.");
    case "BEHIND":
      return blocked("The base branch requires it to be up to date; `@kody sync` does that.");
  }
  if (pull.reviewDecision === "CHANGES_REQUESTED") return blocked("A reviewer has requested changes.", "review");
  if (pull.reviewDecision === "REVIEW_REQUIRED") return blocked("It needs an approving review.", "review");
  return blocked(
    "A rule of the base branch is not met, such as a required check or an unresolved conversation.",
    "rule",
  );
}

async function allowedMethods(api: RepoApi, prefer: MergeMethod[]): Promise<MergeMethod[]> {
  const settings = await api.get("", settingsSchema);
  const allows = {
    merge: settings.allow_merge_commit,
    squash: settings.allow_squash_merge,
    rebase: settings.allow_rebase_merge,
  };
  return [...new Set<MergeMethod>([...prefer, "merge", "squash", "rebase"])].filter((method) => allows[method]);
}
