import { z } from "zod";
import { jsonObjectsIn } from "../../agent/json-in-text.ts";
import { fenced, inlineCode } from "../../github/safe-text.ts";
import { reproMarkers } from "../../profile/original/replies.ts";
import { defineFact, outcomeFact } from "../../runner/step.ts";
import { costLine, showPatch } from "../../thread/wording/endings.ts";
import { collapsed, sections } from "../../thread/wording/markdown.ts";
import { describeHeldBack } from "../../thread/wording/pull-request.ts";
import { reproWords } from "../../thread/wording/steps/reproduce.ts";
import { replyFact } from "../../work/agent/session.ts";
import { branchFact, currentBranch } from "../../work/branch.ts";
import { readReply } from "../agent/agent.ts";
import { pushedFact, resultFact } from "../facts.ts";
import { defineStep, failed, type StepContext } from "../step.ts";
import { checkRepro, testGate, type Verdict, verdictSchema } from "./repro-check.ts";

const REPAIR_ROUNDS = 2;
const EXPECTED_LIMIT = 300;

const optionalText = z.string().trim().min(1).optional().catch(undefined);
const signatureSchema = z.object({ errorType: optionalText, messageContains: optionalText });

/** What the agent says of its test. */
const claimFact = defineFact("reproClaim", z.object({ testPath: optionalText, signature: signatureSchema }), {
  reproTestPath: ({ testPath }) => testPath,
  reproFailureSignature: ({ signature }) =>
    expectedTexts(signature).length > 0 ? JSON.stringify(signature) : undefined,
});

const seenFact = defineFact("reproSeen", verdictSchema);

function expectedTexts({ errorType, messageContains }: z.infer<typeof signatureSchema>): string[] {
  return [errorType, messageContains].flatMap(
    (text) => text?.split("\n", 1).join().trim().slice(0, EXPECTED_LIMIT) ?? [],
  );
}

