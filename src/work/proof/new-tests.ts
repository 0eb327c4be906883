import type { Files } from "../../environment/files.ts";
import type { Change } from "../../git/types.ts";
import { holdsTests, isTestFile, parseSuite, testSupport, textOf } from "../../workspace/test-changes.ts";

const MOST_FILES_READ = 200;
/** A title stands near the start of its test, unless a table of cases comes first. */
const HEAD_LENGTH = 20_000;

/** A test as its source has it. */
export interface Test {
  path: string;
  /** Absent if it is computed. */
  title?: string | undefined;
  /** Whether the title is a function's name, and not free text. */
  isFunction?: boolean;
  /** The suites, classes or modules around it. */
  groups: string[];
}

/** What a reviewer is told of: one test, or a whole file in which something else than a test has changed. */
export interface NewTest {
  path: string;
  name: string | undefined;
  /** Empty for a script that is a test as a whole. */
  tests: Test[];
}

const code = /\.([cm]?[jt]sx?|py|go|rs|java|kt|scala|groovy|rb|php|cs|fs|swift|exs|c|cc|cpp|sh|bats|lua|dart|zig)$/;
const surelyTest = /[._-](test|spec)\.\w+$|(^|\/)tests?\.\w+$/;
const data = /(^|\/)(_*fixtures?_*|testdata|__(snapshots|mocks)__)\//;
const notATest = /^((test|it)\.(before|after|use|extend|set)|func (TestMain|test[^(]*)\(\w|@pytest\.fixture)/;

const TEXT = String.raw`(["'\x60])((?:\\.|(?!\1)[^\\\n])*)\1( ?\+)?`;
const firstArgument = new RegExp(String.raw`^[\w. ]+?[( ]\s*${TEXT}`);
const afterTable = new RegExp(String.raw`[)\x60]\(\s*${TEXT}`);
const functionName = /^(?:\w+ )*(?:def|fn|fun|func(?: \([^)\n]*\))?|function|void) `?([^`(<\n]+)/m;

function titleOf(lines: string[]): Pick<Test, "title" | "isFunction"> {
  const head = lines.join("\n").slice(0, HEAD_LENGTH);
  if (!/^(await )?(\w+\.)?([xf]?it|x?test|specify|scenario|describe|context|suite)\b/.test(head))
    return { title: functionName.exec(head.replace(/^@\w+ /gm, ""))?.[1]?.trim(), isFunction: true };
  const takesTable = /^[\w.]*\.(each|for|skipIf|runIf)\b/.test(head);
  const [, , text, goesOn] = (takesTable ? afterTable : firstArgument).exec(head) ?? [];
  return { title: text && text.replace(/\\(.)/g, "$1") + (goesOn ? "%s" : "") };
}

const groupName = (line: string) => /\b(?:class|mod) (\w+)/.exec(line)?.[1] ?? titleOf([line]).title ?? [];

function readTests(path: string, text: string) {
  const { tests, groups, rest } = parseSuite(text);
  const found = tests.flatMap((lines, index) => {
    const test = { path, ...titleOf(lines), groups: (groups[index] ?? []).flatMap(groupName) };
    return notATest.test(lines[0] ?? "") ? [] : [{ test, text: textOf(lines) }];
  });
  return { found, rest: rest.join("") };
}

/** The tests that a change adds or alters, and the files that tests are made of. One that only moved is not new. */
export async function findNewTests(changes: Change[], before: Files, after: Files) {
  const candidates = changes.filter(({ path }) => holdsTests(path));
  const files = await Promise.all(
    candidates
      .filter(({ path }) => code.test(path) && !data.test(path))
      .slice(0, MOST_FILES_READ)
      .map(async ({ path, from = path }) => {
        const [old, now] = await Promise.all([before.read(from), after.read(path)]);
        return { path, old: readTests(path, old), now: readTests(path, now) };
      }),
  );
  const known = new Set(files.flatMap(({ old }) => old.found.map(({ text }) => text)));
  const tests = files.flatMap(({ path, old, now }): NewTest[] => {
    const fresh = now.found.filter(({ text }) => !known.has(text));
    if (fresh.length > 0)
      return fresh.map(({ test }) => ({ path, name: [...test.groups, test.title ?? "…"].join(" > "), tests: [test] }));
    const isSuite = isTestFile(path) && (now.found.length > 0 || surelyTest.test(path));
    const hasChanged = now.rest !== "" && now.rest !== old.rest;
    return isSuite && hasChanged ? [{ path, name: undefined, tests: now.found.map(({ test }) => test) }] : [];
  });
  // A source file may have a name such as `test-utils.ts`.
  const holding = new Set(
    files.filter(({ now, old }) => now.found.length + old.found.length > 0).map(({ path }) => path),
  );
  const testPaths = candidates
    .map(({ path }) => path)
    .filter((path) => isTestFile(path) && (testSupport.test(path) || surelyTest.test(path) || holding.has(path)));
  return { tests, testPaths };
}
