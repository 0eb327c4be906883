import { z } from "zod";
import { outcomeFact } from "../../runner/step.ts";
import { reviewWords } from "../../thread/wording/steps/review.ts";
import { branchFact } from "../../work/branch.ts";
import { outsideTextFact } from "../../work/deliver.ts";
import { prDiffFact, promptDiff } from "../review/diff.ts";
import { defineStep, nothingToDo } from "../step.ts";
import { checkOutToPush, loadPull, targetPullFact } from "../target-pull.ts";
import { collectFeedback, feedbackFact } from "./feedback.ts";

/** Here the diff is only background, and every turn pays for it. */
const DIFF_LIMIT = 30_000;

export const loadFeedback = defineStep({
  name: "loadFeedback",
  describe:
    "Checks out the pull request's branch, as `pr.*`, `prDiff` and `feedback`: the command's text, and trusted people's open threads and reviews. With no feedback it asks, and ends the command.",
  with: z.object({ needsFeedback: z.boolean().default(true).describe("False for a prompt that is a task by itself.") }),
  gives: {
    pr: targetPullFact,
    branch: branchFact,
    prDiff: prDiffFact,
    feedback: feedbackFact,
    outsideText: outsideTextFact,
    outcome: outcomeFact,
  },
  uses: { open: branchFact },
  async run(run, { open }, { needsFeedback }) {
    const pr = await loadPull(run);
    const branch = checkOutToPush(run, pr, open);
    const feedback = await collectFeedback(run, pr);
    if (feedback === "answered") return { pr, ...nothingToDo(run, reviewWords.answeredBefore, { comment: undefined }) };
    if (!feedback.text && needsFeedback)
      return { pr, ...nothingToDo(run, reviewWords.nothingToFix, { comment: reviewWords.whatToFix }) };

    const diff = await promptDiff(run.work.mirror, pr, { from: pr.mergeBase, limit: DIFF_LIMIT });
    return {
      pr,
      // Kody's own draft is checked even with no change, so that it can become ready. A person's is their business.
      branch: { ...branch, pull: { number: pr.number, url: pr.url, draft: pr.draft && pr.isOwn } },
      prDiff: diff.text,
      feedback,
      outsideText: pr.isOutside,
    };
  },
});
