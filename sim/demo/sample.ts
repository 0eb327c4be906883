import { call, calls, say, submit, type Turn } from "../model/script.ts";

const renewals = `/** The day of a subscription's nth renewal. Days are written like "2027-01-15". */
export function renewalDate(start, nth) {
  const date = new Date(start);
  date.setUTCMonth(date.getUTCMonth() + nth);
  return date.toISOString().slice(0, 10);
}
`;

const invoices = `import { renewalDate } from "./renewals.js";

/** The first invoices of a monthly subscription. */
export function schedule({ start, cents }, count) {
  return Array.from({ length: count }, (_, nth) => ({ due: renewalDate(start, nth), cents }));
}
`;

const invoicesTest = `import assert from "node:assert/strict";
import { test } from "node:test";
import { schedule } from "../src/invoices.js";

const dueDays = (start, count) => schedule({ start, cents: 900 }, count).map(({ due }) => due);

test("bills on the same day of each month", () => {
  assert.deepEqual(dueDays("2026-11-15", 3), ["2026-11-15", "2026-12-15", "2027-01-15"]);
});

test("bills once in every month", () => {
  assert.deepEqual(dueDays("2027-01-31", 3), ["2027-01-31", "2027-02-28", "2027-03-31"]);
});
`;

const renewalsTest = `import assert from "node:assert/strict";
import { test } from "node:test";
import { renewalDate } from "../src/renewals.js";

test("a short month renews on its last day", () => {
  assert.equal(renewalDate("2027-03-31", 1), "2027-04-30");
  assert.equal(renewalDate("2027-12-31", 2), "2028-02-29");
});

test("a leap day renews on 28 February in other years", () => {
  assert.equal(renewalDate("2028-02-29", 12), "2029-02-28");
});
`;

const manifest = {
  name: "billing",
  private: true,
  type: "module",
  scripts: { test: "node --test --test-reporter=spec" },
};

/** A small project with a bug that its own test shows. It has no dependencies, so the demo needs no network. */
export const sample = {
  name: "billing",
  files: {
    "README.md": "# billing\n\nWorks out when monthly subscriptions are due. Run the tests with `npm test`.\n",
    "package.json": `${JSON.stringify(manifest, undefined, 2)}\n`,
    "src/renewals.js": renewals,
    "src/invoices.js": invoices,
    "test/invoices.test.js": invoicesTest,
  },
  issue: {
    title: "Subscribers from 31 January are billed twice in March",
    body: "They get no invoice in February, then one on 3 March and another on 31 March. In a month that is too short, the renewal should fall on its last day.",
  },
};

/** What the scripted model says. Its tool calls are carried out for real. */
export const sampleTurns: Turn[] = [
  calls(
    say("First I'll reproduce this, and find where renewal dates come from."),
    call("bash", { command: "npm test" }),
    call("grep", { pattern: "renewalDate" }),
    call("read", { path: "src/renewals.js" }),
  ),
  calls(
    say("setUTCMonth rolls 31 February over into March. The day has to stop at the month's end."),
    call("edit", {
      path: "src/renewals.js",
      old_string: "  date.setUTCMonth(date.getUTCMonth() + nth);\n",
      new_string: `  const day = date.getUTCDate();
  // Day 0 of the month after is the last day of the month we want.
  date.setUTCMonth(date.getUTCMonth() + nth + 1, 0);
  date.setUTCDate(Math.min(day, date.getUTCDate()));
`,
    }),
  ),
  calls(
    say("Months of 30 days and leap years have the same edge, so I'll test those too."),
    call("write", { path: "test/renewals.test.js", content: renewalsTest }),
    call("bash", { command: "npm test" }),
  ),
  submit({
    summary:
      "`renewalDate` added months with `setUTCMonth`, which turns 31 February into 3 March. It now stops at the last day of a short month, and goes back to the original day in the next. New tests cover months of 30 days and leap years.",
    commit_message: "fix(renewals): renew on the last day of a short month",
  }),
];
