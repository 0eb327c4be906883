import { outcomeFact } from "../../runner/step.ts";
import { shortfall } from "../../thread/wording/pull-request.ts";
import { replyFact } from "../../work/agent/session.ts";
import { branchFact, currentBranch } from "../../work/branch.ts";
import { readReply } from "../agent/agent.ts";
import { checksFact, resultFact } from "../facts.ts";
import { defineStep, failed } from "../step.ts";

import { checkAndRepair } from "./check-and-repair.ts";

const REPAIR_ROUNDS = 3;

function verifyStep(name: string, describe: string, rounds: number) {
  return defineStep({
    name,
    describe,
    label: "Run the gates",
    traits: rounds > 0 ? ["repairsWork"] : [],
    needs: { branch: branchFact },
    uses: { checked: checksFact },
    gives: { checks: checksFact, reply: replyFact, result: resultFact, outcome: outcomeFact },
    async run(run, { branch, checked }) {
      if (checked) return undefined;
      const { checks, reply } = await checkAndRepair(run, currentBranch(run.work, branch), {
        key: "verify",
        rounds,
        remarks: rounds > 0,
      });
      // An agent that gives up on a repair has still done the work before it.
      const facts = { ...(reply && !reply.blocked && readReply(run, reply)), checks };
      const reason = shortfall(checks);
      if (reason) throw failed(run, reason, undefined, facts);
      return checks ? facts : { skipped: true };
    },
  });
}

export const verifySteps = [
  verifyStep(
    "verifyWithRetry",
    "Formats, runs the gates and `testRequirements` with up to three rounds of repair, and tries new tests on the base.",
    REPAIR_ROUNDS,
  ),
  verifyStep("verify", "As `verifyWithRetry`, with no repair.", 0),
];
