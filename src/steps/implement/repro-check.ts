import { stripVTControlCharacters } from "node:util";
import { z } from "zod";
import { touches, withPreparation } from "../../environment/affected.ts";
import { isWithin } from "../../environment/files.ts";
import { scriptOf } from "../../environment/script.ts";
import type { Change } from "../../git/types.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { reproWords } from "../../thread/wording/steps/reproduce.ts";
import type { Work } from "../../work/work.ts";
import { quote } from "../../workspace/shell.ts";
import type { Gate, GateResult } from "../../workspace/types.ts";

/** Whether a tree reproduces a bug: the project's own tests fail on it, in the way that the agent said. */

const OUTPUT_SHOWN = 3000;
const testFile = /(^|\/)(tests?|__\w+__|specs?|testdata|fixtures|e2e)\/|(^|[/._-])(test|spec)s?[._-]|Tests?\.\w+$/;
/** What a test prints when it never got as far as the bug. */
const didNotLoad =
  /\b(SyntaxError|ImportError|ModuleNotFoundError|ERR_MODULE_NOT_FOUND|Cannot find module|could not compile|build failed)\b/;

export const verdictSchema = z.object({
  tree: z.string(),
  command: z.string(),
  /** Why this is no reproduction, as a sentence for the agent and for people. */
  problem: z.string().optional(),
  output: z.string().default(""),
  /** The base's tests fail too. */
  baseIsRed: z.boolean().default(false),
});

export type Verdict = z.infer<typeof verdictSchema>;

export async function testGate(work: Work, testPath?: string): Promise<Gate> {
  const tests = (await work.project()).gates.filter(({ kind }) => kind === "test");
  const nearest = tests.toSorted((a, b) => (b.dir?.length ?? 0) - (a.dir?.length ?? 0));
  const gate =
    (testPath && nearest.find((each) => isWithin(testPath, each.dir ?? "") && touches(each, [testPath]))) || tests[0];
  if (gate) return gate;
  throw reproWords.noTestCommand();
}

/** Only part of a long output is kept, so the lines that hold the expected texts are repeated at its end. */
function watching(gate: Gate, texts: string[]): Gate {
  const search = texts.map((text) => `grep -aF -m 2 -- ${quote(text)} "$log" | cut -c 1-2000`);
  const script = [`log=$(mktemp)`, `NO_COLOR=1 bash -c ${quote(scriptOf(gate))} >"$log" 2>&1`, "code=$?", 'cat "$log"'];
  const repeat = `if [ "$(wc -c <"$log")" -gt ${OUTPUT_SHOWN} ]; then echo; ${[...search, ":"].join("; ")}; fi`;
  const { name, job, timeoutMinutes } = gate;
  return { name, job, timeoutMinutes, command: [...script, repeat, "exit $code"].join("\n") };
}

interface Claim {
  tree: string;
  parent: string;
  /** Where the branch left the base. */
  baseCommit: string;
  /** What this run changed. */
  changes: Change[];
  testPath: string | undefined;
  /** Texts that the failure prints. */
  expected: string[];
}

export async function checkRepro(work: Work, claim: Claim): Promise<Verdict> {
  const { tree, parent, baseCommit, changes, testPath, expected } = claim;

  const gate = await testGate(work, testPath);
  const before = withPreparation((await work.project()).gates, (each) => each === gate).slice(0, -1);
  const command = inlineCode(gate.command);
  const verdict = (problem?: string, result?: GateResult, baseIsRed = false): Verdict => {
    const output = stripVTControlCharacters(result?.output ?? "")
      .trim()
      .slice(-OUTPUT_SHOWN);
    return { tree, command: gate.command, problem, output, baseIsRed };
  };
  const runOn = async (tree: string, parent: string) =>
    (await (await work.clones()).runGates({ tree, parents: [parent] }, [...before, watching(gate, expected)])).at(-1);
  const missingIn = (result: GateResult) =>
    expected.find((text) => !stripVTControlCharacters(result.output).includes(text));

  // Some languages keep tests in the source file, so the named file may grow.
  const rewritten = changes.find(
    ({ path, status, deletions }) => !testFile.test(path) && status !== "added" && (path !== testPath || deletions > 0),
  );
  if (rewritten) return verdict(`${inlineCode(rewritten.path)} is not a test, and a reproduction changes only tests.`);
  if (testPath && !(await (await work.store()).entries(tree)).has(testPath))
    return verdict(reproWords.noSuchTest(testPath));

  const result = await runOn(tree, parent);
  if (result?.name !== gate.name) return verdict(reproWords.setupFailed, result);
  if (result.passed) return verdict(`${command} passes, so it runs no test that shows the bug.`, result);
  if (result.timedOut) return verdict(`${command} ran out of time, which shows nothing.`, result);
  const missing = missingIn(result);
  if (missing) return verdict(`${command} fails, but its output lacks ${inlineCode(missing)}.`, result);
  if (didNotLoad.test(result.output) && expected.length === 0)
    return verdict(`${command} fails because some code cannot be loaded.`, result);

  const baseTree = await work.mirror.treeOf(baseCommit);
  const base = baseTree === tree ? result : await runOn(baseTree, baseCommit);
  if (!base || base.passed) return verdict(undefined, result);
  // With no change at all, the claim is that a test which exists shows the bug.
  const isToldApart = expected.length > 0 && (baseTree === tree || missingIn(base) !== undefined);
  const problem = `${command} fails without this change too, and no stated failure tells the two apart.`;
  return verdict(isToldApart ? undefined : problem, result, baseTree !== tree);
}
