import { posix } from "node:path";
import type { Verdict } from "../../thread/wording/proof.ts";
import type { Observation } from "../baseline/observe.ts";
import type { NewTest, Test } from "./new-tests.ts";

/** What runners fill in for each row of a table, and what a template literal computes. */
const placeholder = /%[sdifjoOp#$]|\$\{[^}]*\}|\$[\w.#]+/;
const namesFile = /^(\S+ +)?\S+\.(py|[cm]?[jt]sx?)(::| > )/;
const didNotLoad =
  /Failed Suites|Test suite failed to run|ERROR collecting|ImportError|\[(build|setup) failed\]|could not compile|COMPILATION ERROR|Compilation failed|error TS\d+|SyntaxError|Cannot find module|ERR_MODULE_NOT_FOUND/;

function hasInOrder(text: string, parts: string[]): boolean {
  let at = 0;
  return parts.every((part) => {
    const found = text.indexOf(part, at);
    at = found + part.length;
    return found >= 0;
  });
}

const hasWord = (name: string, word: string) => name.split(/[^\p{L}\d_]+/u).includes(word);
const hasTitle = (name: string, title: string) =>
  hasInOrder(` > ${name.replace(/\\([#\\])/g, "$1")} > `, ` > ${title} > `.split(placeholder));

/** Of the names in a runner's report, those of this test: one for each of its cases. */
export function namesOf({ path, title = "", isFunction, groups }: Test, reported: string[]): string[] {
  const { base: file, name: stem, dir } = posix.parse(path);
  const isInFile = (name: string) => name.includes(file);
  const isInGroup = (group: string) => (name: string) => (isFunction ? hasWord(name, group) : hasTitle(name, group));
  const isCalled = (name: string) => {
    if (isFunction) return hasWord(name.replace(/\[.*|^\S+\.py::|^.*? > /g, ""), title) || hasTitle(name, title);
    if (/[\p{L}\d]/u.test(title.split(placeholder).join(""))) return hasTitle(name, title);
    return (isInFile(name) || groups.length > 0) && groups.every((group) => isInGroup(group)(name));
  };
  // Titles repeat, and each runner tells them apart by something else. A hint that fits none is not this runner's.
  const hints = [
    (name: string) => name.includes(path),
    (name: string) => name.includes(`/${posix.basename(dir)} > `),
    (name: string) => hasWord(name, stem),
    ...groups.map(isInGroup),
    (name: string) => !isFunction && name.endsWith(title),
  ];
  return hints.reduce(
    (names, fits) => (names.some(fits) ? names.filter(fits) : names),
    reported.filter((name) => isCalled(name) && (isInFile(name) || !namesFile.test(name))),
  );
}

/** What became of a test on the base, given the tests that pass with the change. */
export function verdictOf({ tests }: NewTest, passing: string[], without: Observation): Verdict {
  const names = tests.flatMap((test) => namesOf(test, passing));
  if (names.length === 0) return "not run";
  const { failed = [], passed = [], tools = [] } = without.report ?? {};
  // Mocha names the suites of a test only when it fails, and Node fails a parent whose subtests have passed.
  const isSame = (name: string, failure: string) =>
    `${name} > `.startsWith(`${failure} > `) || (tools.includes("mocha") && failure.endsWith(` > ${name}`));
  if (failed.some((failure) => names.some((name) => isSame(name, failure)))) return "fails";
  if (names.every((name) => passed.includes(name))) return "passes";
  const fileFailed = tests.some(({ path }) => failed.some((name) => name.endsWith(posix.basename(path))));
  return fileFailed || hasNotLoaded(without) ? "cannot load" : "unknown";
}

/** For a runner that names no tests, all that can be told is how its whole command ends. */
export function verdictOfCommand(without: Observation): Verdict {
  if (without.passed) return "passes";
  return without.timedOut ? "unknown" : hasNotLoaded(without) ? "cannot load" : "fails";
}

function hasNotLoaded({ passed, timedOut, output }: Observation): boolean {
  return !passed && !timedOut && didNotLoad.test(output);
}
