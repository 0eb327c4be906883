import { z } from "zod";
import { type MergeResult, mergePull, mergeStanding } from "../../github/merge.ts";
import { getPull } from "../../github/pulls.ts";
import { inlineCode } from "../../github/safe-text.ts";
import type { Pull } from "../../github/schemas.ts";
import { Halt } from "../../runner/halt.ts";
import { headToMerge } from "../../runner/merge-head.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import { withNothingToDo } from "../../runner/unneeded.ts";
import type { End } from "../../store/run-record.ts";
import { snapshotOf } from "../../thread/snapshot.ts";
import { outcomeFact } from "../facts.ts";
import { shortSha } from "../names.ts";
import { isLastingBranch, pullNumber } from "../target-pull.ts";
import { awaitCi } from "./await-ci.ts";
import { describeCi } from "./wait-for-ci.ts";

export const mergeFlow = defineStep({
  name: "mergeFlow",
  describe: "Waits for CI and merges the commit that the command was given on, within the base branch's rules.",
  label: "Wait for CI and merge",
  gives: { outcome: outcomeFact },
  async run(run) {
    const end = await merge(run, await getPull(run.api, await pullNumber(run)));
    return end instanceof Halt ? end : { outcome: end };
  },
});

async function merge(run: StepRun, pull: Pull): Promise<End | Halt> {
  const { api, args } = run;
  const { number } = pull;
  // Once CI has passed, a merge that is found done is this run's own, cut off before it could say so.
  const cleared = run.journal.memo({ ...run.at, key: "cleared" });
  if (pull.state !== "open" && !(cleared && pull.merged_at)) return withNothingToDo(run.request, skipped(pull));

  const { sha, base } = await run.once("seen", z.object({ sha: z.string(), base: z.string() }), () => ({
    sha: pull.head.sha,
    base: pull.base.ref,
  }));
  const vouchedFor = headToMerge(await snapshotOf(run.services, run.id), run.journal.all("step", "pushed"), number);
  const wanted = String(args.head ?? vouchedFor ?? "").toLowerCase();
  if (!sha.startsWith(wanted)) return refused(pull, { status: "head-moved", head: sha });
  if (pull.base.ref !== base)
    return blocked(pull, `Its base was changed to ${inlineCode(pull.base.ref)} after the command was given.`);

  // No wait would mend a draft or a conflict.
  const early = await mergeStanding(api, number, sha);
  if (early?.status === "head-moved" || (early?.status === "blocked" && !early.byRule)) return refused(pull, early);

  let checked = z.string().optional().parse(cleared?.value);
  if (early?.status !== "merged") {
    const ci = await awaitCi(run, { key: "merge", sha, baseBranch: base });
    if (ci instanceof Halt) return ci;
    if (ci.verdict === "failed") return blocked(pull, `${describeCi(ci, sha)} \`@kody fix-ci\` tries a repair.`);
    if (ci.verdict === "timeout") return blocked(pull, describeCi(ci, sha));
    checked = await run.once("cleared", z.string(), () => describeCi(ci, sha));
  }

  // After a squash, the next pull request between two lasting branches would repeat this one's commits, and conflict.
  const keepsHistory = pull.head.repo?.id === api.repo.id && isLastingBranch(run, pull.head.ref);
  const result = await mergePull(api, { number, sha, prefer: [keepsHistory ? "merge" : "squash"] });
  if (result.status !== "merged") return refused(pull, result);
  const headline = `Merged #${number} into ${inlineCode(base)} as ${result.commit.slice(0, 7)}.`;
  const payload = { prUrl: pull.html_url, head: sha, commit: result.commit };
  return {
    status: "succeeded",
    type: "MERGE_COMPLETED",
    payload,
    headline,
    comment: `✅ ${headline} ${checked ?? ""}`,
  };
}

function skipped({ number, merged_at, html_url }: Pull): End {
  const reason = merged_at ? `#${number} is already merged.` : `#${number} is closed. Reopen it to have it merged.`;
  const status = merged_at ? "succeeded" : "failed";
  return {
    status,
    type: "MERGE_SKIPPED",
    payload: { prUrl: html_url, reason },
    headline: reason,
    comment: `ℹ️ ${reason}`,
  };
}

function refused(pull: Pull, result: Exclude<MergeResult, { status: "merged" }>): End {
  if (result.status === "blocked") return blocked(pull, result.reason);
  return blocked(pull, `Its head is now ${shortSha(result.head)}, and the command was for another commit.`);
}

function blocked({ number, html_url }: Pull, reason: string): End {
  return {
    status: "failed",
    type: "MERGE_BLOCKED",
    payload: { prUrl: html_url, reason },
    headline: `#${number} was not merged. ${reason}`,
    comment: `⚠️ **#${number} was not merged.** ${reason}\n\nWhen it is ready, comment \`@kody merge\` again.`,
  };
}
