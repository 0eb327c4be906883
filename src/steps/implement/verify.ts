import { z } from "zod";
import { keyAt } from "../../runner/attempt.ts";
import { Halt } from "../../runner/halt.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import { checkCandidate, repairRequest, shortfall } from "../../work/gates.ts";
import type { Candidate } from "../../workspace/types.ts";
import { failedOutcome, readReply } from "../agent/agent.ts";
import { branchFact, type Checks, checksFact, checksSchema, outcomeFact, replyFact, resultFact } from "../facts.ts";

const REPAIR_ROUNDS = 3;

type Branch = z.infer<typeof branchFact.schema>;

export function hasNewWork({ changes, parents }: Candidate): boolean {
  return changes.length > 0 || parents.length > 1;
}

/** With nothing new, a branch is still checked if it has work that is not yet in a pull request that is ready. */
function needsChecks(candidate: Candidate, branch: Branch): boolean {
  const [head] = candidate.parents;
  if (hasNewWork(candidate) || head !== (branch.tip ?? branch.baseCommit)) return true;
  return head !== branch.baseCommit && (!branch.pull || branch.pull.draft);
}

const roundSchema = z.object({ checks: checksSchema.optional(), repair: z.string().optional() });

/** Checks the work, and gives the agent some rounds to repair it in its own conversation. The checks always come last. */
export async function checkAndRepair(run: StepRun, branch: Branch, { key, rounds }: { key: string; rounds: number }) {
  let reply: Record<string, unknown> | undefined;
  for (let round = 0; ; round++) {
    const { checks, repair } = await run.once(`${key} checks ${round}`, roundSchema, async () => {
      const candidate = await run.checkout.candidate();
      if (!needsChecks(candidate, branch)) return {};
      const checks = await checkCandidate(run, candidate, branch.baseCommit);
      return { checks, repair: shortfall(checks) && repairRequest(checks, candidate.heldBack) };
    });
    const allowed = checks && onlyBaseIsRed(checks) ? Math.min(rounds, 1) : rounds;
    if (!repair || round >= allowed || !run.agent.hasBegun || reply?.blocked) return { checks, reply };

    const at = { ...run.at, key: `${key} repair ${round}` };
    const answer =
      run.journal.memo(at)?.value ??
      (await run.agent.converse(run.at, { key: keyAt(run, run.at, at.key), text: repair }));
    if (answer instanceof Halt) return answer;
    reply = await run.once(at.key, replyFact.schema, () => replyFact.schema.parse(answer));
  }
}

/** More rounds would be spent on a fault that is not this change's. */
function onlyBaseIsRed({ gates, redOnBase, missingTests }: Checks): boolean {
  return (
    redOnBase.length > 0 &&
    missingTests.length === 0 &&
    gates.filter(({ passed }) => !passed).length === redOnBase.length
  );
}

function verifyStep(name: string, describe: string, rounds: number, label?: string) {
  return defineStep({
    name,
    describe,
    label,
    needs: { branch: branchFact },
    gives: { checks: checksFact, reply: replyFact, result: resultFact, outcome: outcomeFact },
    async run(run, { branch }) {
      if (run.find(outcomeFact)?.status === "failed" || run.find(checksFact)) return undefined;
      const done = await checkAndRepair(run, branch, { key: "verify", rounds });
      if (done instanceof Halt) return done;
      const { checks, reply } = done;
      // An agent that gives up on a repair has still done the work before it.
      const repaired = reply && !reply.blocked ? { reply, ...readReply(run, reply) } : undefined;
      const reason = checks && shortfall(checks);
      return { ...repaired, checks, ...(reason && { outcome: failedOutcome(run, reason) }) };
    },
  });
}

export const verifySteps = [
  verifyStep(
    "verifyWithRetry",
    "Runs the gates and `testRequirements`, with up to three rounds of repair.",
    REPAIR_ROUNDS,
    "Run the gates",
  ),
  verifyStep("verify", "Runs the gates and `testRequirements` once.", 0, "Run the gates"),
  verifyStep("checkCoverageWithRetry", "The same as `verifyWithRetry`, and nothing after it.", REPAIR_ROUNDS),
];
