import { z } from "zod";
import { KodyError } from "../../errors.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { Halt } from "../../runner/halt.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import type { End } from "../../store/run-record.ts";
import { pushCommit } from "../../work/deliver.ts";
import { checkCandidate, shortfall } from "../../work/gates.ts";
import { actionType, failedOutcome } from "../agent/agent.ts";
import { branchFact, outcomeFact, outsideTextFact } from "../facts.ts";
import { listNames } from "../names.ts";
import { type Pr, prFact } from "../target-pull.ts";
import {
  beginUpkeep,
  commitMerge,
  describeMerge,
  describeUpToDate,
  nothingToDo,
  pushedOutcome,
  type Upkeep,
  unpushedOutcome,
  upkeepFact,
} from "./upkeep.ts";

export const syncFlow = defineStep({
  name: "syncFlow",
  describe:
    "Checks out the pull request and merges its base into it. The merge is checked and pushed with the run's other work.",
  label: "Merge the base",
  with: z.object({
    announceOnSuccess: z.boolean().default(false).describe("Ends the run with a comment if there is nothing to merge."),
    onConflict: z.enum(["fail", "skip"]).default("fail").describe("With `skip`, the run goes on without the base."),
  }),
  gives: { pr: prFact, branch: branchFact, upkeep: upkeepFact, outsideText: outsideTextFact, outcome: outcomeFact },
  async run(run, _needs, { announceOnSuccess, onConflict }) {
    const { checkout } = run;
    const { pr, branch, outsideText } = await beginUpkeep(run);
    const otherwise = "`@kody resolve` lets the agent repair the merge.";
    const upkeep = { did: `${describeMerge(pr)}.`, otherwise };
    const loaded = { pr, branch, upkeep, outsideText };
    if (pr.mergeBase === pr.base.sha)
      return announceOnSuccess ? nothingToDo(run, actionType(run, "COMPLETED"), describeUpToDate(pr)) : loaded;

    const { tree, isClean, conflicted } = await (await checkout.store()).mergeTree(pr.head.sha, pr.base.sha);
    if (!isClean) {
      const reason = `The branch conflicts with ${inlineCode(pr.base.ref)} in ${listNames(conflicted) || "a renamed folder"}.`;
      const hint = "`@kody resolve` settles that, and `@kody resolve ours` or `theirs` does so with no agent.";
      if (onConflict === "fail") return { outcome: failedOutcome(run, reason, hint), last: true };
      run.progress.notice(`${reason} ${hint}`);
      return loaded;
    }

    await commitMerge(run, pr, tree);
    const synced = { ...loaded, branch: { ...branch, baseCommit: pr.base.sha } };
    const { preflight, postflight } = run.profile;
    if ([...preflight, ...postflight].some(({ script }) => script?.startsWith("commitAndPush"))) {
      if (!announceOnSuccess) run.progress.notice(`Kody first merged ${inlineCode(pr.base.ref)} into the branch.`);
      return synced;
    }
    const outcome = await pushAlone(run, pr, upkeep);
    if (outcome instanceof Halt) return outcome;
    return outcome.status === "failed" ? { outcome, last: true } : { ...synced, outcome };
  },
});

/** In a profile with no step that pushes, the merge would be lost. */
async function pushAlone(run: StepRun, pr: Pr, upkeep: Upkeep): Promise<End | Halt> {
  const candidate = await run.checkout.candidate();
  const checks = await checkCandidate(run, candidate, pr.base.sha);
  const reason = shortfall(checks);
  if (reason) return unpushedOutcome(run, failedOutcome(run, reason), upkeep, checks);
  const [commit = ""] = candidate.parents;
  const pushed = await pushCommit(run, run.at, commit);
  if (pushed instanceof Halt) return pushed;
  if (!pushed.moved) return pushedOutcome(run, pr, { did: upkeep.did, commit, checks });
  throw new KodyError("branch-moved", "Someone pushed meanwhile, so the merge was not pushed.", {
    hint: "Repeat the command.",
  });
}
