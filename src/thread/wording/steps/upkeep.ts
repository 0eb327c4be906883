import { failure } from "../../../errors.ts";
import { inlineCode } from "../../../github/safe-text.ts";
import { listNames, shortSha } from "../markdown.ts";

const BY_AGENT = "`@kody fix <what to undo>` has the agent do it.";

export const upkeepWords = {
  longestIdle: (limit: number) => `These are the ${limit} that have been idle longest.`,
  guideResolve: "Say in a comment how the two sides should combine, then repeat `@kody resolve`.",
  letAgentResolve: "`@kody resolve` alone lets the agent combine both sides.",
  offLimits: (offLimits: string[]) =>
    [
      `The conflicts include ${listNames(offLimits)}, which the agent may not change.`,
      "Merge by hand, or take one side with `@kody resolve ours` or `@kody resolve theirs`.",
    ] as const,
  revertByAgent: BY_AGENT,
  revertConflicts: (commit: string, conflicted: string[]) =>
    `Undoing ${shortSha(commit)} conflicts with later changes to ${listNames(conflicted)}, so nothing was reverted.`,
  undoneAlready: (undone: string[]) => `The branch has nothing left of ${listNames(undone)}.`,
  reverted: (reverted: string[], already: string) => `Reverted ${listNames(reverted)}. ${already}`,
  tryAgain: "Repeat the command to try again.",
  tooManyReverts: (limit: number) =>
    failure("input", `Kody reverts ${limit} commits at most.`, "Name fewer at a time."),
  unknownCommit: (prefix: string, problem: string) =>
    failure("input", `\`${prefix}\` ${problem}.`, "Copy the SHA from the Commits tab."),
  repairMerge: "`@kody resolve` lets the agent repair the merge.",
  resolveNext: "`@kody resolve` settles that, and `@kody resolve ours` or `theirs` does so with no agent.",
  mergedFirst: (base: string) => `Kody first merged ${inlineCode(base)} into the branch.`,
  merged: (base: string, head: string) => `Merged ${inlineCode(base)} into ${inlineCode(head)}`,
  mendBase: "Mend the base first, or merge it in by hand.",
  notASha: (word: string) =>
    failure(
      "input",
      `${inlineCode(word.slice(0, 80))} is not a commit's SHA of 4 to 40 hex digits.`,
      `Write \`@kody revert <sha> <sha>\`. ${BY_AGENT}`,
    ),
  cannotRevert: (commit: string, isMerge: boolean) =>
    failure(
      "input",
      `${shortSha(commit)} is ${isMerge ? "a merge" : "the repository's first commit"}, which Kody does not revert.`,
      BY_AGENT,
    ),
  conflicts: (base: string, paths: string[]) =>
    `The branch conflicts with ${inlineCode(base)} in ${listNames(paths) || "a renamed folder"}.`,
};
