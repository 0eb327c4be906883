import { failure } from "../../errors.ts";
import { inlineCode } from "../../github/safe-text.ts";

export const ruleWords = {
  wouldBeRefused: (branch: string, objections: string[]) =>
    failure(
      "push-rejected",
      `This repository's rules would refuse Kody's push to ${inlineCode(branch)}, so no work was begun. ${objections.join(" ")}`,
      "Add the App to that ruleset's bypass list, or leave Kody's branches out of the ruleset. Then comment `@kody retry`.",
    ),
  catchingUp: (number: number) => `GitHub to find #${number} mergeable`,
};
