import { expect, test } from "vitest";
import { findStop } from "../../src/work/baseline/commands.ts";
import { sameComplaint } from "../../src/work/baseline/reports/verbatim.ts";

const unused = "> shop@1 lint\n> knip\n\nUnused files (2)\nsrc/old.ts\nsrc/older.ts\nDone in 1.2s\n";
const sides = { onBase: unused, changedPaths: ["src/cart.ts"], task: "Add up the totals, e.g. of a cart." };

test("a complaint that differs from the base's only in its times is one old finding", () => {
  expect(sameComplaint(unused.replace("1.2s", "31ms"), sides).failed).toEqual(["Unused files (2)"]);
});

const violations = (count) => `FAILURE: Build failed.\n* What went wrong:\n> ${count} violations\n* Try:`;
const stopped = "a.py: error: Duplicate module\nSee the docs\nFound 1 error (errors prevented further checking)";
const bare = "> shop@1 lint\n> knip\nFailed.\nnpm error code 1";

test.each([
  ["any line differs", violations(5), { onBase: violations(3) }],
  ["it names a changed file", unused, { changedPaths: ["src/older.ts"] }],
  ["the task speaks of a file in it", unused, { task: "Delete `src/old.ts`." }],
  ["the tool stopped early", stopped, { onBase: stopped }],
  ["it says only that something failed", bare, { onBase: bare }],
])("it is not compared if %s", (_, output, others) => {
  expect(sameComplaint(output, { ...sides, ...others })).toBeUndefined();
});

test("it is not taken for the words of a known linter further down the chain", () => {
  expect(findStop(["knip", "eslint ."], sameComplaint(unused, sides))).toEqual({ failed: "", next: "eslint ." });
});
