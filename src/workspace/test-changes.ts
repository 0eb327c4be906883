import { hasCode } from "../errors.ts";
import type { Change, GitReader } from "../git/types.ts";

/** What a change did to the tests that a file had. Adding tests does none of these. */
export interface TestChange {
  path: string;
  how: "lost" | "skipped" | "changed";
}

/** Past this many files, a changed test file is reported without being read. */
const MAX_FILES_READ = 200;
const MAX_LINE_LENGTH = 1000;

/** Files that a test runner finds by their names. */
const testName =
  /[._-](test|spec|cy)s?(-d)?\.\w+$|(^|\/)(tests?|test[_-][^/]+)\.\w+$|(Tests?|IT|Spec|TestCase)\.\w+$|\.(bats|feature)$/;
/** Files that tests are made of: those above, and their helpers, fixtures and snapshots. */
export const testSupport =
  /(^|\/)([Tt]ests?|specs?|e2e|__(tests|snapshots|mocks|fixtures)__|testdata|[^/]+\.Tests?)\/|(^|\/)conftest\.py$|\.(snap|golden)$/;
const hasInlineTests = /\.(rs|zig)$/;
const prose = /(^|\/)(README[^/]*|\.gitignore|\.gitkeep)$/;

const opensTest = new RegExp(
  `^(${[
    String.raw`(await )?(Deno\.|t\.)?([xf]?it|x?test|specify|scenario)(?!\.describe)(\.\w+)*\s*[("'\x60]`,
    String.raw`(async )?def test|func (\(.*\) )?(Test|test|Fuzz|Example)|(public )?(function|void) test`,
    String.raw`#\[(\w+::)?(test|rstest)\b|@(Parameterized)?[Tt]est\b|\[(Fact|Theory|Test|TestMethod)\b`,
    String.raw`TEST(_\w+)?\(|Scenario\b`,
  ].join("|")})`,
);
const decorator = /^(@|#\[|\[[A-Z])/;
const skips =
  /\.(skip|skipIf|runIf|todo|fixme|failing|fails)\b|\b(skip|xfail|skipif|skipIf|skipUnless|skipTest|importorskip|expectedFailure|markTestSkipped|Skipf?|SkipNow|GTEST_SKIP|x(it|test|describe|context))\b|@(Disabled|Ignore)|[#[]\[?[iI]gnore\b|go:build|collect_ignore|__test__\s*=\s*False|^(process|sys)\.exit\(0?\)/;
/** One of these skips every other test, so it counts in a new test too. */
const focuses = /^((it|test|describe|context|suite)(\.\w+)*\.only\b|f(it|describe)\s*[("'])/;
const mayWeaken = /^(return|continue|break|try|if|with|else|while)\b|mock|patch|stub|spyOn|^[\w.[\]"]+ *[-+*]?=(?!=)/i;
const comment = /^(\/\/(?!go:build)|#(?![[!]|if|else|endif)|\/\*|\*)/;
const imports = /^(import\b|from \S+ import\b|use |using [\w.]+;|require\b|(const|let|var) .*= require\(|\} from )/;

interface Suite {
  /** Each test's lines. */
  tests: string[][];
  /** For each test, the lines that open the groups around it. */
  groups: string[][];
  /** The lines around the tests, with no layout: groups, set-up, helpers and tables of cases. */
  rest: string[];
  /** How many lines skip tests, without those in a test itself. */
  skipsAround: number;
  skippedTests: number;
}

export const isTestFile = (path: string) => (testName.test(path) || testSupport.test(path)) && !prose.test(path);
export const holdsTests = (path: string) => isTestFile(path) || hasInlineTests.test(path);

/** Compares the tests of two trees. A test that was only moved, reformatted or commented on is the same test. */
export async function changedTests(git: GitReader, base: string, tree: string): Promise<TestChange[]> {
  const changes = (await git.changes(base, tree)).filter(({ path, from }) => holdsTests(from ?? path));
  if (changes.every(({ status }) => status === "added")) return [];

  const read = (treeish: string, path: string) =>
    git.readFile(treeish, path).then(
      (text = "") => parseSuite(text),
      (error) => (hasCode(error, "limit") ? undefined : Promise.reject(error)),
    );
  const files: { change: Change; before?: Suite; after?: Suite }[] = [];
  for (const change of changes) {
    const { path, from = path } = change;
    // Under a name that no runner looks for, a file's tests are gone.
    const isStillRun = holdsTests(path) && (testName.test(path) || !testName.test(from));
    const suites = files.length < MAX_FILES_READ && [read(base, from), isStillRun ? read(tree, path) : parseSuite("")];
    const [before, after] = await Promise.all(suites || []);
    files.push({ change, before, after });
  }

  const kept = tally(files.flatMap(({ after }) => after?.tests.map(textOf) ?? []));
  const keptLines = new Set(files.flatMap(({ after }) => after?.rest ?? []));
  return files.flatMap(({ change: { path: to, from: path = to, status }, before, after }): TestChange[] => {
    if (status === "added") return [];
    if (!before || !after) return isTestFile(path) ? [{ path, how: status === "deleted" ? "lost" : "changed" }] : [];
    const missing = before.tests.filter(
      (test) => !take(kept, textOf(test)) && !after.tests.some((other) => onlyAddsTo(test, other)),
    );
    const hasNewSkips = missing.length > 0 && after.skippedTests > before.skippedTests;
    if (hasNewSkips || (isTestFile(path) && after.skipsAround > before.skipsAround)) return [{ path, how: "skipped" }];
    if (missing.length > 0) return [{ path, how: after.tests.length < before.tests.length ? "lost" : "changed" }];
    // A formatter may have joined or split the lines.
    const rest = after.rest.join("");
    const isRestKept = !isTestFile(path) || before.rest.every((line) => keptLines.has(line) || rest.includes(line));
    return isRestKept ? [] : [{ path, how: status === "deleted" ? "lost" : "changed" }];
  });
}

export const textOf = (test: string[]) => test.map(normalize).join("");

/** Whether a test has only gained lines that take nothing from the old ones, such as assertions or rows of cases. */
function onlyAddsTo(old: string[], now: string[]): boolean {
  if (now.length <= old.length || now[0] !== old[0]) return false;
  let at = 0;
  for (const line of now) {
    // The row before a new one may gain a comma.
    if (line.replace(/,$/, "") === old[at]?.replace(/,$/, "")) at++;
    else if (isSkip(line) || mayWeaken.test(withoutText(line))) return false;
  }
  return at === old.length;
}

/** Finds tests by their first lines and their indentation, which works alike in most languages. */
export function parseSuite(text: string): Suite {
  const lines = codeLines(text);
  const suite: Suite = {
    tests: [],
    groups: [],
    rest: [],
    skipsAround: lines.filter(({ code }) => focuses.test(code)).length,
    skippedTests: 0,
  };
  const open: Line[] = [];
  for (let start = 0; start < lines.length; ) {
    const end = endOfStatement(lines, start);
    const { indent = 0, code = "" } = lines[start] ?? {};
    const block = lines.slice(start, end);
    while ((open.at(-1)?.indent ?? -1) >= indent) open.pop();
    const mayOpen = decorator.test(code) ? block : block.slice(0, 1);
    if (mayOpen.some((line) => line.indent === indent && opensTest.test(line.code))) {
      suite.tests.push(block.map((line) => line.code));
      suite.groups.push(open.map((line) => line.code));
      if (block.some((line) => isSkip(line.code))) suite.skippedTests++;
      start = end;
    } else if (imports.test(code)) {
      start = end;
    } else {
      open.push({ indent, code });
      suite.rest.push(normalize(code));
      if (isSkip(code)) suite.skipsAround++;
      start++;
    }
  }
  return suite;
}

type Line = { indent: number; code: string };

function codeLines(text: string): Line[] {
  let isInComment = false;
  return text.split("\n").flatMap((line) => {
    const code = line.trim();
    const isCommentedOut = isInComment || code.startsWith("/*");
    isInComment = isCommentedOut && !code.includes("*/");
    return code === "" || isCommentedOut || comment.test(code) ? [] : [{ indent: line.search(/\S/), code }];
  });
}

/** A statement takes in its decorators, the deeper lines after it, and those that close it. */
function endOfStatement(lines: Line[], start: number): number {
  const { indent = 0, code = "" } = lines[start] ?? {};
  let awaitsSubject = decorator.test(code) && !/[{}]$/.test(code);
  // The lines of a long string may stand at any depth.
  let isInText = opensText(code);
  let end = start + 1;
  for (let line = lines[end]; line; line = lines[++end]) {
    if (!isInText && line.indent <= indent) {
      const closes = /^([)\]}{]|end\b)/.test(line.code);
      if (line.indent < indent || !(closes || awaitsSubject)) break;
      if (!closes) awaitsSubject = decorator.test(line.code);
    }
    if (opensText(line.code)) isInText = !isInText;
  }
  return end;
}

function opensText(code: string): boolean {
  return (
    (code.match(/"""|'''|(?<!\\)`/g)?.length ?? 0) % 2 === 1 && !/(["']).*`.*\1/.test(code.slice(0, MAX_LINE_LENGTH))
  );
}

function isSkip(code: string): boolean {
  return skips.test(withoutText(code));
}

/** A word in a test's name, or in other text, does nothing. */
function withoutText(code: string): string {
  return code.slice(0, MAX_LINE_LENGTH).replace(/"[^"]*"|'[^']*'/g, '""');
}

/** Drops what formatters change: spaces, commas, semicolons and the kind of quotes. Text in quotes stays as it is. */
function normalize(code: string): string {
  return code.replace(/"([^"]*)"|'([^']*)'|\s(?:#|\/\/) .*|[\s,;]/g, (_, double, single) =>
    (double ?? single) === undefined ? "" : `"${double ?? single}"`,
  );
}

function tally(items: string[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const item of items) counts.set(item, (counts.get(item) ?? 0) + 1);
  return counts;
}

function take(counts: Map<string, number>, item: string): boolean {
  const count = counts.get(item) ?? 0;
  counts.set(item, count - 1);
  return count > 0;
}
