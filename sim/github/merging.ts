import { type Actor, mayEditWorkflows } from "./auth.ts";
import { checkResults } from "./checks.ts";
import { commitsBetween, contains, mergeBase } from "./git/history.ts";
import { mergedTree } from "./git/merge.ts";
import { branchTip } from "./git/storage.ts";
import { workflowsChanged } from "./git/workflows.ts";
import { hasRole, type Pull, type Review } from "./model.ts";
import type { Call } from "./route.ts";
import { brokenByCommits, rulesFor } from "./rulesets.ts";

export const baseTip = ({ issue, base }: Pull) => branchTip(issue.repo, base.ref) ?? base.sha;

/** The branch whose rules count: in a stack, the one at its bottom. */
export const trunkOf = (pull: Pull) => (pull.stack?.[0] ?? pull).base.ref;

export const queueFor = (pull: Pull) => pull.issue.repo.protections.get(trunkOf(pull))?.queue;

/** Each reviewer's latest review that approves or requests changes. */
export function verdicts(pull: Pull): Review[] {
  const deciding = pull.reviews.filter(({ state }) => state !== "PENDING" && state !== "COMMENTED");
  return [...new Map(deciding.map((review) => [review.user, review])).values()].filter(
    ({ state }) => state !== "DISMISSED",
  );
}

export function reviewDecision(pull: Pull): "APPROVED" | "CHANGES_REQUESTED" | "REVIEW_REQUIRED" | null {
  const { repo } = pull.issue;
  const needed = repo.protections.get(pull.base.ref)?.approvals;
  const counted = verdicts(pull).filter(({ user }) => user.type === "Bot" || hasRole(repo, user, "write"));
  if (counted.some(({ state }) => state === "CHANGES_REQUESTED")) return "CHANGES_REQUESTED";
  if (!needed) return null;
  return counted.length >= needed ? "APPROVED" : "REVIEW_REQUIRED";
}

/** What the base branch's protection holds against a merge, in GitHub's words. */
export function blocker(pull: Pull): { state: "blocked" | "behind"; message: string } | undefined {
  const { repo } = pull.issue;
  // Even a squash needs every commit of the pull request signed.
  const signatures = rulesFor(repo, trunkOf(pull), false).filter(({ type }) => type === "required_signatures");
  const unsigned =
    signatures[0] && brokenByCommits(signatures, commitsBetween(repo.objects, [baseTip(pull)], pull.head.sha));
  if (unsigned) return { state: "blocked", message: unsigned };
  const rules = repo.protections.get(trunkOf(pull));
  if (!rules) return undefined;
  if (
    rules.strict &&
    !rules.queue &&
    rules.requiredChecks.length > 0 &&
    !contains(repo.objects, pull.head.sha, baseTip(pull))
  ) {
    return { state: "behind", message: `Required status check "${rules.requiredChecks[0]}" is expected.` };
  }
  const results = checkResults(repo, pull.head.sha);
  const check = rules.requiredChecks.find((name) => results.get(name) !== "passed");
  if (check) {
    const condition = { failed: "failing", pending: "in progress", passed: "expected" }[results.get(check) ?? "passed"];
    return { state: "blocked", message: `Required status check "${check}" is ${condition}.` };
  }
  const decision = rules.approvals === undefined ? null : reviewDecision(pull);
  if (decision === "CHANGES_REQUESTED")
    return { state: "blocked", message: "Changes were requested by reviewers with write access." };
  if (decision !== "REVIEW_REQUIRED") return undefined;
  const reviews = rules.approvals === 1 ? "review is" : "reviews are";
  return {
    state: "blocked",
    message: `At least ${rules.approvals} approving ${reviews} required by reviewers with write access.`,
  };
}

export function needsWorkflowsPermission(actor: Actor, pull: Pull): boolean {
  const { repo } = pull.issue;
  const from = mergeBase(repo.objects, baseTip(pull), pull.head.sha);
  return !mayEditWorkflows(actor) && workflowsChanged(repo, from, pull.head.sha).length > 0;
}

/** A pull request follows its branch in the background. */
export function shownHead({ hub, actor }: Call, { head, formerHead }: Pull): string {
  return formerHead && actor.kind === "installation" && hub.faults.lagOf("head") ? formerHead : head.sha;
}

/** As on GitHub, the first time of asking after either side has moved only starts the computation. */
export async function askMergeState({ hub, actor }: Call, pull: Pull) {
  const { repo, closed } = pull.issue;
  const commits = `${baseTip(pull)} ${pull.head.sha}`;
  const askedBefore = pull.mergeAskedFor === commits;
  pull.mergeAskedFor = commits;
  if (closed || !askedBefore) return "unknown";
  if (!(await mergedTree(repo, baseTip(pull), pull.head.sha))) return "dirty";
  if (needsWorkflowsPermission(actor, pull) || (actor.kind === "installation" && hub.faults.lagOf("merge-state")))
    return "blocked";
  const allPassed = [...checkResults(repo, pull.head.sha).values()].every((result) => result === "passed");
  return blocker(pull)?.state ?? (allPassed ? "clean" : "unstable");
}

/** The issues that a text's closing keywords name. */
export function closedBy({ issue }: Pull, text = issue.body) {
  const mentions = [...text.matchAll(/\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+#(\d+)/gi)];
  return [...new Set(mentions.flatMap(([, number]) => issue.repo.issues[Number(number) - 1] ?? []))].filter(
    (it) => !it.pull,
  );
}
