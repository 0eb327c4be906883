import { z } from "zod";
import { KodyError } from "../../errors.ts";
import { Halt } from "../../runner/halt.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import { withBranch } from "../../thread/task-record.ts";
import { describeGates } from "../../thread/wording/pull-request.ts";
import { commitMessage, commitTree, integrate, pushCommit } from "../../work/deliver.ts";
import { shortfall } from "../../work/gates.ts";
import { failedOutcome } from "../agent/agent.ts";
import { branchFact, checksFact, issueFact, outcomeFact, pushedFact, resultFact } from "../facts.ts";
import { checkAndRepair, hasNewWork } from "./verify.ts";

/** How often Kody merges in what others push while it tries to push. */
const MOST_INTEGRATIONS = 3;

function messageFor(run: StepRun, given: string | undefined): string {
  const issue = run.find(issueFact)?.subject;
  const fallback = issue
    ? `${issue.labels.includes("bug") ? "fix" : "chore"}: ${issue.title}`
    : `apply ${run.profile.name}`;
  return commitMessage(run.find(resultFact)?.commit_message?.trim() || given || fallback);
}

export const commitAndPush = defineStep({
  name: "commitAndPush",
  describe:
    "Commits and pushes the work. If someone pushed meanwhile, it merges their commits and runs the gates again.",
  label: "Push",
  with: z.object({ message: z.string().optional(), onlyIfGreen: z.boolean().default(false) }),
  needs: { branch: branchFact },
  gives: { pushed: pushedFact, checks: checksFact, outcome: outcomeFact },
  async run(run, { branch }, options) {
    const { checkout } = run;
    let checks = run.find(checksFact);
    // Red gates are pushed, as a draft. Work that failed in any other way is only kept.
    if (run.find(outcomeFact)?.status === "failed" && !(checks && shortfall(checks))) return undefined;

    for (let integrations = 0; ; integrations++) {
      let candidate = await checkout.candidate();
      if (candidate.conflicted.length > 0 || (checks && checks.tree !== candidate.tree)) {
        const again =
          checks?.tree === candidate.tree
            ? { checks }
            : await checkAndRepair(run, branch, { key: candidate.tree, rounds: 1 });
        if (again instanceof Halt) return again;
        checks = again.checks;
        candidate = await checkout.candidate();
      }
      const reason = checks && shortfall(checks);
      const outcome = reason ? failedOutcome(run, reason) : undefined;
      if (candidate.conflicted.length > 0 || (reason && options.onlyIfGreen)) return { checks, outcome };

      // A process that the agent left running may still be writing. What is pushed is what was checked.
      const { parents, heldBack, heldBackPatch } = candidate;
      const [head = "", merged] = parents;
      const message =
        merged && merged === checkout.place?.remote
          ? `chore: merge new commits on ${branch.name}`
          : messageFor(run, options.message);
      const commit = hasNewWork(candidate)
        ? await commitTree(run, run.at, { tree: checks?.tree ?? candidate.tree, parents, message })
        : head;

      const remote = checkout.place?.remote ?? null;
      const isThere = commit === (remote ?? branch.baseCommit);
      const pushed = isThere ? undefined : await pushCommit(run, run.at, commit, describeGates(checks));
      if (pushed instanceof Halt) return pushed;
      if (!pushed?.moved) {
        const tip = isThere ? remote : commit;
        if (tip) await run.updateTask((task) => withBranch(task, branch.name));
        return { checks, outcome, pushed: { commit: tip, isNew: tip !== branch.tip, heldBack, heldBackPatch } };
      }
      if (integrations === MOST_INTEGRATIONS) {
        throw new KodyError(
          "branch-moved",
          `The branch \`${branch.name}\` moved each time that Kody was about to push.`,
        );
      }
      await integrate(run, commit, pushed.tip);
    }
  },
});
