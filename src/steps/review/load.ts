import { hash } from "node:crypto";
import { z } from "zod";
import { hasCode } from "../../errors.ts";
import { count } from "../../figures.ts";
import type { RepoApi } from "../../github/repo-api.ts";
import { listReviews, listThreads } from "../../github/reviews.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { defineFact, fields, outcomeFact } from "../../runner/step.ts";
import { createTrust, type Discussion, shownParts } from "../../thread/discussion.ts";
import { withNothingToDo } from "../../thread/tasks.ts";
import { bullets, sections } from "../../thread/wording/markdown.ts";
import { reviewWords } from "../../thread/wording/steps/review.ts";
import { noteOutsideText } from "../../work/context/outside.ts";
import { outsideTextFact } from "../../work/deliver.ts";
import { defineStep, failed, type StepContext } from "../step.ts";
import { checkOutToRead, loadPull, type TargetPull, targetPullFact } from "../target-pull.ts";
import { reviewOutcome } from "./body.ts";
import { prDiffFact, promptDiff, takeWhatFits } from "./diff.ts";
import { bySeverity, identityOf } from "./findings.ts";
import { inThreads, labelSchema, type OwnReview, openInBodies, ownReviews, type PostedFinding } from "./record.ts";
import { excerpt, readable, showComments, showPlace, trustAmong } from "./threads.ts";

/** About 35,000 tokens. */
const DIFF_LIMIT = 120_000;
const EARLIER_LIMIT = 40_000;
const MOST_DISMISSED_SHOWN = 50;

const earlierSchema = labelSchema.extend({
  id: z.string(),
  url: z.string(),
  threadNodeId: z.string().optional(),
  /** What the prompt calls it. Absent if it did not fit there. */
  number: z.number().optional(),
  /** Whether its file has changed since the last review. */
  isTouched: z.boolean(),
});

const scopeSchema = z.object({
  ask: z.string(),
  /** The commit that was reviewed before, if only what came after it is shown. */
  since: z.string().optional(),
  files: z.number(),
  leftOut: z.array(z.string()),
  isPartial: z.boolean(),
  /** Findings of earlier reviews that are still open. */
  earlier: z.array(earlierSchema),
  /** The identities of findings whose threads a maintainer resolved. */
  dismissed: z.array(z.string()),
  earlierBlock: z.string(),
  issueBlock: z.string(),
});

export type ReviewScope = z.infer<typeof scopeSchema>;
export type EarlierFinding = z.infer<typeof earlierSchema>;

export const reviewScopeFact = defineFact("reviewScope", scopeSchema, fields("earlierBlock", "issueBlock"));

export const loadReview = defineStep({
  name: "loadReview",
  describe:
    "Checks out the pull request, read-only, as `pr.*`, `prDiff`, `issueBlock` and `earlierBlock`. With `incremental`, a second review's `prDiff` has only what is new. A commit that was reviewed ends the command with a link.",
  with: z.object({ incremental: z.boolean().default(false) }),
  gives: {
    pr: targetPullFact,
    prDiff: prDiffFact,
    scope: reviewScopeFact,
    outsideText: outsideTextFact,
    outcome: outcomeFact,
  },
  async run(run, _facts, { incremental }) {
    const { github, work, profile, request } = run;
    const pr = await loadPull(run);
    const ask = askOf(run);
    const all = await ownReviews(github, await listReviews(github, pr.number));
    const reviews = all.filter(({ record }) => record.command === profile.name);
    const alike = reviews.filter(({ record }) => record.ask === ask && record.mergeBase === pr.mergeBase);
    const same = alike.find(({ record }) => record.commit === pr.head.sha);
    if (same) return { pr, outcome: alreadyReviewed(run, pr, same), last: true };
    if ((await work.mirror.changes(pr.mergeBase, pr.head.sha)).length === 0) {
      const reason = reviewWords.noFiles(pr.number);
      throw failed(run, reason, undefined, { pr });
    }

    const touched = await touchedSince(run, pr, reviews.at(-1));
    const [{ since, text, ...diff }, earlier, issue] = await Promise.all([
      diffToReview(run, pr, incremental ? alike.at(-1) : undefined, touched),
      loadEarlier(run, pr, reviews, touched),
      request.task > 0 && request.task !== pr.number ? run.thread.read(request.task) : undefined,
    ]);
    checkOutToRead(run, pr);
    return {
      pr,
      prDiff: text,
      scope: { ask, since, ...diff, ...earlier, issueBlock: issue ? showIssue(issue) : "" },
      outsideText: pr.isOutside,
    };
  },
});

/** Another question, or another model, is another review even of the same commit. */
function askOf({ args: { pr, issue, ...args }, request, durable }: StepContext): string {
  const asked = !durable.isChild ? [args, request.text, request.model] : [args, "", undefined];
  return hash("sha256", JSON.stringify(asked)).slice(0, 12);
}

