import type { Step } from "../../step.ts";
import { commitAndPush } from "../commit.ts";
import { prFact } from "../load-pull.ts";

/** Kody can mark its own pull request as not ready. It cannot do that to a person's, so red work stays off it. */
export const commitAndPushFix: Step = {
  ...commitAndPush,
  name: "commitAndPushFix",
  describe: "As `commitAndPush`, with `onlyIfGreen` unless Kody opened the pull request.",
  needs: { ...commitAndPush.needs, pr: prFact },
  run: (run, needs, options) =>
    commitAndPush.run(run, needs, Object.assign({}, options, !run.find(prFact)?.isOwn && { onlyIfGreen: true })),
};
