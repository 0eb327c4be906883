import { outcomeFact, StepFailure } from "../../runner/step.ts";
import { deliveryWords } from "../../thread/wording/delivery.ts";
import { uncheckedWords } from "../../thread/wording/unchecked.ts";
import { branchFact } from "../../work/branch.ts";
import { checksFact, openedPullFact, pushedFact, resultFact, skipAgentFact } from "../facts.ts";
import { shellFact } from "../shell/index.ts";
import { actionType, completed, defineStep } from "../step.ts";

export const reportChange = defineStep({
  name: "reportChange",
  describe: "Sums up the push and the pull request as the run's result, with a comment where a person is needed.",
  afterFailure: true,
  uses: {
    ...{ outcome: outcomeFact, result: resultFact, checks: checksFact, pushed: pushedFact },
    ...{ branch: branchFact, opened: openedPullFact, script: shellFact, isAgentSkipped: skipAgentFact },
  },
  gives: { outcome: outcomeFact },
  async run(run, { outcome = completed(run, ""), result, checks, pushed, branch, opened, script, isAgentSkipped }) {
    const pull = opened ?? branch?.pull;
    const earlier = { ...outcome, payload: { ...outcome.payload, ...(pull && { prUrl: pull.url }) } };
    const change = {
      summary: result?.summary,
      checks,
      pushed,
      pullUrl: pull?.url,
      progress: run.thread.progress.current,
    };
    const holdsBack = Boolean(pushed?.heldBack.length);

    if (earlier.status === "failed") {
      const patch = pushed?.isNew ? "" : await run.work.checkout.patch();
      const isInPull = opened?.opened && run.request.place?.number !== opened.number;
      return { outcome: { ...earlier, ...deliveryWords.failed(earlier, change, patch, isInPull) } };
    }
    if (checks?.isUnchecked && (pushed?.isNew || opened?.opened)) {
      const payload = { ...earlier.payload, reason: uncheckedWords.nothing };
      throw new StepFailure({ type: actionType(run, "FAILED"), payload, ...deliveryWords.notChecked(change) });
    }
    if (pushed?.isNew || opened?.opened) {
      // On the issue, the request for a review is the notification. On the pull request, the asker gets an answer.
      const { headline, comment } = deliveryWords.delivered(change, opened?.opened ?? false);
      return {
        outcome: {
          ...earlier,
          headline,
          comment: pull && run.request.place?.number === pull.number ? comment : undefined,
        },
      };
    }
    if (opened?.reworded && !holdsBack) return { outcome: { ...earlier, ...deliveryWords.reworded(change) } };
    // A script that decided against the agent has given the result.
    if (script && isAgentSkipped && !holdsBack) return { outcome: earlier };

    const payload = { ...earlier.payload, reason: "no change" };
    const end = { type: actionType(run, "NO_CHANGE"), payload, ...deliveryWords.noChange(change) };
    // Prose may be a question, and a second request may find the work done. A plain order that changed nothing has failed.
    if (holdsBack || (run.request.trigger !== "prose" && !pull)) throw new StepFailure(end);
    return { outcome: completed(run, end.headline, end) };
  },
});
