import { expect, test } from "vitest";
import { compare } from "../../src/work/baseline/compare.ts";
import { readReport } from "../../src/work/baseline/reports/index.ts";

const tests = (failed, passed = ["a", "b", "c"], more = {}) => ({
  ...{ of: "tests", tools: ["jest"], failed, passed, passedCount: passed.length, isWhole: true },
  ...more,
});
const old = "test/net.test.js > retries a dropped connection";
const verdict = (sides) =>
  compare({
    ...{ gate: "test", base: tests([old]), change: tests([old]), changedPaths: [], weakenedFiles: [] },
    ...{ task: "Totals are wrong", ...sides },
  }).verdict;
const counted = (passedCount) => tests([old], [], { passedCount });

test.each([
  ["the same failure", {}, "old"],
  ["a new test that passes", { change: tests([old], ["a", "b", "c", "d"]) }, "old"],
  ["another failure in its place", { change: tests(["a"], [old, "b", "c"]) }, "new"],
  ["a second failure of the same name", { change: tests([old, old]) }, "new"],
  ["a flake on both sides", { change: tests([old, "a"], ["b", "c", "d"]), flaky: ["a"] }, "old"],
  ["a test that made way for a new one", { change: tests([old], ["a", "b", "d"]) }, "missing"],
  ["fewer tests, where they are only counted", { base: counted(9), change: counted(8) }, "missing"],
  ["as many, and a diff that drops one", { base: counted(9), change: counted(9), weakenedFiles: ["t.js"] }, "missing"],
  ["a suite that mostly fails", { base: tests([old], []), change: tests([old], []) }, "most"],
  ["a run that stopped early", { change: tests([old], ["a", "b", "c"], { isWhole: false }) }, "incomparable"],
  ["output that no parser knows", { change: undefined }, "incomparable"],
  ["a task that names the file", { task: "See net.test.js" }, "task"],
  ["a task with the test's words", { task: "Dropped connections get no retries" }, "task"],
  ["a task to mend the tests", { task: "The tests are failing on main" }, "task"],
])("%s", (_, sides, expected) => expect(verdict(sides)).toBe(expected));

test("findings are compared by file and message, wherever they have moved", () => {
  const base = readReport("a.py:3:1: F401 'os' imported but unused\nWould reformat: b.py\n");
  const judge = (output, changedPaths = ["a.py"]) => verdict({ base, change: readReport(output), changedPaths });
  expect(judge("a.py:9:1: F401 'os' imported but unused\n")).toBe("old");
  expect(judge("c.py:3:1: F401 'os' imported but unused\n")).toBe("new");
  expect(judge("a.py:9:1: F401 'os' imported but unused\nspelling.....Failed\n")).toBe("incomparable");
  expect(judge("Would reformat: b.py\n")).toBe("old");
  expect(judge("Would reformat: b.py\n", ["b.py"])).toBe("incomparable");
});
