import { z } from "zod";
import { toFailure } from "../../errors.ts";
import { openPullsClosing } from "../../github/closing-pulls.ts";
import { proofWords } from "../../thread/wording/proof.ts";
import { defineStep, type StepContext } from "../step.ts";

export const askIfTaken = defineStep({
  name: "askIfTaken",
  describe: "Waits for approval if someone else's open pull request already closes the issue. It asks once for each.",
  async run(run) {
    const { durable, thread, request } = run;
    if (request.task === 0 || durable.isChild) return { skipped: true };
    const pulls = await durable.once("pulls", z.array(z.string()), () => unmentionedPulls(run));
    if (pulls.length === 0) return { skipped: true };
    // From here on, giving the command again is as good as an approval.
    await thread.updateTask((task) => ({ ...task, otherPulls: [...new Set([...(task.otherPulls ?? []), ...pulls])] }));
    await durable.waitForApproval({ key: "another pull request", ...proofWords.alreadyClosedBy(pulls) });
    return undefined;
  },
});

async function unmentionedPulls({ thread, github, request, services }: StepContext): Promise<string[]> {
  const { pr, otherPulls = [] } = await thread.task();
  if (pr) return [];
  const pulls = await openPullsClosing(github, request.task).catch((err) => {
    if (toFailure(err).retryable) throw err;
    services.log.info({ err }, "GitHub did not say which pull requests close an issue");
    return [];
  });
  return pulls.filter((url) => !otherPulls.includes(url));
}
