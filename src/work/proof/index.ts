import { posix } from "node:path";
import { z } from "zod";
import { isProse, preparationOf, touches } from "../../environment/affected.ts";
import { filesAt, isWithin } from "../../environment/files.ts";
import { commandLine } from "../../environment/script.ts";
import type { Gate } from "../../environment/types.ts";
import { quote } from "../../shell.ts";
import { type Proof, proofSchema, type Verdict } from "../../thread/wording/proof.ts";
import { holdsTests } from "../../workspace/test-changes.ts";
import type { GateResult, Revision } from "../../workspace/types.ts";
import { commandsOf } from "../baseline/commands.ts";
import { narrow } from "../baseline/narrow.ts";
import { observe } from "../baseline/observe.ts";
import { readReport } from "../baseline/reports/index.ts";
import type { Work } from "../work.ts";
import { findNewTests, type NewTest } from "./new-tests.ts";
import { namesOf, verdictOf, verdictOfCommand } from "./verdicts.ts";
import { withoutChange } from "./without.ts";

const LIMITS = { tests: 500, gates: 3, wholeSuiteMs: 5 * 60_000 };

/** The files that a runner takes tests from. */
const languages: [command: RegExp, file: RegExp][] = [
  [/\b(vitest|jest|mocha)\b| --test\b/, /\.[cm]?[jt]sx?$/],
  [/\b(py\.?test|unittest)\b/, /\.py$/],
  [/\bgo test\b/, /\.go$/],
  [/\bcargo\b/, /\.rs$/],
  [/\b(mvnw?|gradlew?)\b/, /\.(java|kt|scala|groovy)$/],
];

/** A change that has passed its gates. */
interface Checked extends Revision {
  base: string;
  results: GateResult[];
}

/** Runs the tests that a change adds or alters against the code before it. Empty if it has none, or nothing else. */
export async function proveTests(work: Work, checked: Checked): Promise<Proof[]> {
  const { base, tree } = checked;
  const store = await work.store();
  const changes = await store.changes(base, tree);
  if (!changes.some(({ path }) => holdsTests(path))) return [];
  const at = { scope: "", step: "gates", key: `proof ${base} ${tree}` };
  return work.attempt.journal.once(at, z.array(proofSchema), async () => {
    const [before, after] = await Promise.all([filesAt(store, base), filesAt(store, tree)]);
    const { tests, testPaths } = await findNewTests(changes, before, after);
    if (tests.length === 0) return [];
    const without = await withoutChange(store, { base, tree, changes, before, after, testPaths });
    if (without.undone.every(isProse)) return [];
    const isInNewCode = ({ path }: NewTest) => !before.has(path) && !testPaths.includes(path);
    return runEach(work, checked, { tree: without.tree, parents: [base] }, tests.slice(0, LIMITS.tests), isInNewCode);
  });
}

/** Tries the test gates in turn, the nearest first, until each test has been seen in one. */
async function runEach(
  work: Work,
  checked: Checked,
  without: Revision,
  tests: NewTest[],
  isInNewCode: (test: NewTest) => boolean,
): Promise<Proof[]> {
  const [{ gates }, store] = await Promise.all([work.project(), work.store()]);
  const verdicts = new Map<NewTest, Verdict>();
  const ofCommands: Proof[] = [];
  const inCommands = new Set<NewTest>();
  const nearestFirst = gates
    .filter(({ kind }) => kind === "test")
    .toSorted((a, b) => (b.dir?.length ?? 0) - (a.dir?.length ?? 0));
  let tried = 0;
  for (const gate of nearestFirst) {
    const result = checked.results.find(({ name }) => name.replace(/ \(narrowed\)$/, "") === gate.name);
    const commands = await commandsOf(await filesAt(store, checked.tree), gate);
    const open = tests.filter((test) => !verdicts.has(test) && mayRun(gate, commands, test.path));
    if (!result || open.length === 0 || tried++ >= LIMITS.gates) continue;

    const { passing, onBase } = await runBothSides(work, { gate, commands, result, checked, without, tests: open });
    for (const test of open) {
      if (!onBase) verdicts.set(test, "unknown");
      else if (passing && test.tests.length > 0) {
        const verdict = verdictOf(test, passing, onBase);
        // Tests that lie in a new source file are gone with it.
        if (verdict !== "not run") verdicts.set(test, isInNewCode(test) ? "cannot load" : verdict);
      }
    }
    const unnamed = open.filter((test) => !passing || test.tests.length === 0);
    if (!onBase || !result.passed || unnamed.length === 0 || unnamed.length < open.length) continue;
    const paths = [...new Set(unnamed.map(({ path }) => path))];
    ofCommands.push({ paths, command: commandLine(gate), verdict: verdictOfCommand(onBase) });
    for (const test of unnamed) inCommands.add(test);
  }
  const named = tests
    .filter((test) => verdicts.has(test) || !inCommands.has(test))
    .map((test): Proof => {
      const verdict = verdicts.get(test) ?? (test.tests.length > 0 ? "not run" : "unknown");
      return { paths: [test.path], name: test.name?.slice(0, 300), verdict };
    });
  return tried > 0 ? [...named, ...ofCommands] : [];
}

