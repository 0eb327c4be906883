import type { Stack } from "../../github/merging/stacks.ts";
import { mergeStanding } from "../../github/merging/standing.ts";
import { withCurrentHead } from "../../github/pulls.ts";
import { describeCi } from "../../thread/wording/steps/ci.ts";
import { mergeWords } from "../../thread/wording/steps/merging.ts";
import type { StepContext } from "../step.ts";
import { awaitCi } from "./wait-for-ci.ts";

/** Waits for CI on each pull request that a merge of `sha` takes along. Gives the reason if one must not be merged. */
export async function objectionInStack(run: StepContext, { base, below }: Stack, sha: string) {
  const { github, work, args } = run;
  if (below.length === 0) return undefined;
  if (!args.stack) return mergeWords.takesAlong(below.map(({ number }) => number));
  const pulls = await Promise.all(below.map((pull) => withCurrentHead(github, pull)));
  await work.mirror.ensure(sha);
  for (const { number, head } of pulls) {
    // The person saw one commit, and so all that it holds, but nothing that was pushed below it since.
    await work.mirror.ensure(head.sha);
    if (!(await work.mirror.isAncestor(head.sha, sha))) return mergeWords.aheadOfStack(number);
    const standing = await mergeStanding(github, number, head.sha);
    if (standing?.status === "head-moved") return mergeWords.aheadOfStack(number);
    if (standing?.status === "blocked" && !standing.mayPass) return mergeWords.below(number, standing.reason);
  }
  for (const { number, head } of pulls) {
    const ci = await awaitCi(run, { key: "merge", sha: head.sha, baseBranch: base });
    if (ci.verdict === "failed" || ci.verdict === "timeout") return mergeWords.below(number, describeCi(ci, head.sha));
  }
  return undefined;
}
