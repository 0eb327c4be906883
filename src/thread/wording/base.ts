import { failure } from "../../errors.ts";
import { inlineCode } from "../../github/safe-text.ts";

export const baseWords = {
  portOf: (pull: number) => `Backport of #${pull}.`,
  noSuchBranch: (name: string) =>
    failure(
      "input",
      `This repository has no branch ${inlineCode(name)}.`,
      "Repeat the command with `--base` and a branch that exists. If `--base` is part of your text, put it in backticks.",
    ),
  notTaken: (command: string) =>
    failure(
      "input",
      `\`${command}\` takes no \`--base\`, which is for commands that start work on an issue.`,
      "To change a pull request's base, edit the pull request on GitHub.",
    ),
  pullIsOpen: (pull: number, its: string, asked: string) =>
    failure(
      "input",
      `#${pull} is open and goes into ${inlineCode(its)}, and a task has one pull request at a time.`,
      `Once it is merged, this command brings its change to ${inlineCode(asked)}. To work on both at once, open another issue.`,
    ),
  underWay: (command: string) =>
    failure(
      "input",
      `\`${command}\` is under way here on another base.`,
      "Wait for it or write `@kody cancel`, then repeat the command.",
    ),
};
