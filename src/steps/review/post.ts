import { hash } from "node:crypto";
import { toFailure } from "../../errors.ts";
import { isLockedOut, statusOf } from "../../github/failure.ts";
import { getPull } from "../../github/pulls.ts";
import { createReview, listReviews, type NewInlineComment, resolveThread } from "../../github/reviews.ts";
import { outcomeFact } from "../../runner/step.ts";
import { reviewWords } from "../../thread/wording/steps/review.ts";
import { replyFact } from "../../work/agent/session.ts";
import { readReply } from "../agent/agent.ts";
import { showScreenshots } from "../agent/screenshots.ts";
import { defineStep, failed, type StepContext } from "../step.ts";
import { type TargetPull, targetPullFact } from "../target-pull.ts";
import { asInlineComment, type ReviewText, reviewBody, reviewOutcome } from "./body.ts";
import { readPatches } from "./diff.ts";
import { type Finding, identityOf, readReviewReply, worstVerdict } from "./findings.ts";
import { type EarlierFinding, type ReviewScope, reviewScopeFact } from "./load.ts";
import { ownReviews } from "./record.ts";

/** Nobody works through more threads than this. The rest go into the body. */
const MOST_INLINE = 30;

export const postReviewResult = defineStep({
  name: "postReviewResult",
  describe:
    "Posts the agent's result as one GitHub review, and gives `REVIEW_PASS`, `REVIEW_CONCERNS` or `REVIEW_FAIL`.",
  label: "Post the review",
  needs: { pr: targetPullFact, scope: reviewScopeFact },
  gives: { outcome: outcomeFact },
  uses: { reply: replyFact },
  async run(run, { pr, scope, reply }) {
    if (!reply) throw failed(run, reviewWords.noAgent);
    readReply(run, reply);
    const { summary, verdict, findings, stillOpen, settled } = weigh(reply, scope);
    if (!summary && !verdict) throw failed(run, reviewWords.empty);

    const { head } = await getPull(run.github, pr.number);
    const movedTo = head.sha === pr.head.sha ? undefined : head.sha;
    const record = {
      id: hash("sha256", `${run.durable.runId} ${run.durable.key("review")}`).slice(0, 16),
      command: run.profile.name,
      ask: scope.ask,
      commit: pr.head.sha,
      mergeBase: pr.mergeBase,
      verdict,
      isPartial: scope.isPartial,
      carried: stillOpen.map(({ id }) => id),
      settled: settled.map(({ id }) => id),
    };
    const screenshots = await showScreenshots(run, { commit: pr.head.sha, isApproved: false });
    const review = await ensureReview(
      run,
      pr,
      { record, summary, screenshots, stillOpen, settled, scope, movedTo },
      findings,
    );
    // The push that moved the branch may have taken a fix away again.
    if (!movedTo) await resolveThreads(run, settled);

    const outcome = reviewOutcome(pr, review, record, summary);
    // In the pull request's own conversation, the review is the answer.
    const { place } = run.request;
    const isElsewhere = place?.number !== pr.number || place.inlineThread !== undefined;
    return { outcome: { ...outcome, comment: isElsewhere ? outcome.headline : undefined } };
  },
});

/** Sets the agent's reply beside the earlier findings: what is new, what is settled, and the verdict on it all. */
function weigh(reply: Record<string, unknown>, { earlier, dismissed }: ReviewScope) {
  const { summary, stated, findings: reported, fixed } = readReviewReply(reply);
  const repeated = new Set(reported?.map(identityOf));
  // A pass says that nothing serious is left. That is believed of a finding whose file has changed.
  const isImplied = ({ severity, isTouched }: EarlierFinding) => stated === "PASS" && severity !== "minor" && isTouched;
  const settled = earlier.filter(
    (finding) =>
      finding.number && !repeated.has(identityOf(finding)) && (fixed.includes(finding.number) || isImplied(finding)),
  );
  const stillOpen = earlier.filter((finding) => !settled.includes(finding));
  const known = new Set([...dismissed, ...earlier.map(identityOf)]);
  const findings = reported?.filter((finding) => !known.has(identityOf(finding))) ?? [];
  const verdict = worstVerdict(stated ?? (reported && "PASS"), [...findings, ...stillOpen]);
  // Minor leftovers alone do not make a pass of a reply that judged nothing.
  const isUnjudged = !stated && !reported && verdict === "PASS";
  return { summary, verdict: isUnjudged ? undefined : verdict, findings, stillOpen, settled };
}

async function ensureReview(run: StepContext, pr: TargetPull, text: ReviewText, findings: Finding[]) {
  const { github } = run;
  const look = async () =>
    (await ownReviews(github, await listReviews(github, pr.number))).find(({ record }) => record.id === text.record.id);
  const posted = await look();
  if (posted) return posted;

  const { comments, rest } = await anchor(run, pr, findings);
  const review = { commit_id: pr.head.sha, body: reviewBody(run, text, rest), comments };
  return createReview(github, pr.number, review, look).catch((err) => {
    // GitHub names no culprit when it refuses a line, and refuses a commit that a force-push has removed.
    if (statusOf(err) !== 422 || isLockedOut(err)) throw err;
    run.services.log.info({ err }, "GitHub refused a review, so its findings go into the body");
    return createReview(github, pr.number, { body: reviewBody(run, text, findings), comments: [] }, look);
  });
}

/** Against the whole pull request's diff, which is the one that GitHub checks. */
async function anchor(run: StepContext, { mergeBase, head }: TargetPull, findings: Finding[]) {
  const { mirror } = run.work;
  await mirror.ensure(head.sha);
  const paths = new Set(findings.map(({ path }) => path));
  const files = (await mirror.changes(mergeBase, head.sha)).filter(({ path }) => paths.has(path));
  const patches = await readPatches(mirror, mergeBase, head.sha, files);
  const comments: NewInlineComment[] = [];
  const rest: Finding[] = [];
  for (const finding of findings) {
    const comment = comments.length < MOST_INLINE && asInlineComment(run, finding, patches.get(finding.path ?? ""));
    if (comment) comments.push(comment);
    else rest.push(finding);
  }
  return { comments, rest };
}

/** The review stands even if a thread has been deleted meanwhile. */
async function resolveThreads({ github, services }: StepContext, settled: EarlierFinding[]): Promise<void> {
  for (const { threadNodeId } of settled) {
    if (!threadNodeId) continue;
    await resolveThread(github, threadNodeId).catch((err) => {
      const { code, retryable } = toFailure(err);
      if (retryable || code !== "github") throw err;
      services.log.info({ err }, "could not resolve a thread");
    });
  }
}