/** From the result's fields, else from `TEST_PATH:` and `FAILURE_SIGNATURE:` in what the agent last wrote. */
function readClaim({ agent }: StepContext, reply: Record<string, unknown>): z.infer<typeof claimFact.schema> {
  const marked = reproMarkers(`${reply.summary}\n${agent.lastWords}`);
  const path = optionalText.parse(reply.test_path ?? marked.path);
  const written = [...jsonObjectsIn(marked.signature)].at(-1);
  const signature = signatureSchema.catch({}).parse(reply.failure ? { messageContains: reply.failure } : written);
  return { testPath: path?.replace(/^\.\//, ""), signature };
}

const loadTestCommand = defineStep({
  name: "loadTestCommand",
  describe: "Gives the project's test gate as `testCommand`, and stops if there is none.",
  gives: { command: defineFact("testCommand", z.string()) },
  run: async (run) => ({ command: (await testGate(run.work)).command }),
});

const parseReproOutput = defineStep({
  name: "parseReproOutput",
  describe: "Reads which test the agent wrote and how it fails, as `reproTestPath` and `reproFailureSignature`.",
  uses: { reply: replyFact },
  gives: { claim: claimFact },
  afterFailure: true,
  run: async (run, { reply = {} }) => ({ claim: readClaim(run, reply) }),
});

const verifyReproFails = defineStep({
  name: "verifyReproFails",
  describe: "Requires the test gate to fail as the agent said, and not so on the base, with two rounds of repair.",
  label: "See the test fail",
  needs: { branch: branchFact, claim: claimFact },
  gives: { seen: seenFact, claim: claimFact, reply: replyFact, result: resultFact, outcome: outcomeFact },
  async run(run, { branch, claim: first }) {
    let claim = first;
    let latest = {};
    for (let round = 0; ; round++) {
      const seen = await run.durable.once(`check ${round}`, verdictSchema, async () => {
        const { tree, parents, changes } = await run.work.checkout.candidate();
        const { baseCommit } = currentBranch(run.work, branch);
        const stated = { testPath: claim.testPath, expected: expectedTexts(claim.signature) };
        return checkRepro(run.work, { tree, parent: parents[0] ?? baseCommit, baseCommit, changes, ...stated });
      });
      if (!seen.problem) return { ...latest, seen, claim };
      if (round === REPAIR_ROUNDS || !run.agent.hasBegun)
        throw failed(run, reproWords.notReproduced(seen.problem), showOutput(seen), latest);

      const text = sections(
        `Kody checked your work in a clean copy, and it is no reproduction yet. ${seen.problem}`,
        seen.output && `<output>\n${seen.output}\n</output>`,
        "Correct the test or `failure`, and submit again. If the bug cannot be shown, submit with `blocked`.",
      );
      const key = `repair ${round}`;
      const ask = () => run.agent.converse(run.durable, { key: run.durable.key(key), text });
      const reply = await run.durable.once(key, replyFact.schema, ask);
      latest = readReply(run, reply);
      claim = await run.durable.once(`claim ${round}`, claimFact.schema, () => readClaim(run, reply));
    }
  },
});

function showOutput({ output }: Verdict): string {
  return output && collapsed("The output", fenced(output));
}

const reportRepro = defineStep({
  name: "reportRepro",
  describe: "Sums up the pushed test and its failure as the run's result, and as `repro.report`.",
  needs: { branch: branchFact, claim: claimFact },
  gives: { outcome: outcomeFact, repro: defineFact("repro", z.object({ report: z.string() })) },
  uses: { outcome: outcomeFact, checked: seenFact, pushed: pushedFact, result: resultFact },
  afterFailure: true,
  async run(run, { branch, claim: { testPath, signature }, outcome, checked, pushed, result }) {
    const { work } = run;

    const cost = !run.durable.isChild && costLine(run.thread.progress.current);
    if (!outcome) return undefined;
    if (!checked || !pushed) {
      const patch = await work.checkout.patch();
      const next = reproWords.nothingPushed;
      const comment = sections(outcome.comment, next, patch && showPatch("The patch", patch), cost);
      return { outcome: { ...outcome, comment } };
    }

    // If someone pushed meanwhile, the branch holds more than what was checked.
    const expected = expectedTexts(signature);
    const { baseCommit } = currentBranch(run.work, branch);
    const commit = pushed.commit ?? baseCommit;
    const tree = await (await work.store()).treeOf(commit);
    const seen =
      tree === checked.tree
        ? checked
        : await checkRepro(run.work, { tree, parent: commit, baseCommit, changes: [], testPath, expected });
    const where = `${inlineCode(pushed.commit ? branch.name : branch.base)} at ${commit.slice(0, 7)}`;
    if (seen.problem) {
      const reason = reproWords.pushedInVain(where, seen.problem);
      throw failed(run, reason, sections(showOutput(seen), cost));
    }

    const how =
      expected.length > 0
        ? `fail with ${expected.map(inlineCode).join(" and ")}`
        : "fail. It passes on the base, and the agent named no message to look for";
    const test = `${pushed.isNew ? "Pushed a test" : "A test exists already"}${testPath ? ` in ${inlineCode(testPath)}` : ""}.`;
    const headline = `${test} On ${where}, Kody saw ${inlineCode(seen.command)} ${how}.`;
    const red = seen.baseIsRed && reproWords.baseIsRed;
    const report = sections(headline, red, result?.summary, showOutput(seen));
    const heldBack = pushed.heldBack.length > 0 && describeHeldBack(pushed.heldBack);
    const next = !run.durable.isChild && reproWords.implementNext;
    const payload = { ...outcome.payload, testPath, summary: `${headline} The fix must make it pass unchanged.` };
    const comment = sections(`🐛 **Reproduced.** ${report}`, heldBack, next, cost);
    return { repro: { report }, outcome: { ...outcome, payload, headline, comment } };
  },
});

export const reproduceSteps = [loadTestCommand, parseReproOutput, verifyReproFails, reportRepro];
