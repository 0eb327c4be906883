import { z } from "zod";
import { outcomeFact } from "../../runner/step.ts";
import { shortfall } from "../../thread/wording/pull-request.ts";
import { replyFact } from "../../work/agent/session.ts";
import { type Branch, branchFact, currentBranch } from "../../work/branch.ts";
import { hasNewWork } from "../../work/deliver.ts";
import { type Checks, checkCandidate, checksSchema, repairRequest } from "../../work/gates.ts";
import type { Candidate } from "../../workspace/types.ts";
import { readReply } from "../agent/agent.ts";
import { checksFact, resultFact } from "../facts.ts";
import { defineStep, failed, type StepContext } from "../step.ts";

const REPAIR_ROUNDS = 3;

/** With nothing new, a branch is still checked if it has work that is not yet in a pull request that is ready. */
function needsChecks(candidate: Candidate, branch: Branch): boolean {
  const [head] = candidate.parents;
  if (hasNewWork(candidate) || head !== (branch.tip ?? branch.baseCommit)) return true;
  return head !== branch.baseCommit && (!branch.pull || branch.pull.draft);
}

const roundSchema = z.object({ checks: checksSchema.optional(), repair: z.string().optional() });

/** Checks the work, and gives the agent some rounds to repair it in its own conversation. The checks always come last. */
export async function checkAndRepair(
  run: StepContext,
  branch: Branch,
  { key, rounds }: { key: string; rounds: number },
) {
  let reply: Record<string, unknown> | undefined;
  for (let round = 0; ; round++) {
    const { checks, repair } = await run.durable.once(`${key} checks ${round}`, roundSchema, async () => {
      const candidate = await run.work.checkout.candidate();
      if (!needsChecks(candidate, branch)) return {};
      const checks = await checkCandidate(run.work, candidate, branch.baseCommit);
      return { checks, repair: shortfall(checks) && repairRequest(checks, candidate.heldBack) };
    });
    const allowed = checks && onlyBaseIsRed(checks) ? Math.min(rounds, 1) : rounds;
    if (!repair || round >= allowed || !run.agent.hasBegun || reply?.blocked) return { checks, reply };

    const name = `${key} repair ${round}`;
    const ask = () => run.agent.converse(run.durable, { key: run.durable.key(name), text: repair });
    reply = await run.durable.once(name, replyFact.schema, ask);
  }
}

/** More rounds would be spent on a fault that is not this change's. */
function onlyBaseIsRed({ gates, redOnBase, compared = [], missingTests, stale }: Checks): boolean {
  return (
    redOnBase.length > 0 &&
    !compared.some(({ verdict }) => verdict === "new" || verdict === "missing") &&
    missingTests.length + stale.length === 0 &&
    gates.filter(({ passed }) => !passed).length === redOnBase.length
  );
}

function verifyStep(name: string, describe: string, rounds: number) {
  return defineStep({
    name,
    describe,
    label: "Run the gates",
    needs: { branch: branchFact },
    uses: { checked: checksFact },
    gives: { checks: checksFact, reply: replyFact, result: resultFact, outcome: outcomeFact },
    async run(run, { branch, checked }) {
      if (checked) return undefined;
      const { checks, reply } = await checkAndRepair(run, currentBranch(run.work, branch), { key: "verify", rounds });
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
    "Runs the gates and `testRequirements`, with up to three rounds of repair.",
    REPAIR_ROUNDS,
  ),
  verifyStep("verify", "Runs the gates and `testRequirements` once.", 0),
];
