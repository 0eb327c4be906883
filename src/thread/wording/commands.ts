import { failure } from "../../errors.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { shortSha } from "./markdown.ts";

export const commandWords = {
  usesDefaults: "Kody will use its defaults.",
  staleRepair: "The head has moved on, so there is nothing to repair.",
  repairsUsedUp: (limit: number) =>
    `⚠️ **CI still fails after ${limit} automatic repairs, so this needs a person.** Comment \`@kody fix-ci <what to try>\` to have Kody go on.`,
  didYouMean: (typed: string, suggestion: string) =>
    `There is no command ${inlineCode(typed)}. Did you mean \`@kody ${suggestion}\`? \`@kody help\` lists them all.`,
  nothingRunning: (last: string | undefined) =>
    `Nothing is running here.${last ? ` The last result was ${inlineCode(last)}.` : ""}`,
  nothingToCancel: "Nothing was running or queued here.",
  nothingToTakeOver: (branch: string | undefined) =>
    `Nothing is running here, so there is nothing to take over.${branch ? ` Kody's work is on ${inlineCode(branch)}.` : ""}`,
  answeredTooEarly: "That came before the request for approval was posted. Look at the request, then answer again.",
  nothingToApprove: "Nothing here waits for approval.",
  remembered: "Noted. It goes into every prompt in this repository; `@kody memory` lists all that does.",
  remembersNothing: "Kody remembers nothing for this repository. `@kody remember <fact>` adds a fact.",
  freshWithFrom: () => failure("input", "`--fresh` starts from the beginning, so it cannot go with `--from`."),
  nothingToRetry: (name: string | null) =>
    failure(
      "input",
      name ? `\`${name}\` succeeded, so there is nothing to retry.` : "Nothing has run here yet.",
      name ? "`@kody retry --fresh` runs it again." : "`@kody help` lists the commands.",
    ),
  notEnded: (command: string) =>
    failure(
      "input",
      `\`${command}\` has not ended, so there is nothing to retry.`,
      "`@kody status` says where it stands.",
    ),
  issuesOnly: () => failure("config", "It works on issues, not on pull requests."),
  newerHead: "The head has moved on, and another run takes the new one.",
  askedBeforeCancel: (command: string) =>
    failure(
      "input",
      `\`${command}\` was asked for before a \`cancel\`, so it was not started.`,
      "Repeat the command if you still want it.",
    ),
  accessLost: "Kody lost its access to this repository.",
  factTooLong: (length: number, limit: number) =>
    failure(
      "input",
      `That is ${length} characters long, and a fact may have ${limit}.`,
      "Shorten it, or put it in AGENTS.md, which Kody also reads.",
    ),
  memoryFull: (limit: number) =>
    failure(
      "input",
      `Kody already remembers ${limit} facts here, which is the most.`,
      "`@kody memory` lists them, and `@kody forget <number>` makes room.",
    ),
  editedSince: (number: number) =>
    failure(
      "input",
      `#${number} is by someone without write access, and was edited after this command.`,
      "Read it as it is now, then repeat the command.",
    ),
  noPullYet: (command: string) =>
    failure("input", `\`${command}\` works on a pull request, and this task has none.`, "`@kody implement` opens one."),
  branchesGone: (number: number) =>
    failure("input", `The branches of pull request #${number} are gone, or share no history.`),
  lastingBranch: (name: string) =>
    failure(
      "input",
      `The head of this pull request is ${inlineCode(name)}, which Kody never pushes to.`,
      "Open an issue for the change, so that it gets a branch and a pull request of its own.",
    ),
  needsIssue: () => failure("profile", "This step needs an issue, and a scheduled run has none."),
  noThread: (step: string) =>
    failure("profile", `The step \`${step}\` has a comment to post, but a scheduled run has no thread.`),
  unreadableState: (url: string, reason: string) =>
    failure(
      "state",
      `This task's [state comment](${url}) cannot be read: ${reason}`,
      "Kody has left it as it is. Undo the edit from its history, or delete it to start afresh, then repeat the command.",
    ),
  forLockedThread: (place: number) =>
    `🔒 **For #${place}, which is locked.** Any command or answer belongs there, not here.`,
  noSuchStep: (command: string, steps: string[]) =>
    failure("input", `\`${command}\` has no such step.`, `Its steps are ${steps.map(inlineCode).join(", ")}.`),
  closed: (type: "issue" | "pr") =>
    failure(
      "input",
      `This ${type === "pr" ? "pull request" : "issue"} is closed.`,
      "Reopen it, then repeat the command.",
    ),
  wrongTarget: (command: string, given: "issue" | "pr") =>
    given === "issue"
      ? failure(
          "input",
          `\`${command}\` works on a pull request, and this issue has none yet.`,
          "`@kody implement` opens one.",
        )
      : failure(
          "input",
          `\`${command}\` works on an issue, and this pull request was not opened for one by Kody.`,
          "`@kody help` lists what works here.",
        ),
  pushedSince: (commit: string | undefined) =>
    failure(
      "input",
      `${commit ? `${shortSha(commit)} was pushed` : "Something was pushed to the fork"} after this command, so nothing was merged.`,
      "Look at what is new, then repeat the command.",
    ),
  noSuchFact: (matches: number) =>
    failure(
      "input",
      `${matches === 0 ? "No fact matches" : `${matches} facts match`} that.`,
      "`@kody memory` lists them, and `@kody forget <number>` removes one.",
    ),
  pullIsOver: (pull: number, isMerged: boolean) =>
    isMerged
      ? failure("input", `Pull request #${pull} is merged.`, "For more work, comment on an open issue.")
      : failure("input", `Pull request #${pull} is closed.`, "Reopen it, then repeat the command."),
};
