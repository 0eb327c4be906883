import { z } from "zod";
import { jsonObjectsIn } from "../../agent/json-in-text.ts";
import { spending } from "../../figures.ts";
import { fenced, inlineCode } from "../../github/safe-text.ts";
import { collapsed, sections } from "../../markdown.ts";
import { keyAt } from "../../runner/attempt.ts";
import { defineFact } from "../../runner/fact.ts";
import { Halt } from "../../runner/halt.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import { showPatch } from "../../thread/wording/endings.ts";
import { describeHeldBack } from "../../thread/wording/pull-request.ts";
import { failedOutcome, readReply } from "../agent/agent.ts";
import { branchFact, outcomeFact, pushedFact, replyFact, resultFact } from "../facts.ts";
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
function readClaim({ journal, at }: StepRun, reply: Record<string, unknown>): z.infer<typeof claimFact.schema> {
  const last = journal
    .all("agent")
    .findLast(({ scope, entry }) => scope === at.scope && entry.type === "replied")?.entry;
  const text = `${reply.summary}\n${last?.type === "replied" ? last.message.text : ""}`;
  const path = optionalText.parse(reply.test_path ?? /^TEST_PATH:[ `]*([^\n`]+)/m.exec(text)?.[1]);
  const written = [...jsonObjectsIn(text.split(/^FAILURE_SIGNATURE:/m)[1] ?? "")].at(-1);
  const signature = signatureSchema.catch({}).parse(reply.failure ? { messageContains: reply.failure } : written);
  return { testPath: path?.replace(/^\.\//, ""), signature };
}

const loadTestCommand = defineStep({
  name: "loadTestCommand",
  describe: "Gives the project's test gate as `testCommand`, and stops if there is none.",
  gives: { command: defineFact("testCommand", z.string()) },
  run: async (run) => ({ command: (await testGate(run)).command }),
});

const parseReproOutput = defineStep({
  name: "parseReproOutput",
  describe: "Reads which test the agent wrote and how it fails, as `reproTestPath` and `reproFailureSignature`.",
  gives: { claim: claimFact },
  run: async (run) => ({ claim: readClaim(run, run.find(replyFact) ?? {}) }),
});

const verifyReproFails = defineStep({
  name: "verifyReproFails",
  describe: "Requires the test gate to fail as the agent said, and not so on the base, with two rounds of repair.",
  label: "See the test fail",
  needs: { branch: branchFact, claim: claimFact },
  gives: { seen: seenFact, claim: claimFact, reply: replyFact, result: resultFact, outcome: outcomeFact },
  async run(run, { branch, claim: first }) {
    if (run.find(outcomeFact)?.status === "failed") return undefined;
    let claim = first;
    let latest = {};
    for (let round = 0; ; round++) {
      const seen = await run.once(`check ${round}`, verdictSchema, async () => {
        const { tree, parents, changes } = await run.checkout.candidate();
        const { baseCommit } = branch;
        const stated = { testPath: claim.testPath, expected: expectedTexts(claim.signature) };
        return checkRepro(run, { tree, parent: parents[0] ?? baseCommit, baseCommit, changes, ...stated });
      });
      if (!seen.problem) return { ...latest, seen, claim };
      if (round === REPAIR_ROUNDS || !run.agent.hasBegun) {
        const outcome = failedOutcome(run, `The bug was not reproduced. ${seen.problem}`, showOutput(seen));
        return { ...latest, outcome };
      }

      const text = sections(
        `Kody checked your work in a clean copy, and it is no reproduction yet. ${seen.problem}`,
        seen.output && `<output>\n${seen.output}\n</output>`,
        "Correct the test or `failure`, and submit again. If the bug cannot be shown, submit with `blocked`.",
      );
      const key = `repair ${round}`;
      const known = run.journal.memo({ ...run.at, key });
      const answer = known ? {} : await run.agent.converse(run.at, { key: keyAt(run, run.at, key), text });
      if (answer instanceof Halt) return answer;
      const reply = await run.once(key, replyFact.schema, () => answer);
      const read = readReply(run, reply);
      if (read.result.blocked) return { reply, ...read };
      latest = { reply, ...read };
      claim = await run.once(`claim ${round}`, claimFact.schema, () => readClaim(run, reply));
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
  async run(run, { branch, claim: { testPath, signature } }) {
    const { checkout } = run;
    const [outcome, checked, pushed] = [run.find(outcomeFact), run.find(seenFact), run.find(pushedFact)];
    const cost = run.at.scope === "" && `<sub>${spending(run.progress.current)}</sub>`;
    if (!outcome) return undefined;
    if (!checked || !pushed) {
      const patch = await checkout.patch();
      const next =
        "Nothing was pushed. `@kody reproduce <more detail>` tries again, and `@kody implement` does without.";
      const comment = sections(outcome.comment, next, patch && showPatch("The patch", patch), cost);
      return { outcome: { ...outcome, comment } };
    }

    // If someone pushed meanwhile, the branch holds more than what was checked.
    const expected = expectedTexts(signature);
    const { baseCommit } = branch;
    const commit = pushed.commit ?? baseCommit;
    const tree = await (await checkout.store()).treeOf(commit);
    const seen =
      tree === checked.tree
        ? checked
        : await checkRepro(run, { tree, parent: commit, baseCommit, changes: [], testPath, expected });
    const where = `${inlineCode(pushed.commit ? branch.name : branch.base)} at ${commit.slice(0, 7)}`;
    if (seen.problem) {
      const reason = `The test is pushed, but ${where} does not show the bug. ${seen.problem}`;
      return { outcome: failedOutcome(run, reason, sections(showOutput(seen), cost)) };
    }

    const how =
      expected.length > 0
        ? `fail with ${expected.map(inlineCode).join(" and ")}`
        : "fail. It passes on the base, and the agent named no message to look for";
    const test = `${pushed.isNew ? "Pushed a test" : "A test exists already"}${testPath ? ` in ${inlineCode(testPath)}` : ""}.`;
    const headline = `${test} On ${where}, Kody saw ${inlineCode(seen.command)} ${how}.`;
    const red = seen.baseIsRed && "The base's tests fail too, in another way.";
    const report = sections(headline, red, run.find(resultFact)?.summary, showOutput(seen));
    const heldBack = pushed.heldBack.length > 0 && describeHeldBack(pushed.heldBack);
    const next = run.at.scope === "" && "`@kody implement` fixes it from there.";
    const payload = { ...outcome.payload, testPath, summary: `${headline} The fix must make it pass unchanged.` };
    const comment = sections(`🐛 **Reproduced.** ${report}`, heldBack, next, cost);
    return { repro: { report }, outcome: { ...outcome, payload, headline, comment } };
  },
});

export const reproduceSteps = [loadTestCommand, parseReproOutput, verifyReproFails, reportRepro];