function mayRun(gate: Gate, commands: string[], path: string): boolean {
  const known = languages.filter(([runner]) => commands.some((command) => runner.test(command)));
  const speaks = known.length === 0 || known.some(([, file]) => file.test(path));
  return speaks && isWithin(path, gate.dir ?? "") && touches(gate, [path]);
}

interface Trial {
  gate: Gate;
  commands: string[];
  /** Of the plain gate, with the change. */
  result: GateResult;
  checked: Checked;
  without: Revision;
  tests: NewTest[];
}

/** `passing` is undefined if the runner names no tests, and `onBase` if the gate could not be run there. */
async function runBothSides(work: Work, trial: Trial) {
  const { gate, result, checked, without, tests } = trial;
  const narrowed = await onlyTheseFiles(work, trial);
  if (!narrowed && result.ms > LIMITS.wholeSuiteMs) return {};
  const [{ gates }, clones] = await Promise.all([work.project(), work.clones()]);
  const preparing = preparationOf(gate, gates);
  async function run(revision: Revision, name: string) {
    const listed: Gate = {
      ...(narrowed ?? gate),
      name,
      // One file that cannot be imported would keep pytest from running any.
      env: {
        ...gate.env,
        PYTEST_ADDOPTS: `${gate.env?.PYTEST_ADDOPTS ?? ""} --continue-on-collection-errors --maxfail=0`,
      },
      // The bug may be a loop that never ends.
      timeoutMinutes: Math.ceil((2 * result.ms) / 60_000) + 1,
    };
    return (await observe(clones, revision, [...preparing, listed], { lists: (each) => each === listed })).at(-1);
  }

  const plain = readReport(result.output);
  const canList = plain?.of === "tests" || narrowed !== undefined || /\b(mvnw?|gradlew?)\b/.test(gate.command);
  const isListed =
    plain?.isWhole && tests.every((each) => each.tests.every((test) => namesOf(test, plain.passed).length > 0));
  const [onBase, withChange] = await Promise.all([
    run(without, `${gate.name} (without the change)`),
    canList && !isListed ? run(checked, `${gate.name} (new tests)`) : { report: plain },
  ]);
  const passing = withChange?.report?.of === "tests" ? withChange.report.passed : [];
  return { passing: passing.length > 0 ? passing : undefined, onBase: onBase?.name === "setup" ? undefined : onBase };
}

async function onlyTheseFiles(work: Work, { gate, commands, checked, tests }: Trial): Promise<Gate | undefined> {
  const changed = [...new Set(tests.map(({ path }) => path))];
  const paths = [...(await (await work.store()).entries(checked.tree)).keys()];
  const narrowed = narrow(gate, commands, { base: checked.base, changed, paths });
  const files = changed.map((path) => quote(`./${posix.relative(gate.dir ?? "", path)}`)).join(" ");
  // Asked for what has changed, Vitest would also run each test that imports a changed file.
  return narrowed && { ...narrowed, command: narrowed.command.replace(`--changed ${checked.base}`, () => files) };
}
