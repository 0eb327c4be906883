import { failure } from "../../../errors.ts";
import { count } from "../../../figures.ts";
import { inlineCode } from "../../../github/safe-text.ts";
import type { End } from "../../../store/run-record.ts";
import { listNames, sections, shortSha } from "../markdown.ts";

const AGAIN = "`@kody watch` starts a new watch.";

const stillToDo = {
  conflict: "It conflicts with its base",
  review: "A review waits for an answer",
  ci: "CI still fails",
  behind: "It is behind its base again",
};

/** The watch's own line of cost takes the place of a round's. */
const withoutCost = (comment: string) => comment.replace(/\n*<sub>[^\n]*<\/sub>$/, "");

function stopped(pull: number, reason: string, more?: string) {
  return {
    headline: `${reason} ${AGAIN}`,
    comment: sections(`⚠️ **Kody has stopped watching #${pull}.** ${reason} ${AGAIN}`, more),
  };
}

export const watchWords = {
  /** Lines of the checklist. */
  rounds: { conflict: "Settle conflicts", review: "Act on a review", ci: "Repair CI", behind: "Merge the base" },

  // These complete "Waiting for …".
  waitsForCi: (names: string[]) => `${listNames(names)} to pass or be started again`,
  waitsForQueue: "the merge queue",
  waitsForGitHub: "GitHub to catch up with the branch",
  waitsForPerson: (reason: string) =>
    `a person (${reason.replace(/\.$/, "").replace(/^\w/, (it) => it.toLowerCase())})`,
  waitsForRun: (command: string) => `${inlineCode(command)} to end`,

  paused: (pull: number, sha: string) => ({
    what: `${shortSha(sha)} for the watch`,
    shows: `The watch is paused, since the fork of #${pull} has had a push that is not known to be a writer's. Kody spends nothing more on it until you have looked.`,
  }),
  ready: (pull: number, ci: string) => ({
    headline: `#${pull} can be merged. ${ci}`,
    comment: `✅ **#${pull} can be merged, so the watch has ended.** ${ci} \`@kody merge\` merges it.`,
  }),
  over: (pull: number, isMerged: boolean) => {
    const headline = `#${pull} is ${isMerged ? "merged" : "closed"}, so the watch has ended.`;
    return { headline, comment: `ℹ️ ${headline}` };
  },
  roundFailed: (pull: number, command: string, { comment, headline }: End) =>
    stopped(pull, `${inlineCode(command)} did not succeed, so this needs a person.`, withoutCost(comment ?? headline)),
  usedUp: (pull: number, reason: keyof typeof stillToDo, taken: number) =>
    stopped(pull, `${stillToDo[reason]} after ${count(taken, reason === "behind" ? "merge" : "round")}.`),
  mayNoLonger: (pull: number, by: string) =>
    stopped(pull, `${inlineCode(by)}, who asked for it, can no longer write here.`),
  rewritten: (reason: string) => ({ headline: reason, comment: `↪️ ${reason} The watch goes on from the new head.` }),
  replaced: "A new watch has taken its place.",
  ended: (by: string) => `${inlineCode(by)} ended the watch.`,
  nothingWatched: "Kody is not watching this.",
  badRounds: (most: number) => failure("input", `\`--rounds\` needs a number from 1 to ${most}.`),
};
