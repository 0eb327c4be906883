import { z } from "zod";
import { stackOf } from "../../github/merging/stacks.ts";
import { mergeStanding } from "../../github/merging/standing.ts";
import { getPull, withCurrentHead } from "../../github/pulls.ts";
import type { Pull } from "../../github/schemas.ts";
import { outcomeFact, StepFailure } from "../../runner/step.ts";
import type { End } from "../../store/run-record.ts";
import { withNothingToDo } from "../../thread/tasks.ts";
import { ciWords, describeCi } from "../../thread/wording/steps/ci.ts";
import { mergeWords } from "../../thread/wording/steps/merging.ts";
import { expectOpenTask } from "../../work/branch.ts";
import { defineStep, type StepContext } from "../step.ts";
import { isLastingBranch, pullNumber, seenBy } from "../target-pull.ts";
import { hasQueued, type MergeEnd, mergeWhenReady } from "./merge-when-ready.ts";
import { objectionInStack } from "./stack.ts";
import { awaitCi } from "./wait-for-ci.ts";

export const mergePullRequest = defineStep({
  name: "mergePullRequest",
  describe: "Waits for CI and merges the commit that the command was given on, within the base branch's rules.",
  label: "Wait for CI and merge",
  traits: ["merges"],
  gives: { outcome: outcomeFact },
  async run(run) {
    const pull = await getPull(run.github, await pullNumber(run));
    return { outcome: await merge(run, await withCurrentHead(run.github, pull)) };
  },
});

const seenSchema = z.object({ sha: z.string(), base: z.string() });

async function merge(run: StepContext, pull: Pull): Promise<End> {
  const { github, args } = run;
  const { number } = pull;
  // Once CI has passed, a merge that is found done is this run's own, cut off before it could say so.
  const cleared = clearance(run, pull);
  if (pull.state !== "open" && !(cleared && pull.merged_at)) return skipped(run, pull);

  const { sha, base } = await run.durable.once("seen", seenSchema, () => ({
    sha: pull.head.sha,
    base: pull.base.ref,
  }));
  const vouchedFor = (await seenBy(run, number))?.head;
  const wanted = String(args.head ?? vouchedFor ?? "").toLowerCase();
  if (!sha.startsWith(wanted)) throw refused(pull, { status: "head-moved", head: sha });
  // GitHub gives a stack's pull requests its base as it merges them.
  if (pull.base.ref !== base && pull.base.ref !== cleared?.base)
    throw blocked(pull, ciWords.baseChanged(pull.base.ref));

  const { checked, along, base: target } = cleared && hasQueued(run, sha) ? cleared : await clear(run, pull, sha);
  // After a squash, the next pull request between two lasting branches would repeat this one's commits, and conflict.
  const keepsHistory = pull.head.repo?.id === github.repo.id && isLastingBranch(run, pull.head.ref);
  const result = await mergeWhenReady(run, { number, sha, prefer: [keepsHistory ? "merge" : "squash"], along });
  if (result.status !== "merged") throw refused(pull, result);
  const headline = `${ciWords.merged(number, target, result.commit)}${mergeWords.tookAlong(along)}`;
  const payload = { prUrl: pull.html_url, head: sha, commit: result.commit };
  return {
    status: "succeeded",
    type: "MERGE_COMPLETED",
    payload,
    headline,
    comment: `✅ ${headline} ${checked}`.trim(),
  };
}

/** What was found fit to merge: `checked` says how, and `along` are the pull requests below it in a stack for `base`. */
interface Clearance {
  checked: string;
  base: string;
  along: number[];
}

const stackedSchema = z.object({ base: z.string(), along: z.array(z.number()) });

function clearance({ durable }: StepContext, { base }: Pull): Clearance | undefined {
  const checked = durable.recall("cleared", z.string());
  const seen = durable.recall("seen", seenSchema);
  const alone = { base: seen?.base ?? base.ref, along: [] };
  return checked === undefined ? undefined : { checked, ...(durable.recall("stack", stackedSchema) ?? alone) };
}

/** Waits for CI on the pull request and on any below it in a stack. Throws if they must not be merged. */
async function clear(run: StepContext, pull: Pull, sha: string): Promise<Clearance> {
  const { github, durable } = run;
  const [early, stack] = await Promise.all([mergeStanding(github, pull.number, sha), stackOf(github, pull.number)]);
  // No wait would mend a draft or a conflict.
  if (early?.status === "head-moved" || (early?.status === "blocked" && !early.byRule)) throw refused(pull, early);
  const found = { base: stack?.base ?? pull.base.ref, along: stack?.below.map(({ number }) => number) ?? [] };

  let checked = "";
  if (early?.status !== "merged" && early?.status !== "queued") {
    const objection = stack && (await objectionInStack(run, stack, sha));
    if (objection) throw blocked(pull, objection);
    const ci = await awaitCi(run, { key: "merge", sha, baseBranch: found.base });
    if (ci.verdict === "failed") throw blocked(pull, `${describeCi(ci, sha)} ${ciWords.tryRepair}`);
    if (ci.verdict === "timeout") throw blocked(pull, describeCi(ci, sha));
    await expectOpenTask(run.work.attempt);
    checked = describeCi(ci, sha);
  }
  const kept = stack ? await durable.once("stack", stackedSchema, () => found) : found;
  return { ...kept, checked: await durable.once("cleared", z.string(), () => checked) };
}

function skipped({ request }: StepContext, { number, merged_at, html_url }: Pull): End {
  const reason = merged_at ? `#${number} is already merged.` : ciWords.closed(number);
  const payload = { prUrl: html_url, reason };
  const end = withNothingToDo(request, {
    status: "succeeded",
    type: "MERGE_SKIPPED",
    payload,
    headline: reason,
    comment: `ℹ️ ${reason}`,
  });
  if (!merged_at) throw new StepFailure(end);
  return end;
}

function refused(pull: Pull, result: Exclude<MergeEnd, { status: "merged" }>): StepFailure {
  if (result.status === "blocked") return blocked(pull, result.reason);
  return blocked(pull, ciWords.otherHead(result.head));
}

function blocked({ number, html_url }: Pull, reason: string): StepFailure {
  return new StepFailure({
    type: "MERGE_BLOCKED",
    payload: { prUrl: html_url, reason },
    ...ciWords.notMerged(number, reason),
  });
}
