import { failure } from "../../../errors.ts";
import { count } from "../../../figures.ts";
import { inlineCode } from "../../../github/safe-text.ts";
import { listNames, shortSha } from "../markdown.ts";

export function describeCi(
  { verdict, names }: { verdict: "passed" | "failed" | "none" | "timeout"; names: string[] },
  sha: string,
): string {
  return {
    passed: `CI passed on ${shortSha(sha)}: ${listNames(names)}.`,
    failed: `CI failed on ${shortSha(sha)}: ${listNames(names)}.`,
    none: `No CI reported on ${shortSha(sha)}.`,
    timeout: `CI on ${shortSha(sha)} did not finish in time. Kody was still waiting for ${listNames(names)}.`,
  }[verdict];
}

export const ciWords = {
  waiting: (sha: string) => `CI on ${shortSha(sha)}`,
  notMerged: (pull: number, reason: string) => ({
    headline: `#${pull} was not merged. ${reason}`,
    comment: `⚠️ **#${pull} was not merged.** ${reason}\n\nWhen it is ready, comment \`@kody merge\` again.`,
  }),

  logUnread: (name: string, why: string) => `The log of ${inlineCode(name)} could not be read: ${why}`,
  headMovedOn: (head: string) => `The head has moved on to ${head}.`,
  nothingFailed: (head: string, more: string) => `No check has failed on ${head}.${more}`,
  stillFails: "CI still fails. Run the check again, or comment `@kody fix-ci <what to try>`.",
  nothingToRepair: (reason: string) => `There is nothing to repair. ${reason}`,
  runOfOlderHead: (head_sha: string, head: string) =>
    `That workflow run is of ${shortSha(head_sha)}, and the head is now ${shortSha(head)}.`,
  wrongRun: (problem: string) => failure("input", problem, "`@kody fix-ci` alone takes all that fails on the head."),
  baseChanged: (base: string) => `Its base was changed to ${inlineCode(base)} after the command was given.`,
  merged: (number: number, base: string, commit: string) =>
    `Merged #${number} into ${inlineCode(base)} as ${commit.slice(0, 7)}.`,
  closed: (number: number) => `#${number} is closed. Reopen it to have it merged.`,
  otherHead: (head: string) => `Its head is now ${shortSha(head)}, and the command was for another commit.`,
  noOpenPull: ["There is no open pull request to wait for.", "`@kody implement` opens one."] as const,
  waitAgain: "Repeat the command to wait again.",
  tryRepair: "`@kody fix-ci` tries a repair.",
  needsPerson: (repairs: number) => `After ${count(repairs, "repair")}, this needs a person.`,
};
