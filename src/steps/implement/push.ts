import { z } from "zod";
import { stripHiddenText } from "../../github/safe-text.ts";
import { outcomeFact } from "../../runner/step.ts";
import { sections } from "../../thread/wording/markdown.ts";
import { describeGates, shortfall } from "../../thread/wording/pull-request.ts";
import { type Branch, branchFact, currentBranch } from "../../work/branch.ts";
import type { Shown } from "../../work/context/approval.ts";
import { commitMessage, deliverCheckout, hasNewWork } from "../../work/deliver.ts";
import type { Checks } from "../../work/gates.ts";
import type { Candidate } from "../../workspace/types.ts";
import { checksFact, issueFact, pushedFact, resultFact, type resultSchema } from "../facts.ts";
import { defineStep, failed, type StepContext } from "../step.ts";
import { type TargetPull, targetPullFact } from "../target-pull.ts";
import { checkAndRepair } from "./check-and-repair.ts";
import { houseStyleFact, inHouseStyle } from "./house-style.ts";

/** `mayPushRed`: whether work whose gates fail goes up all the same, as a draft. */
function pushStep(name: string, describe: string, mayPushRed: (pr: TargetPull | undefined) => boolean) {
  return defineStep({
    name,
    describe,
    label: "Push",
    traits: ["pushes"],
    with: z.object({ message: z.string().optional(), onlyIfGreen: z.boolean().default(false) }),
    needs: { branch: branchFact },
    uses: { checks: checksFact, result: resultFact, issue: issueFact, pr: targetPullFact, style: houseStyleFact },
    gives: { pushed: pushedFact, checks: checksFact, outcome: outcomeFact },
    // Work that failed in any other way than by its gates is only kept.
    afterFailure: ({ checks, pr }, { onlyIfGreen }) =>
      shortfall(checks) !== undefined && checks?.conflicted.length === 0 && !onlyIfGreen && mayPushRed(pr),
    async run(run, { branch, checks, result, issue, pr, style }, options) {
      const { subject } = issue ?? {};
      const fallback = subject
        ? `${subject.labels.includes("bug") ? "fix" : "chore"}: ${subject.title}`
        : `apply ${run.profile.name}`;
      const written = commitMessage(result?.commit_message?.trim() || options.message || fallback);
      const message = written.replace(/.*/, (subject) => inHouseStyle(subject, style?.titles));
      const facts = await pushChecked(run, branch, {
        checks,
        message,
        explanation: result && explanationOf(result, message),
        onlyIfGreen: options.onlyIfGreen || !mayPushRed(pr),
      });
      const reason = shortfall(facts.checks);
      if (reason) throw failed(run, reason, undefined, facts);
      return { ...facts, ...(!facts.pushed?.isNew && { skipped: true }) };
    },
  });
}

export const commitAndPush = pushStep(
  "commitAndPush",
  "Commits and pushes the work. If someone pushed meanwhile, it merges their commits and runs the gates again.",
  () => true,
);

/** Kody can mark its own pull request as not ready. It cannot do that to a person's, so red work stays off it. */
export const commitAndPushFix = pushStep(
  "commitAndPushFix",
  "As `commitAndPush`, with `onlyIfGreen` on a pull request that Kody did not open for the task.",
  (pr) => pr?.isOwn !== false,
);

/** All of the agent's words that a push publishes, and that later runs can read. */
function explanationOf({ title, summary, description, departures }: z.infer<typeof resultSchema>, message: string) {
  const [subject = "", ...body] = message.split("\n");
  const left = departures?.trim().replace(/^none\.?$/i, "");
  const text = sections(summary, description, left && `Departures from the plan: ${left}`, body.join("\n").trim());
  return summary.trim()
    ? { title: title?.replace(/\s+/g, " ").slice(0, 256) ?? subject, text: stripHiddenText(text) }
    : undefined;
}

interface Push {
  /** Those that were made before. They are made again if the files have changed since. */
  checks: Checks | undefined;
  message: string;
  explanation?: Shown["explanation"];
  onlyIfGreen: boolean;
}

/** Gives no `pushed` if conflicts or red gates keep the work back. */
export async function pushChecked(
  run: StepContext,
  given: Branch,
  { checks, message, explanation, onlyIfGreen }: Push,
) {
  const { checkout } = run.work;
  let accepted: Candidate | undefined;
  const commit = await deliverCheckout(run.work, run.durable, given, async (found) => {
    const branch = currentBranch(run.work, given);
    let candidate = found;
    const key = `${candidate.tree} ${candidate.parents}`;
    if (checks ? `${checks.tree} ${checks.parents ?? candidate.parents}` !== key : candidate.conflicted.length > 0) {
      ({ checks } = await checkAndRepair(run, branch, { key, rounds: 1 }));
      candidate = await checkout.candidate();
    }
    accepted = candidate.conflicted.length > 0 || (onlyIfGreen && shortfall(checks)) ? undefined : candidate;
    const isStillBase = !checkout.state?.remote && !hasNewWork(candidate) && candidate.parents[0] === branch.baseCommit;
    if (!accepted || isStillBase) return undefined;
    // A process that the agent left running may still be writing. What is pushed is what was checked.
    return {
      candidate: { ...candidate, tree: checks?.tree ?? candidate.tree },
      message,
      explanation,
      shown: describeGates(checks),
    };
  }).then((tip) => tip ?? null);
  if (!accepted) return { checks };
  const { heldBack, heldBackPatch } = accepted;
  return { checks, pushed: { commit, isNew: commit !== currentBranch(run.work, given).tip, heldBack, heldBackPatch } };
}
