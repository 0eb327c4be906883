import { calls, submit } from "../../sim/model/index.ts";
import { write } from "./project.ts";

const testOf = (assertion) => `import assert from "node:assert";
import { test } from "node:test";
import { total } from "../src/total.js";
test("total", () => {
  ${assertion}
});
`;

/** An attempt's turns: this formula for `total`, and a new test that it passes. */
export function attempt(formula, assertion = undefined) {
  const code = write("src/total.js", `export const total = (a, b) => ${formula};\n`);
  const tests = assertion ? [write("test/more.test.js", testOf(assertion))] : [];
  return [calls(code, ...tests), submit({ summary: `Made it ${formula}.`, commit_message: "fix: add up totals" })];
}

export const right = attempt("a + b", "assert.equal(total(-1, -2), -3);");
/** Both pass the project's test and their own. */
export const nearlyRight = attempt("Math.abs(a + b)", "assert.equal(total(1, 1), 2);");
export const barelyRight = attempt("5", "assert.equal(total(1, 4), 5);");

export const allTests = { quality: { testUnit: "for file in test/*.test.js; do node $file || exit 1; done" } };

/** Answers each attempt from its own list of turns, whose last one repeats, and the reviewing model with `review`. */
export function byAttempt(lists, review = undefined) {
  return ({ prompt, turn }) => {
    const turns = lists[Number(/This is attempt (\d)/.exec(prompt)?.[1]) - 1];
    return turns ? (turns[turn] ?? turns.at(-1)) : review;
  };
}
