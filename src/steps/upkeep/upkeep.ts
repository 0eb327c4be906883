import { z } from "zod";
import { inlineCode } from "../../github/safe-text.ts";
import { defineFact, outcomeFact } from "../../runner/step.ts";
import type { End } from "../../store/run-record.ts";
import { costLine, showPatch } from "../../thread/wording/endings.ts";
import { sections } from "../../thread/wording/markdown.ts";
import { describeFailures, describeGates, describeHeldBack, whyNotReady } from "../../thread/wording/pull-request.ts";
import { upkeepWords } from "../../thread/wording/steps/upkeep.ts";
import { type Branch, branchFact } from "../../work/branch.ts";
import { commitMessage, commitTree } from "../../work/deliver.ts";
import type { Checks } from "../../work/gates.ts";
import type { Candidate } from "../../workspace/types.ts";
import { checksFact, pushedFact, resultFact } from "../facts.ts";
import { actionType, defineStep, type StepContext } from "../step.ts";
import { checkOutToPush, loadPull, type TargetPull, targetPullFact } from "../target-pull.ts";

/** What `sync`, `resolve` and `revert` share. Each prepares commits, and the usual steps check and push them. */

const upkeepSchema = z.object({
  /** What was done, as a sentence that holds once it is pushed. */
  did: z.string(),
  /** What to type if nothing was pushed. */
  otherwise: z.string(),
});

export type Upkeep = z.infer<typeof upkeepSchema>;

export const upkeepFact = defineFact("upkeep", upkeepSchema);

export const earlierCheckout = { loaded: targetPullFact, open: branchFact };

/** The pull request is journalled, so that a step which runs again goes on with the same two commits. */
export async function beginUpkeep(run: StepContext, { loaded, open }: { loaded?: TargetPull; open?: Branch }) {
  const pr = loaded ?? (await run.durable.once("pull", targetPullFact.schema, () => loadPull(run)));
  return { pr, branch: checkOutToPush(run, pr, open), outsideText: pr.isOutside && run.profile.runsAgent };
}

export function describeMerge({ base, head }: TargetPull): string {
  return upkeepWords.merged(base.ref, head.ref);
}

/** Commits a merge of the base that no model had a hand in, and goes on from there. */
export async function commitMerge(run: StepContext, { base, head }: TargetPull, tree: string): Promise<void> {
  const message = commitMessage(`chore: merge ${base.ref} into ${head.ref}`);
  await run.work.checkout.buildOn(base.sha);
  await run.work.checkout.moveTo(
    await commitTree(run.work, run.durable, { tree, parents: [head.sha, base.sha], message }),
  );
}

export function describeUpToDate({ base, head }: TargetPull): string {
  return `${inlineCode(head.ref)} already has all of ${inlineCode(base.ref)}.`;
}

interface Pushed {
  did: string;
  commit: string;
  checks: Checks | undefined;
  heldBack: Candidate["heldBack"];
  summary?: string | undefined;
}

export function pushedOutcome(
  run: StepContext,
  pr: TargetPull,
  { did, commit, checks, heldBack, summary }: Pushed,
): End {
  const problem = whyNotReady(checks);
  const headline = `${did} Pushed ${commit.slice(0, 7)}.${problem ? ` ${problem}` : ""}`;
  return {
    status: "succeeded",
    type: actionType(run, "COMPLETED"),
    payload: { prUrl: pr.url, commit },
    headline,
    comment: sections(
      `${problem ? "⚠️" : "✅"} ${headline}`,
      summary,
      describeGates(checks),
      describeFailures(checks),
      heldBack.length > 0 && describeHeldBack(heldBack),
      costLine(run.thread.progress.current),
    ),
  };
}

export async function unpushedOutcome(
  run: StepContext,
  failure: Omit<End, "status">,
  { otherwise }: Upkeep,
  checks: Checks | undefined,
) {
  // Only an agent's work is worth keeping. Git makes the same merge again.
  const patch = run.agent.hasBegun ? await run.work.checkout.patch() : "";
  const next = checks?.redOnBase.length ? upkeepWords.mendBase : otherwise;
  const comment = sections(
    failure.comment,
    `Nothing was pushed. ${next}`,
    checks?.conflicted.length === 0 && describeGates(checks),
    describeFailures(checks),
    patch && showPatch("The patch", patch),
    costLine(run.thread.progress.current),
  );
  return { ...failure, headline: `${failure.headline} Nothing was pushed.`, comment };
}

export const reportUpkeep = defineStep({
  name: "reportUpkeep",
  describe: "Sums up what `syncWithBase`, `resolveConflicts` or `revertCommits` prepared, and whether it was pushed.",
  needs: { pr: targetPullFact, upkeep: upkeepFact },
  uses: { pushed: pushedFact, checks: checksFact, result: resultFact, earlier: outcomeFact },
  gives: { outcome: outcomeFact },
  afterFailure: true,
  async run(run, { pr, upkeep, pushed, checks, result, earlier }) {
    if (!pushed?.commit)
      return { outcome: earlier && { ...earlier, ...(await unpushedOutcome(run, earlier, upkeep, checks)) } };
    const end = pushedOutcome(run, pr, {
      ...pushed,
      commit: pushed.commit,
      did: upkeep.did,
      checks,
      summary: result?.summary,
    });
    return { outcome: { ...end, payload: { ...earlier?.payload, ...end.payload } } };
  },
});
