import { preparationOf, touches } from "../../environment/affected.ts";
import { filesAt } from "../../environment/files.ts";
import { type CrossVerdict, crossVerdictSchema } from "../../thread/wording/attempts.ts";
import { commandsOf } from "../../work/baseline/commands.ts";
import { narrow } from "../../work/baseline/narrow.ts";
import { type Observation, observe } from "../../work/baseline/observe.ts";
import { readReport } from "../../work/baseline/reports/index.ts";
import type { Checks } from "../../work/gates.ts";
import { findNewTests } from "../../work/proof/new-tests.ts";
import { verdictOfCommand } from "../../work/proof/verdicts.ts";
import type { Work } from "../../work/work.ts";

const worstFirst = ["fails", "cannot load", "unknown", "passes"] as const;

/** The files that an attempt's new tests are made of. Empty if it has no new test. */
export async function newTestFiles(work: Work, base: string, { tree }: Checks): Promise<string[]> {
  const store = await work.store();
  const [changes, before, after] = await Promise.all([
    store.changes(base, tree),
    filesAt(store, base),
    filesAt(store, tree),
  ]);
  const { tests, testPaths } = await findNewTests(changes, before, after);
  return tests.length > 0 ? testPaths : [];
}

/** Runs the test gates on one attempt's code with these test files of another, the `author`. */
export async function crossTest(
  work: Work,
  { base, code, author, files }: { base: string; code: Checks; author: Checks; files: string[] },
): Promise<CrossVerdict> {
  const [store, { gates }, clones] = await Promise.all([work.store(), work.project(), work.clones()]);
  const tree = await store.restoreFiles(code.tree, author.tree, files);
  const crossedFiles = await filesAt(store, tree);
  const kind = gates.some((gate) => gate.kind === "test") ? "test" : "check";
  const verdicts: CrossVerdict[] = [];
  for (const gate of gates.filter((each) => each.kind === kind && touches(each, files))) {
    const own = author.gates.find(({ name }) => name.replace(/ \(narrowed\)$/, "") === gate.name);
    if (!own) continue;
    const narrowed = narrow(gate, await commandsOf(crossedFiles, gate), {
      base,
      changed: files,
      paths: [...crossedFiles.paths],
    });
    const crossed = { ...(narrowed ?? gate), name: `${gate.name} (another attempt's tests)` };
    const preparing = preparationOf(gate, gates);
    const result = (await observe(clones, { tree, parents: code.parents ?? [base] }, [...preparing, crossed])).at(-1);
    verdicts.push(result?.name === crossed.name ? judge(result, own) : "cannot load");
  }
  return worstFirst.find((verdict) => verdicts.includes(verdict)) ?? "unknown";
}

/** What fails for the tests' own author says nothing about another attempt. */
function judge(crossed: Observation, own: Observation): CrossVerdict {
  const ofCommand = crossVerdictSchema.parse(verdictOfCommand(crossed));
  if (crossed.passed || own.passed) return ofCommand;
  const known = readReport(own.output);
  if (!crossed.report || !known?.isWhole) return "unknown";
  if (crossed.report.failed.some((name) => !known.failed.includes(name))) return ofCommand;
  return crossed.report.isWhole ? "passes" : "unknown";
}
