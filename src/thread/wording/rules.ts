import { failure } from "../../errors.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { listNames } from "./markdown.ts";

export const ruleWords = {
  wouldBeRefused: (branch: string, objections: string[]) =>
    failure(
      "push-rejected",
      `This repository's rules would refuse Kody's push to ${inlineCode(branch)}, so no work was begun. ${objections.join(" ")}`,
      "Add the App to that ruleset's bypass list, or leave Kody's branches out of the ruleset. Then comment `@kody retry`.",
    ),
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
