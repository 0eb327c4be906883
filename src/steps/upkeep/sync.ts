import { z } from "zod";
import { hasTrait } from "../../profile/plan.ts";
import { outcomeFact, StepFailure } from "../../runner/step.ts";
import { shortfall } from "../../thread/wording/pull-request.ts";
import { upkeepWords } from "../../thread/wording/steps/upkeep.ts";
import { branchFact } from "../../work/branch.ts";
import { outsideTextFact } from "../../work/deliver.ts";
import { checkCandidate } from "../../work/gates.ts";
import { pushChecked } from "../implement/push.ts";
import { actionType, defineStep, failed, nothingToDo } from "../step.ts";
import { targetPullFact } from "../target-pull.ts";
import {
  beginUpkeep,
  commitMerge,
  describeMerge,
  describeUpToDate,
  earlierCheckout,
  pushedOutcome,
  unpushedOutcome,
  upkeepFact,
} from "./upkeep.ts";

export const syncWithBase = defineStep({
  name: "syncWithBase",
  describe:
    "Checks out the pull request and merges its base into it. The merge is checked and pushed with the run's other work.",
  label: "Merge the base",
  with: z.object({
    announceOnSuccess: z.boolean().default(false).describe("Ends the run with a comment if there is nothing to merge."),
    onConflict: z.enum(["fail", "skip"]).default("fail").describe("With `skip`, the run goes on without the base."),
  }),
  gives: {
    pr: targetPullFact,
    branch: branchFact,
    upkeep: upkeepFact,
    outsideText: outsideTextFact,
    outcome: outcomeFact,
  },
  uses: earlierCheckout,
  async run(run, earlier, { announceOnSuccess, onConflict }) {
    const { work } = run;
    const { pr, branch, outsideText } = await beginUpkeep(run, earlier);
    const otherwise = upkeepWords.repairMerge;
    const upkeep = { did: `${describeMerge(pr)}.`, otherwise };
    const loaded = { pr, branch, upkeep, outsideText };
    if (pr.mergeBase === pr.base.sha)
      return announceOnSuccess
        ? nothingToDo(run, describeUpToDate(pr), { type: actionType(run, "COMPLETED") })
        : loaded;

    const { tree, isClean, conflicted } = await (await work.store()).mergeTree(pr.head.sha, pr.base.sha);
    if (!isClean) {
      const reason = upkeepWords.conflicts(pr.base.ref, conflicted);
      const hint = upkeepWords.resolveNext;
      if (onConflict === "fail") throw failed(run, reason, hint);
      run.thread.progress.notice(`${reason} ${hint}`);
      return loaded;
    }

    await commitMerge(run, pr, tree);
    const synced = { ...loaded, branch: { ...branch, baseCommit: pr.base.sha } };
    if (hasTrait(run.profile, "pushes")) {
      if (!announceOnSuccess) run.thread.progress.notice(upkeepWords.mergedFirst(pr.base.ref));
      return synced;
    }
    // In a profile with no step that pushes, the merge would be lost.
    const before = await checkCandidate(work, await work.checkout.candidate(), pr.base.sha);
    const { checks, pushed } = await pushChecked(run, synced.branch, {
      checks: before,
      message: upkeep.did,
      onlyIfGreen: true,
    });
    if (!pushed?.commit)
      throw new StepFailure(await unpushedOutcome(run, failed(run, shortfall(checks) ?? "").end, upkeep, checks));
    return {
      ...synced,
      outcome: pushedOutcome(run, pr, { ...pushed, commit: pushed.commit, did: upkeep.did, checks }),
    };
  },
});
