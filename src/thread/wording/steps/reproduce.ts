import { failure } from "../../../errors.ts";
import { inlineCode } from "../../../github/safe-text.ts";

export const reproWords = {
  noTestCommand: () =>
    failure(
      "config",
      "Kody found no test command in this repository, so it could not see a test fail.",
      "Set `quality.testUnit` in kody.config.json, or use `@kody implement`, which needs no test.",
    ),
  noSuchTest: (testPath: string) => `There is no file ${inlineCode(testPath)} in what would be committed.`,
  setupFailed: "The project's set-up or build failed, so no test ran.",
  notReproduced: (problem: string) => `The bug was not reproduced. ${problem}`,
  nothingPushed: "Nothing was pushed. `@kody reproduce <more detail>` tries again, and `@kody implement` does without.",
  pushedInVain: (where: string, problem: string) =>
    `The test is pushed, but ${where} does not show the bug. ${problem}`,
  baseIsRed: "The base's tests fail too, in another way.",
  implementNext: "`@kody implement` fixes it from there.",
};
