import { z } from "zod";
import { KodyError } from "../../errors.ts";
import { WORKFLOWS_HINT } from "../failure.ts";
import type { RepoApi } from "../repo-api.ts";
import { listReviews, OPINIONS } from "../reviews.ts";
import { rulesOf } from "../rules.ts";
import { withRetries } from "../transport.ts";

export type MergeResult =
  /** `commit` is what the base branch got. */
  | { status: "merged"; commit: string }
  /** In the base's merge queue, which may yet drop it. */
  | { status: "queued" }
  | { status: "head-moved"; head: string }
  /**
   * `reason` is a sentence. With `byRule` it is the base branch's protection, which CI or people may yet satisfy, and
   * with `needsReview` an approval may be all that is missing. With `mayPass` Kody found no cause, and GitHub may only
   * be behind, as it can be just after CI has ended.
   */
  | { status: "blocked"; reason: string; byRule: boolean; needsReview: boolean; mayPass: boolean };

const standingQuery = `query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      id state isDraft baseRefName headRefOid headRef { target { oid } }
      mergeStateStatus reviewDecision isMergeQueueEnabled isInMergeQueue mergeCommit { oid }
    }
  }
}`;

const commitSchema = z.object({ oid: z.string() }).nullable();

const standingSchema = z.object({
  id: z.string(),
  state: z.string(),
  isDraft: z.boolean(),
  baseRefName: z.string(),
  headRefOid: z.string(),
  headRef: z.object({ target: commitSchema }).nullable(),
  mergeStateStatus: z.string(),
  reviewDecision: z.string().nullable(),
  isMergeQueueEnabled: z.boolean(),
  isInMergeQueue: z.boolean(),
  mergeCommit: commitSchema,
});

export function blocked(
  reason: string,
  lacks?: "review" | "rule" | "unknown",
): Extract<MergeResult, { status: "blocked" }> {
  return {
    status: "blocked",
    reason,
    byRule: lacks !== undefined,
    needsReview: lacks === "review",
    mayPass: lacks === "unknown",
  };
}

export const notYet = (message: string) => new KodyError("github", message, { retryable: true });

export async function readStanding(api: RepoApi, number: number) {
  const { owner, name } = api.repo;
  const answerSchema = z.object({ repository: z.object({ pullRequest: standingSchema }) });
  return (await api.graphql(standingQuery, { owner, name, number }, answerSchema)).repository.pullRequest;
}

export async function mergeCommitOf(api: RepoApi, number: number): Promise<string | undefined> {
  return (await readStanding(api, number)).mergeCommit?.oid;
}

/**
 * Undefined if nothing stands in the way. Kody asks before it tries, since GitHub lets a merge through without a word
 * when the App happens to be on a rule's bypass list.
 */
export function mergeStanding(api: RepoApi, number: number, sha: string): Promise<MergeResult | undefined> {
  return askStanding(api, number, sha).then(({ result }) => result);
}

/** As `mergeStanding`, with what GitHub said. */
export function askStanding(api: RepoApi, number: number, sha: string) {
  return withRetries(async () => {
    const pull = await readStanding(api, number);
    return { pull, result: await judge(api, number, sha, pull) };
  });
}

async function judge(
  api: RepoApi,
  number: number,
  sha: string,
  pull: z.infer<typeof standingSchema>,
): Promise<MergeResult | undefined> {
  // A pull request follows its branch in the background.
  const head = (pull.state === "OPEN" && pull.headRef?.target?.oid) || pull.headRefOid;
  if (head !== sha) return { status: "head-moved", head };
  if (pull.headRefOid !== head) throw notYet(`GitHub has not yet brought #${number} up to date with its branch.`);
  if (pull.state === "MERGED" && pull.mergeCommit) return { status: "merged", commit: pull.mergeCommit.oid };
  if (pull.state === "CLOSED") return blocked("The pull request is closed.");
  if (pull.isDraft) return blocked("The pull request is a draft.");
  if (pull.isInMergeQueue) return { status: "queued" };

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
      // A queue tests it on top of the base.
      if (pull.isMergeQueueEnabled) return undefined;
      return blocked("The base branch requires it to be up to date; `@kody sync` does that.");
  }
  if (pull.reviewDecision === "CHANGES_REQUESTED") return blocked("A reviewer has requested changes.", "review");
  if (
    pull.reviewDecision === "REVIEW_REQUIRED" ||
    (!pull.reviewDecision && (await lacksApprovals(api, number, pull.baseRefName)))
  )
    return blocked("It needs an approving review.", "review");
  if (!(await api.may("workflows=write")) && (await editsWorkflows(api, number))) {
    if (await api.may("workflows=write", { renew: true })) return mergeStanding(api, number, sha);
    return blocked(
      `It edits a workflow, so it takes a person or the Workflows permission to merge it. ${WORKFLOWS_HINT}`,
      "rule",
    );
  }
  return blocked(
    "A rule of the base branch is not met, such as a required check, an unresolved conversation or signed commits.",
    "unknown",
  );
}

/** GitHub may give no `reviewDecision` where only a ruleset asks for approvals. */
async function lacksApprovals(api: RepoApi, number: number, base: string): Promise<boolean> {
  const rules = await rulesOf(api, base);
  const needed = Math.max(0, ...rules.map(({ parameters }) => parameters.required_approving_review_count));
  const opinions = needed > 0 ? (await listReviews(api, number)).filter(({ state }) => OPINIONS.includes(state)) : [];
  const latest = new Map(opinions.map(({ user, state }) => [user.login, state]));
  return [...latest.values()].filter((state) => state === "APPROVED").length < needed;
}

async function editsWorkflows(api: RepoApi, number: number): Promise<boolean> {
  const files = await api.list(`pulls/${number}/files`, z.array(z.object({ filename: z.string() })));
  return files.some(({ filename }) => filename.startsWith(".github/workflows/"));
}
