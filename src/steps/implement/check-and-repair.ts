import { basename } from "node:path";
import { z } from "zod";
import { hasCode } from "../../errors.ts";
import { isBranchOfTask } from "../../thread/tasks.ts";
import { sections } from "../../thread/wording/markdown.ts";
import { shortfall } from "../../thread/wording/pull-request.ts";
import { replyFact } from "../../work/agent/session.ts";
import type { Branch } from "../../work/branch.ts";
import { hasNewWork } from "../../work/deliver.ts";
import { formatWork } from "../../work/format.ts";
import { type Checks, checkCandidate, checksSchema, repairRequest } from "../../work/gates.ts";
import { proveTests } from "../../work/proof/index.ts";
import { findScratch } from "../../work/scratch.ts";
import type { Candidate } from "../../workspace/types.ts";
import type { StepContext } from "../step.ts";
import { remarksOn, remarksSchema } from "./remarks.ts";

const SUBMIT_AGAIN = "The gates pass. Submit again in any case, with every field and a summary of the whole change.";

/** With nothing new, a branch is still checked if it has work that is not yet in a pull request that is ready. */
function needsChecks(candidate: Candidate, branch: Branch): boolean {
  const [head] = candidate.parents;
  if (hasNewWork(candidate) || head !== (branch.tip ?? branch.baseCommit)) return true;
  return head !== branch.baseCommit && (!branch.pull || branch.pull.draft);
}

const roundSchema = z.object({
  checks: checksSchema.optional(),
  repair: z.string().optional(),
  remarks: remarksSchema.optional(),
  /** A gate objects to the format of a file that had just been formatted. */
  formatterDisagrees: z.boolean().optional(),
});

async function checkOnce(run: StepContext, branch: Branch, formats: boolean): Promise<z.infer<typeof roundSchema>> {
  const { work, request } = run;
  const { candidate, formatted } = formats
    ? await formatWork(work)
    : { candidate: await work.checkout.candidate(), formatted: [] };
  if (!needsChecks(candidate, branch)) return {};
  const { tree, parents, changes, heldBack } = candidate;
  const [head = branch.baseCommit, merged] = parents;
  const checks = await checkCandidate(work, candidate, branch.baseCommit);
  const repair = shortfall(checks) && repairRequest(checks, heldBack);
  // Kody answers for all of its own pull request, and on a person's only for what it adds.
  const base = isBranchOfTask(branch.name, request.task) ? branch.baseCommit : !merged && head;
  if (!repair && base) checks.proofs = await proveTests(work, { base, tree, parents, results: checks.gates });
  if (merged) return { checks, repair };
  return {
    checks,
    repair,
    remarks: remarksOn(checks, candidate, await findScratch(await work.store(), head, changes)),
    formatterDisagrees: checks.gates.some(
      ({ passed, output }) =>
        !passed &&
        /format|prettier|fmt|Diff in/i.test(output) &&
        formatted.some((path) => output.includes(basename(path))),
    ),
  };
}

/** Checks the work, and gives the agent some rounds to repair it in its own conversation. The checks always come last. */
export async function checkAndRepair(
  run: StepContext,
  branch: Branch,
  { key, rounds, remarks: mayRemark = false }: { key: string; rounds: number; remarks?: boolean },
) {
  const { durable, agent } = run;
  const told = new Set<string>();
  let reply: Record<string, unknown> | undefined;
  let formats = agent.hasBegun;
  let sentBack: string | undefined;
  for (let round = 0, repairs = 0; ; round++) {
    const found = await durable.once(`${key} checks ${round}`, roundSchema, () => checkOnce(run, branch, formats));
    const { checks, repair, remarks = {} } = found;
    // The agent's next repair must not be undone.
    if (found.formatterDisagrees) formats = false;
    const news = Object.entries(remarks).filter(([kind]) => mayRemark && !told.has(kind));
    const isOwnFault = !(checks && onlyBaseIsRed(checks));
    // Every rung of a ladder gets its try, and the first and the last get two.
    const allowed = isOwnFault && rounds > 1 ? Math.max(rounds, agent.escalation.height + 1) : Math.min(rounds, 1);
    // An agent that has read the failures and changed nothing would answer the same words in the same way.
    const standsByIt = checks?.tree === sentBack && agent.escalation.height === 1;
    const isOver = repair ? standsByIt || repairs++ >= allowed : news.length === 0;
    if (isOver || !agent.hasBegun || reply?.blocked) return { checks, reply };

    sentBack = repair ? checks?.tree : undefined;
    for (const [kind] of news) told.add(kind);
    const name = `${key} repair ${round}`;
    const text = sections(...news.map(([, remark]) => remark), repair || SUBMIT_AGAIN);
    const ask = () => {
      if (repair && isOwnFault) agent.escalation.beforeRepair(durable.key(name), repairs - 1);
      return agent.converse(durable, { key: durable.key(name), text });
    };
    const answer = await durable.once(name, replyFact.schema.nullable(), repair ? ask : () => ask().catch(doWithout));
    if (answer && (repair || !answer.blocked)) reply = answer;
  }
}

/** Work that has passed is not lost to a remark, for which the agent had no turn, time or money left. */
function doWithout(error: unknown): null {
  if (hasCode(error, "limit") || hasCode(error, "agent")) return null;
  throw error;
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