function alreadyReviewed(run: StepContext, pr: TargetPull, review: OwnReview) {
  const outcome = reviewOutcome(pr, review, review.record, review.opening);
  const comment = sections(
    `ℹ️ Commit ${review.record.commit.slice(0, 7)} has been reviewed already. ${outcome.headline}`,
    reviewWords.askAgain(run.profile.name),
  );
  return withNothingToDo(run.request, { ...outcome, comment });
}

/** The files that differ from what a review saw. Undefined if a force-push has taken that commit from the remote. */
async function touchedSince({ work: { mirror } }: StepContext, pr: TargetPull, review: OwnReview | undefined) {
  if (!review) return undefined;
  try {
    await mirror.ensure(review.record.commit);
  } catch (error) {
    if (hasCode(error, "git") && !error.retryable) return undefined;
    throw error;
  }
  const changes = await mirror.changes(review.record.commit, pr.head.sha);
  return new Set(changes.flatMap(({ path, from }) => (from ? [from, path] : path)));
}

/** Only the new commits, if a review of all the rest stands behind them. */
async function diffToReview(
  run: StepContext,
  pr: TargetPull,
  last: OwnReview | undefined,
  first: Set<string> | undefined,
) {
  const { mirror } = run.work;
  const seen = last && !last.record.isPartial ? last.record.commit : undefined;
  const since = seen && (await mirror.has(seen)) && (await mirror.isAncestor(seen, pr.head.sha)) ? seen : undefined;
  const diff = await promptDiff(mirror, pr, { from: since ?? pr.mergeBase, limit: DIFF_LIMIT, first });
  const note =
    since &&
    `You reviewed this pull request at ${since}. Below is only what has changed since; \`git diff ${pr.mergeBase} HEAD\` shows all of it, and your verdict is on all of it.`;
  return { ...diff, since, text: sections(note, diff.text) };
}

async function loadEarlier(
  { github, request, work, durable }: StepContext,
  pr: TargetPull,
  reviews: OwnReview[],
  touched: Set<string> | undefined,
) {
  const latest = reviews.at(-1);
  if (!latest) return { earlier: [], dismissed: [], earlierBlock: "" };
  const findings = [...inThreads(reviews, await listThreads(github, pr.number)), ...openInBodies(reviews, latest)];
  const { open, dismissed } = await sortOut(github, findings, reviews);
  const isTrusted = await trustAmong(
    github,
    open.flatMap(({ thread }) => thread?.comments ?? []),
    request.by,
  );
  async function describe({ id, thread, text }: PostedFinding) {
    if (!thread) return { id, text };
    const comments = await readable(github, thread.comments, isTrusted);
    if (!comments.every(isTrusted)) await noteOutsideText(work, [], durable.at.scope);
    return { id, text: sections(showPlace(thread.first), showComments(comments, isTrusted)) };
  }
  const described = await Promise.all(open.map(describe));
  const shown = takeWhatFits(described, EARLIER_LIMIT, ({ text }) => text.length);

  const earlierBlock = sections(
    `# Your last review, of ${latest.record.commit}`,
    excerpt(latest.opening),
    shown.length > 0 &&
      "The findings below are still open. Check each against the code as it is now. Put the numbers of those that are fixed, or that a reply has shown to be mistaken, in `fixed`. Do not report any of them again.",
    ...shown.map(({ text }, index) => `## Earlier finding ${index + 1}\n\n${text}`),
    shown.length < open.length && `[${count(open.length - shown.length, "more open finding")} left out]`,
    dismissed.length > 0 && "A maintainer has resolved these. Do not raise them again:",
    bullets(dismissed.slice(-MOST_DISMISSED_SHOWN).map(({ path = "", title }) => `${inlineCode(path)}: ${title}`)),
  );
  const earlier = open.map(({ thread, text, ...finding }) => ({
    ...finding,
    threadNodeId: thread?.nodeId,
    number: shown.findIndex(({ id }) => id === finding.id) + 1 || undefined,
    isTouched: touched !== undefined && (finding.path ? touched.has(finding.path) : touched.size > 0),
  }));
  return { earlier, dismissed: dismissed.map(identityOf), earlierBlock };
}

/** A fault that was fixed may come back, so it is forgotten. An outside author who resolves a thread dismisses nothing. */
async function sortOut(github: RepoApi, findings: PostedFinding[], reviews: OwnReview[]) {
  const fixed = new Set(reviews.flatMap(({ record }) => record.settled));
  const trust = createTrust(github);
  const open: PostedFinding[] = [];
  const dismissed: PostedFinding[] = [];
  for (const finding of findings.filter(({ id, thread }) => !(thread?.isResolved && fixed.has(id)))) {
    const login = finding.thread?.resolvedBy;
    (login && (await trust({ login, type: "User" })) ? dismissed : open).push(finding);
  }
  return { open: open.sort(bySeverity), dismissed };
}

function showIssue(issue: Discussion): string {
  const { number, title, body } = shownParts;
  return `# It is meant to settle issue #${number(issue)}: ${title(issue)}\n\n${body(issue)}`;
}
