import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { UNCAPPED_MARK } from "../../src/work/baseline/reports/findings.ts";
import { readReport } from "../../src/work/baseline/reports/index.ts";

/** What the real tools printed for small projects, less Node's own stack frames. */
const recording = (name) => readFileSync(new URL(`recordings/${name}.txt`, import.meta.url), "utf8");

test.each([
  ["node-tap", 2, 3, "sum > deep > breaks", "sum > adds"],
  ["node-spec", 2, 3, "sum > deep > breaks", "sum > adds"],
  ["vitest", 2, 4, "v/a.test.mjs > sum > is old"],
  ["vitest-verbose", 2, 4, "v/a.test.mjs > sum > is old", "v/b.test.mjs > other"],
  ["jest", 2, 4, "j/a.test.js > sum > is old"],
  ["jest-verbose", 2, 4, "j/a.test.js > sum > is old", "j/a.test.js > sum > deep > works #1"],
  ["mocha", 2, 3, "sum > deep > breaks", "adds"],
  ["pytest", 4, 4, "test_a.py::test_p[a - b]"],
  ["pytest-listed", 4, 4, "test_a.py::test_e", "test_a.py::test_p[c]"],
  ["unittest", 2, 2, "test_a.TestU.test_sub (i=2)"],
  ["unittest-verbose", 2, 2, "test_a.TestU.test_old", "test_a.TestU.test_doc"],
  ["go-listed", 1, 3, "example.com/m/a > TestOld/x_y", "example.com/m/b > TestOk"],
  ["cargo-listed", 1, 3, "m src/lib.rs > old", "it tests/it.rs > ok"],
  ["eslint", 3, 0, "l.js: error 'foo' is not defined no-undef"],
  ["biome", 4, 0, "l.js: lint/suspicious/noDebugger"],
  ["prettier", 1, 0, "l.js: is not formatted"],
  ["ruff", 4, 0, "l.py: F821 Undefined name `y`"],
  ["ruff-github", 4, 0, "l.py: F821 Undefined name `y`"],
  ["ruff-format", 1, 0, "l.py: is not formatted"],
  ["flake8", 6, 0, "l.py: F821 undefined name 'y'"],
  ["mypy", 2, 0, 'l.py: error: Name "y" is not defined [name-defined]'],
])("%s", (name, failures, passedCount, failing, passing = undefined) => {
  const report = readReport(recording(name));
  expect(report).toMatchObject({ isWhole: true, passedCount, failed: expect.arrayContaining([failing]) });
  expect(report.failed).toHaveLength(failures);
  expect(report.passed).toEqual(passing ? expect.arrayContaining([passing]) : []);
  expect(readReport(recording(name).replaceAll("\n", "\r\n"))).toEqual(report);
});

test.each(["go", "cargo", "clippy"])("a plain run of %s hides too much to be compared", (name) => {
  expect(readReport(recording(name)).isWhole).toBe(false);
});

test("output that was cut is not whole", () => {
  expect(readReport(`[9 characters left out.]\n${recording("jest")}`).isWhole).toBe(false);
});

test("golangci-lint's findings are whole where it was asked for all, whatever it counts in them", () => {
  const findings = (count) =>
    `a.go:3:1: string \`x\` has ${count} occurrences, make it a constant (goconst)\n`.repeat(3);
  expect(readReport(findings(4)).isWhole).toBe(false);
  expect(readReport(`${UNCAPPED_MARK}\n${findings(4)}`)).toMatchObject({
    isWhole: true,
    failed: readReport(findings(5)).failed,
  });
});
