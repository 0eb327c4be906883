import { z } from "zod";
import { defineStep, type StepRun } from "../../runner/step.ts";
import { withNothingToDo } from "../../runner/unneeded.ts";
import type { End } from "../../store/run-record.ts";
import { actionType } from "../agent/agent.ts";
import { branchFact, outcomeFact, outsideTextFact } from "../facts.ts";
import { prDiffFact, promptDiff } from "../review/diff.ts";
import { checkOutToPush, loadPull, prFact } from "../target-pull.ts";
import { collectFeedback, feedbackFact } from "./feedback.ts";

/** Here the diff is only background, and every turn pays for it. */
const DIFF_LIMIT = 30_000;

const QUESTION =
  "❓ **What should Kody fix?** No thread or review by someone with write access waits for an answer.\n\nReply with `@kody fix <what to change>`, or with `@kody fix-ci` for failing checks.";

export const fixFlow = defineStep({
  name: "fixFlow",
  describe:
    "Checks out the pull request's branch, as `pr.*`, `prDiff` and `feedback`: the command's text, and trusted people's open threads and reviews. With no feedback it asks, and ends the command.",
  with: z.object({ needsFeedback: z.boolean().default(true).describe("False for a prompt that is a task by itself.") }),
  gives: {
    pr: prFact,
    branch: branchFact,
    prDiff: prDiffFact,
    feedback: feedbackFact,
    outsideText: outsideTextFact,
    outcome: outcomeFact,
  },
  async run(run, _needs, { needsFeedback }) {
    const pr = await loadPull(run);
    const branch = checkOutToPush(run, pr);
    const feedback = await collectFeedback(run, pr);
    if (feedback === "answered")
      return { pr, outcome: noChange(run, "An earlier run has answered this thread."), last: true };
    if (!feedback.text && needsFeedback)
      return { pr, outcome: noChange(run, "There was nothing to fix.", QUESTION), last: true };

    const diff = await promptDiff(run.checkout.mirror, pr, { from: pr.mergeBase, limit: DIFF_LIMIT });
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

function noChange(run: StepRun, headline: string, comment?: string): End {
  const type = actionType(run, "NO_CHANGE");
  return withNothingToDo(run.request, { status: "succeeded", type, payload: { reason: headline }, headline, comment });
}
