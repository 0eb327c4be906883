import { failure } from "../../errors.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { listNames } from "./markdown.ts";

/** A run keeps the config that it began with. */
const AFRESH = "Then comment `@kody retry --fresh`.";

export const ruleWords = {
  wouldBeRefused: (branch: string, objections: string[]) =>
    failure(
      "push-rejected",
      `This repository's rules would refuse Kody's push to ${inlineCode(branch)}, so no work was begun. ${objections.join(" ")}`,
      objections.some((text) => text.startsWith("Its name"))
        ? `Set \`git.branchPrefix\` in kody.config.json, or add the App to that ruleset's bypass list. ${AFRESH}`
        : "Add the App to that ruleset's bypass list, or leave Kody's branches out of the ruleset. Then comment `@kody retry`.",
    ),
  folderIsBranch: (branch: string, folder: string) =>
    failure(
      "config",
      `Git allows no branch ${inlineCode(branch)} beside the branch ${inlineCode(folder)}, so no work was begun.`,
      `Change \`git.branchPrefix\` in kody.config.json, or delete that branch. ${AFRESH}`,
    ),
  needsSignOff: () =>
    failure(
      "config",
      "This repository's rules ask for a `Signed-off-by` line in each commit, so no work was begun.",
      `If Kody may certify its commits that way, set \`git.signOff\` to true in kody.config.json. ${AFRESH}`,
    ),
  mustBeSigned: (reason: string) =>
    failure(
      "push-rejected",
      `This repository's rules ask for signed commits, and Kody cannot get GitHub to sign. ${reason}`,
      "On Enterprise Server, an administrator can turn on web commit signing. Or add the App to that ruleset's bypass list. Then comment `@kody retry`.",
    ),
  unsigned: (reason: string) => `Kody's commits are not signed. ${reason}`,
  notVerified: (reason: string) => `GitHub marks a commit that it makes for the App as ${inlineCode(reason)}.`,
  committerRuledOut: (email: string) => `GitHub signs as ${inlineCode(email)}, a committer that a rule here refuses.`,
  copyDiffers: "GitHub's copy of the commit differs from the one that was checked.",
  movedForWorkflows: (base: string) =>
    `GitHub refused a branch with the workflows that ${inlineCode(base)} had earlier, so Kody moved its work onto the latest commit.`,
  oldWorkflows: (base: string, conflicted: string[]) =>
    failure(
      "permission",
      `GitHub refused a branch with the workflows that ${inlineCode(base)} had earlier, and the work conflicts with its latest commit in ${listNames(conflicted)}.`,
      "`@kody retry --fresh` starts again from there. Or give the App the Workflows permission, and comment `@kody retry`.",
    ),
  catchingUp: (number: number) => `GitHub to find #${number} mergeable`,
};
