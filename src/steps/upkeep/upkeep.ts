import { z } from "zod";
import { spending } from "../../figures.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { sections } from "../../markdown.ts";
import { runsAgent } from "../../profile/plan.ts";
import { defineFact } from "../../runner/fact.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import { withNothingToDo } from "../../runner/unneeded.ts";
import type { End } from "../../store/run-record.ts";
import { showPatch } from "../../thread/wording/endings.ts";
import { describeFailures, describeGates, describeHeldBack } from "../../thread/wording/pull-request.ts";
import { commitMessage, commitTree } from "../../work/deliver.ts";
import { shortfall } from "../../work/gates.ts";
import { actionType } from "../agent/agent.ts";
import { type Checks, checksFact, outcomeFact, pushedFact, resultFact } from "../facts.ts";
import { checkOutToPush, loadPull, type Pr, prFact } from "../target-pull.ts";

/** What `sync`, `resolve` and `revert` share. Each prepares commits, and the usual steps check and push them. */

const upkeepSchema = z.object({
  /** What was done, as a sentence that holds once it is pushed. */
  did: z.string(),
  /** What to type if nothing was pushed. */
  otherwise: z.string(),
});

export type Upkeep = z.infer<typeof upkeepSchema>;

export const upkeepFact = defineFact("upkeep", upkeepSchema);

/** The pull request is journalled, so that a step which runs again goes on with the same two commits. */
export async function beginUpkeep(run: StepRun) {
  const pr = run.find(prFact) ?? (await run.once("pull", prFact.schema, () => loadPull(run)));
  return { pr, branch: checkOutToPush(run, pr), outsideText: pr.isOutside && runsAgent(run.profile) };
}

export function describeMerge({ base, head }: Pr): string {
  return `Merged ${inlineCode(base.ref)} into ${inlineCode(head.ref)}`;
}

/** Commits a merge of the base that no model had a hand in, and goes on from there. */
export async function commitMerge(run: StepRun, { base, head }: Pr, tree: string): Promise<void> {
  const message = commitMessage(`chore: merge ${base.ref} into ${head.ref}`);
  await run.checkout.buildOn(base.sha);
  await run.checkout.moveTo(await commitTree(run, run.at, { tree, parents: [head.sha, base.sha], message }));
}

export function nothingToDo({ request }: StepRun, type: string, reason: string) {
  const outcome: End = { status: "succeeded", type, payload: { reason }, headline: reason, comment: `ℹ️ ${reason}` };
  return { outcome: withNothingToDo(request, outcome), last: true } as const;
}

export function describeUpToDate({ base, head }: Pr): string {
  return `${inlineCode(head.ref)} already has all of ${inlineCode(base.ref)}.`;
}

export function pushedOutcome(
  run: StepRun,
  pr: Pr,
  work: { did: string; commit: string; checks: Checks | undefined },
): End {
  const { did, commit, checks } = work;
  const problem = checks && shortfall(checks);
  const heldBack = run.find(pushedFact)?.heldBack ?? [];
  const headline = `${did} Pushed ${commit.slice(0, 7)}.${problem ? ` ${problem}` : ""}`;
  return {
    status: "succeeded",
    type: actionType(run, "COMPLETED"),
    payload: { ...run.find(outcomeFact)?.payload, prUrl: pr.url, commit },
    headline,
    comment: sections(
      `${problem ? "⚠️" : "✅"} ${headline}`,
      run.find(resultFact)?.summary,
      describeGates(checks),
      describeFailures(checks),
      heldBack.length > 0 && describeHeldBack(heldBack),
      `<sub>${spending(run.progress.current)}</sub>`,
    ),
  };
}

export async function unpushedOutcome(run: StepRun, failed: End, { otherwise }: Upkeep, checks: Checks | undefined) {
  // Only an agent's work is worth keeping. Git makes the same merge again.
  const patch = run.agent.hasBegun ? await run.checkout.patch() : "";
  const next = checks?.redOnBase.length ? "Mend the base first, or merge it in by hand." : otherwise;
  const comment = sections(
    failed.comment,
    `Nothing was pushed. ${next}`,
    checks?.conflicted.length === 0 && describeGates(checks),
    describeFailures(checks),
    patch && showPatch("The patch", patch),
    `<sub>${spending(run.progress.current)}</sub>`,
  );
  return { ...failed, headline: `${failed.headline} Nothing was pushed.`, comment };
}

export const reportUpkeep = defineStep({
  name: "reportUpkeep",
  describe: "Sums up what `syncFlow`, `resolveFlow` or `revertFlow` prepared, and whether it was pushed.",
  needs: { pr: prFact, upkeep: upkeepFact },
  gives: { outcome: outcomeFact },
  async run(run, { pr, upkeep }) {
    const [commit, checks, earlier] = [run.find(pushedFact)?.commit, run.find(checksFact), run.find(outcomeFact)];
    if (commit) return { outcome: pushedOutcome(run, pr, { did: upkeep.did, commit, checks }) };
    return { outcome: earlier && (await unpushedOutcome(run, earlier, upkeep, checks)) };
  },
});
