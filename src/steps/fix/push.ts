import type { Step } from "../../runner/step.ts";
import { commitAndPush } from "../implement/push.ts";
import { prFact } from "../target-pull.ts";

/** Kody can mark its own pull request as not ready. It cannot do that to a person's, so red work stays off it. */
export const commitAndPushFix: Step = {
  ...commitAndPush,
  name: "commitAndPushFix",
  describe: "As `commitAndPush`, with `onlyIfGreen` on a pull request that Kody did not open for the task.",
  run(run, needs, options) {
    const isTheirs = run.find(prFact)?.isOwn === false;
    return commitAndPush.run(run, needs, Object.assign({}, options, isTheirs && { onlyIfGreen: true }));
  },
};
