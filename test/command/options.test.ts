import fc from "fast-check";
import { expect, test } from "vitest";
import { dueAt } from "../../src/command/delay.ts";
import { interpret } from "../../src/command/interpret.ts";
import { loadBuiltIns } from "../../src/profile/catalog.ts";
import { steps } from "../../src/steps/index.ts";

const profiles = [...(await loadBuiltIns(steps)).values()];
const read = (after, on = "pr") => interpret({ before: "", after }, { on, profiles, aliases: {} });
// Clocks in Europe go forward in the night after this.
const now = Date.parse("2027-03-27T12:00:00Z");

test.each([
  ["--in 2h", "03-27T14:00"],
  ["--in=90m.", "03-27T13:30"],
  ["—IN 1H30M", "03-27T13:30"],
  ["--in 1 day 2 hours, please", "03-28T14:00"],
  ["--in 1.5h", "03-27T13:30"],
  ['--in "1 week"', "04-03T12:00"],
  ["--at 17:00", "03-27T17:00"],
  ["--at 9:00 UTC", "03-28T09:00"],
  ["--at 12:00", "03-28T12:00"],
  ["--at 12am", "03-28T00:00"],
  ["--at 5:30 PM Europe/Berlin", "03-27T16:30"],
  ["--at tomorrow at 9:00 Europe/Berlin", "03-28T07:00"],
  ["--at tomorrow 9:00 +13", "03-28T20:00"],
  ["--at 2027-04-01 09:00", "04-01T09:00"],
  ["--at 2027-04-01T09:00:00.000Z", "04-01T09:00"],
  ["--at=2027-04-01T09:00-05:30", "04-01T14:30"],
])("merge %s is due at %s", (flag, time) => {
  const meaning = read(` merge ${flag}`);
  expect(meaning).toMatchObject({ kind: "command", name: "merge", text: "" });
  expect(new Date(dueAt(meaning.delay, now)).toISOString()).toBe(`2027-${time}:00.000Z`);
});

test.each([
  "merge --in",
  "merge --in two hours",
  "merge --in 2",
  "merge --in 0m",
  "merge --in 2 months",
  "merge --at 25:00",
  "merge --at 13pm",
  "merge --at 2027-02-30 09:00",
  "merge --at 9:00 PST",
  "merge --at 9:00 tomorrow",
  "merge --at 9:00 Europe/Nowhere",
  "merge --in 1h --at 17:00",
  "fix the typo --in an hour or so",
  "cancel --base main",
  "implement --base ../../x",
])("%j is refused, and nothing acts at once", (text) => expect(read(` ${text}`).kind).toBe("invalid"));

test.each([
  ["implement --base release/1.x.", { name: "implement", base: "release/1.x", text: "" }],
  ["fix --base `refs/heads/V2`", { name: "implement", base: "V2" }],
  ["implement it on --base 1.x and keep the API", { base: "1.x" }],
  ["fix --at 17:00 src/cart.js is slow", { name: "fix", text: "src/cart.js is slow" }],
  ["retry --in 1h", { kind: "control", name: "retry", delay: { afterMs: 3_600_000 } }],
])("%j", (text, meaning) => expect(read(` ${text}`)).toMatchObject(meaning));

test.each(["rename the --base option", "add support for --base", "its --at flag is broken"])(
  "in %j, the flag is text",
  (text) => expect(read(` fix ${text}`)).toEqual({ kind: "command", name: "fix", args: { feedback: text }, text }),
);

test("whatever follows a delay's flag, the command is put off to a real time or refused", () => {
  const word = fc.oneof(
    fc.constantFrom("2h", "1", "days", "9:00", "5", "pm", "tomorrow", "2027-04-01", "+02:00", "UTC", "Asia/Tokyo"),
    fc.stringMatching(/^[\dhmT:.+-]{1,20}$/),
  );
  const property = fc.property(fc.constantFrom("--in", "--at"), fc.array(word, { maxLength: 5 }), (flag, words) => {
    const meaning = read(` merge ${flag} ${words.join(" ")}`);
    if (meaning.kind !== "invalid") expect(dueAt(meaning.delay, now)).toBeGreaterThan(0);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
