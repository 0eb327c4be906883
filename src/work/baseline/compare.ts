import type { Comparison } from "../../thread/wording/baseline.ts";
import { UNFORMATTED } from "./reports/findings.ts";
import type { Report } from "./reports/report.ts";

const NAMES_KEPT = 50;

/** What is in `these` more often than in `those`. */
export function beyond(these: string[], those: string[]): string[] {
  const left = new Map<string, number>();
  for (const name of those) left.set(name, (left.get(name) ?? 0) + 1);
  return these.filter((name) => {
    const count = left.get(name) ?? 0;
    left.set(name, count - 1);
    return count <= 0;
  });
}

export const namesAll = ({ passed, passedCount }: Report) => passed.length >= passedCount;

interface Sides {
  gate: string;
  change: Report | undefined;
  base: Report | undefined;
  /** Tests that flake on both sides. */
  flaky?: string[];
  changedPaths: string[];
  /** Test files from which the diff removes a test, or in which it skips one. */
  weakenedFiles: string[];
  /** The words of the task, or true if it is to mend whatever fails. */
  task: string | true;
}

/** Judges a gate that fails on a change by what it does on the base. */
export function compare(sides: Sides): Comparison {
  const { gate, change, base, flaky = [], changedPaths, task } = sides;
  const verdict = (kind: Comparison["verdict"], names: string[] = [], count = names.length): Comparison => ({
    gate,
    of: change?.of ?? "tests",
    verdict: kind,
    names: names.slice(0, NAMES_KEPT).map((name) => name.slice(0, 300)),
    count,
    ...(kind === "old" && flaky.length > 0 && { flaky: flaky.slice(0, NAMES_KEPT) }),
  });
  if (!change || !base || change.of !== base.of || change.failed.length === 0) return verdict("incomparable");

  const changed = new Set(changedPaths.flatMap((path) => suffixes(path).map((end) => `${end}: ${UNFORMATTED}`)));
  const added = beyond(change.failed, [...base.failed, ...flaky]);
  if (added.length > 0 && base.isWhole) return verdict("new", added);
  const hasOtherTrouble = beyond(change.otherTrouble ?? [], base.otherTrouble ?? []).length > 0;
  if (!change.isWhole || !base.isWhole || hasOtherTrouble || change.failed.some((name) => changed.has(name)))
    return verdict("incomparable");

  if (change.of === "tests") {
    if (namesAll(change) && namesAll(base)) {
      const missing = beyond([...base.passed, ...base.failed], [...change.passed, ...change.failed]);
      if (missing.length > 0) return verdict("missing", missing);
    } else {
      // Counts alone would miss a test that made way for a new one, which the diff shows.
      const fewer = base.passedCount + base.failed.length - change.passedCount - change.failed.length;
      if (fewer > 0 || sides.weakenedFiles.length > 0)
        return verdict("missing", sides.weakenedFiles, Math.max(1, fewer));
    }
    if (change.failed.length >= change.passedCount) return verdict("most", change.failed);
  }
  const wanted = task === true ? change.failed : askedFor(change, task);
  return wanted.length > 0 ? verdict("task", wanted) : verdict("old", change.failed);
}

/** A gate that runs in a folder names files from there. */
const suffixes = (path: string) => path.split("/").map((_, index, parts) => parts.slice(index).join("/"));

const RED = "fail(s|ing|ures?|ed)?|red|broken|flaky|errors?|warnings?";
const asksToMend = (checks: string) =>
  new RegExp(
    String.raw`\b((${RED}) (unit |integration )?(${checks})|(${checks})( suite)?( is| are| keeps?| still| now)* (${RED})|(fix|repair|mend) (the |all |our )*(${checks})|(make|get) (the |all |our )*(${checks}) (to )?(pass|green))\b`,
    "i",
  );
const aboutChecks = {
  tests: asksToMend("tests?|specs?|suite|CI"),
  findings: asksToMend(
    "lint(er|ing)?|type ?check(er|s)?|formatting|CI|eslint|tsc|ruff|flake8|mypy|pyright|clippy|prettier",
  ),
};

const fillers = new Set("test tests should the and with for when that".split(" "));
const wordsOf = (text: string) =>
  (
    text
      .replace(/([a-z])([A-Z])/g, "$1 $2")
      .toLowerCase()
      .match(/[\p{L}\d]{3,}/gu) ?? []
  )
    .filter((word) => !fillers.has(word))
    .map((word) => word.replace(/(?<=...)(ing|ed|e?s|e)$/, ""));

/** The failures that the task names: by their file, by their title, or by all of its words. */
function askedFor({ of, failed }: Report, task: string): string[] {
  if (aboutChecks[of].test(task)) return failed;
  const words = new Set(wordsOf(task));
  return failed.filter((name) => {
    if (of === "findings") {
      const rule = /\b(TS\d{4,5}|[A-Z]{1,4}\d{3,4})\b/.exec(name)?.[0];
      return task.includes(rule ?? name.slice(name.indexOf(": ") + 2));
    }
    const parts = name.replace(/\[.*\]$/, "").split(/ > |::|\.(?=test)(?!test\.\w+ )/);
    const file = /[^/\s]+\.(py|[cm]?[jt]sx?)\b/.exec(name)?.[0];
    const title = wordsOf(parts.at(-1) ?? "");
    return (file && task.includes(file)) || (title.length > 0 && title.every((word) => words.has(word)));
  });
}
