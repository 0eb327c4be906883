import { z } from "zod";
import { type MergeResult, mergeStanding } from "../../github/merge-standing.ts";
import { getPull, withCurrentHead } from "../../github/pulls.ts";
import type { Pull } from "../../github/schemas.ts";
import { outcomeFact, StepFailure } from "../../runner/step.ts";
import type { End } from "../../store/run-record.ts";
import { withNothingToDo } from "../../thread/tasks.ts";
import { ciWords, describeCi } from "../../thread/wording/ci.ts";
import { expectOpenTask } from "../../work/branch.ts";
import { defineStep, type StepContext } from "../step.ts";
import { isLastingBranch, pullNumber, seenBy } from "../target-pull.ts";
import { mergeWhenReady } from "./merge-when-ready.ts";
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

async function merge(run: StepContext, pull: Pull): Promise<End> {
  const { github, args } = run;
  const { number } = pull;
  // Once CI has passed, a merge that is found done is this run's own, cut off before it could say so.
  const cleared = run.durable.recall("cleared", z.string());
  if (pull.state !== "open" && !(cleared && pull.merged_at)) return skipped(run, pull);

  const { sha, base } = await run.durable.once("seen", z.object({ sha: z.string(), base: z.string() }), () => ({
    sha: pull.head.sha,
    base: pull.base.ref,
  }));
  const vouchedFor = (await seenBy(run, number))?.head;
  const wanted = String(args.head ?? vouchedFor ?? "").toLowerCase();
  if (!sha.startsWith(wanted)) throw refused(pull, { status: "head-moved", head: sha });
  if (pull.base.ref !== base) throw blocked(pull, ciWords.baseChanged(pull.base.ref));

  // No wait would mend a draft or a conflict.
  const early = await mergeStanding(github, number, sha);
  if (early?.status === "head-moved" || (early?.status === "blocked" && !early.byRule)) throw refused(pull, early);

  let checked = cleared;
  if (early?.status !== "merged") {
    const ci = await awaitCi(run, { key: "merge", sha, baseBranch: base });
    if (ci.verdict === "failed") throw blocked(pull, `${describeCi(ci, sha)} ${ciWords.tryRepair}`);
    if (ci.verdict === "timeout") throw blocked(pull, describeCi(ci, sha));
    checked = await run.durable.once("cleared", z.string(), () => describeCi(ci, sha));
  }

  if (early?.status !== "merged") await expectOpenTask(run.work.attempt);
  // After a squash, the next pull request between two lasting branches would repeat this one's commits, and conflict.
  const keepsHistory = pull.head.repo?.id === github.repo.id && isLastingBranch(run, pull.head.ref);
  const result = await mergeWhenReady(run, { number, sha, prefer: [keepsHistory ? "merge" : "squash"] });
  if (result.status !== "merged") throw refused(pull, result);
  const headline = ciWords.merged(number, base, result.commit);
  const payload = { prUrl: pull.html_url, head: sha, commit: result.commit };
  return {
    status: "succeeded",
    type: "MERGE_COMPLETED",
    payload,
    headline,
    comment: `✅ ${headline} ${checked ?? ""}`,
  };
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

function refused(pull: Pull, result: Exclude<MergeResult, { status: "merged" }>): StepFailure {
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
