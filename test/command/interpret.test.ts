import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { bindInputs } from "../../src/command/inputs.ts";
import { interpret } from "../../src/command/interpret.ts";
import { findMention, mightMention } from "../../src/command/mention.ts";

const issue = { name: "issue", flag: "--issue", type: "int", required: true };
const pr = { name: "pr", flag: "--pr", type: "int", required: true };
const rest = (name) => ({ name, flag: `--${name}`, type: "string", bindsCommentRest: true });
const bump = { name: "bump", flag: "--bump", type: "enum", values: ["patch", "minor", "major"] };
const dryRun = { name: "dry-run", flag: "--dry-run", type: "bool" };
const runId = { name: "runId", flag: "--run-id", type: "int" };
const profiles = [
  { name: "implement", targets: ["issue"], inputs: [issue, rest("request")] },
  { name: "release", targets: ["issue"], inputs: [issue, bump, dryRun] },
  { name: "explain", targets: ["issue", "pr"], inputs: [rest("question")] },
  { name: "fix", targets: ["pr"], inputs: [pr, rest("feedback")] },
  { name: "fix-ci", targets: ["pr"], inputs: [pr, runId] },
  { name: "review", targets: ["pr"], inputs: [pr] },
  { name: "merge", targets: ["pr"], inputs: [pr] },
];
const handles = ["kody", "acme-kody"];

function read(body, on = "pr") {
  const mention = findMention(body, handles);
  return mention && interpret(mention, { on, profiles, aliases: { ship: "release", halt: "cancel", old: "gone" } });
}

describe("a mention", () => {
  test.each([
    "@Kody Review",
    "\uFEFF@kody review\r\n",
    "@acme-kody[bot] review",
    "@kody: please review, thanks!",
    "**@kody** review",
    "- @kody review",
    "> @kody merge\n\n@kody review",
    "Thanks @kody!\n\n@kody review",
    "```\nlog\n```\n@kody review",
    "<details>\n@kody review\n</details>",
    "@kody\nreview",
  ])("counts in %j", (body) => expect(read(body)).toMatchObject({ kind: "command", name: "review" }));

  test.each([
    "@kodyfan fix",
    "@kody-engine fix",
    "@kody/team fix",
    "me@kody.dev",
    "https://example.com/?u=@kody",
    "> @kody release",
    "> quoted\n@kody release",
    "`@kody fix`",
    "~~~\n@kody fix\n~~~",
    "    @kody fix",
    "<!-- @kody fix -->",
    "a <!-- @kody fix --> b",
    "<code>@kody fix</code>",
    "<blockquote>\n\n@kody fix\n\n</blockquote>",
    "[@kody fix](https://example.com)",
    "@\u200Bkody fix",
  ])("does not count in %j", (body) => expect(read(body)).toBeUndefined());

  test("is found beside Markdown that is too slow to parse, and still not in a quote", () => {
    const hostile = `${"- ".repeat(32_000)}x\n\n`;
    expect(read(`${hostile}@kody review`)).toMatchObject({ name: "review" });
    expect(read(`${hostile}> @kody review`)).toBeUndefined();
  });
});

test.each([
  ["@kody implement、お願いします", "issue", { name: "implement" }],
  ["@kody build", "issue", { name: "implement", args: {} }],
  ["@kody fix the typo", "issue", { name: "implement", args: { request: "fix the typo" } }],
  ["@kody run the tests", "pr", { name: "fix", args: { feedback: "run the tests" } }],
  ["@kody fix retry 3 times", "pr", { name: "fix", args: { feedback: "retry 3 times" } }],
  ["@kody fix Use  fooBar\r\n\r\n  not FOO", "pr", { name: "fix", args: { feedback: "Use  fooBar\n\n  not FOO" } }],
  ["@kody fix the --model flag parser", "pr", { name: "fix", args: { feedback: "the --model flag parser" } }],
  ["@kody fix --model a/B it --budget $2.50", "pr", { args: { feedback: "it" }, model: "a/B", budget: 2.5 }],
  ["@kody fix-ci --run-id 123", "pr", { name: "fix-ci", args: { runId: 123 } }],
  ["@kody fix-ci 123", "pr", { name: "fix-ci", args: { runId: 123 } }],
  ["@kody ship MINOR dry-run", "issue", { name: "release", args: { bump: "minor", "dry-run": true } }],
  ["@kody release —dry-run", "issue", { args: { "dry-run": true } }],
  ["@kody release --dry-run=false --bump patch --bump=major.", "issue", { args: { "dry-run": false, bump: "major" } }],
  ["See the lock.\n@kody review\nAnd the cache.", "pr", { args: {}, text: "See the lock.\n\nAnd the cache." }],
  ["What is X? @kody explain", "pr", { args: { question: "What is X?" } }],
])("%j is a command", (body, on, expected) => {
  const meaning = read(body, on);
  expect(meaning).toMatchObject({ kind: "command", ...expected });
  if (expected.args) expect(meaning.args).toEqual(expected.args);
});

test.each([
  "merge these two functions",
  "stop using var",
  "retry the request when it fails",
  "help me fix this",
  "signal handling is broken",
  "review.ts has a bug",
  "merge 12",
  "reveiw the naming here",
  "thanks, now add a test",
  "constructor",
])("%j is prose", (text) => expect(read(`@kody ${text}`)).toEqual({ kind: "prose", text }));

test.each([
  ["STOP!", { name: "cancel" }],
  ["halt", { name: "cancel" }],
  ["status?", { name: "status" }],
  ["retry --from plan keep the API", { name: "retry", from: "plan", text: "keep the API" }],
  ["retry --fresh --from verify --budget 9", { name: "retry", fresh: true, from: "verify", budget: 9 }],
  ["resume uploads are broken", { name: "resume", note: "uploads are broken", original: "resume uploads are broken" }],
  ["deny: too broad", { name: "deny", reason: "too broad" }],
  ["signal Deployed.", { name: "signal", signal: "Deployed" }],
  ["remember that tests need --budget 3", { name: "remember", fact: "tests need --budget 3" }],
  ["forget #2", { name: "forget", which: 2 }],
  ["forget ALL", { name: "forget", which: "all" }],
  ["approve\nNice plan.", { name: "approve", text: "Nice plan." }],
])("%j is a control", (text, expected) =>
  expect(read(`@kody ${text}`)).toMatchObject({ kind: "control", ...expected }),
);

test.each([
  ["release --dryrun", "has no flag `--dryrun`"],
  ["release minro", "one of `patch`, `minor`, `major`"],
  ["fix-ci --run-id abc", "a whole number"],
  ["merge --pr 9", "has no flag `--pr`"],
  ["fix it --budget lots", "dollars"],
  ["review --model", "provider/model"],
  ["remember", "remember <fact>"],
  ["old", "alias of `gone`"],
])("%j is invalid", (text, message) =>
  expect(read(`@kody ${text}`)).toEqual({ kind: "invalid", message: expect.stringContaining(message) }),
);

test.each([
  ["reveiw", "review"],
  ["fxi", "fix"],
  ["relase minor --dry-run", "release"],
  ["cancle", "cancel"],
])("%j gets a suggestion", (text, suggestion) =>
  expect(read(`@kody ${text}`)).toMatchObject({ kind: "suggestion", suggestion }),
);

test.each(["@kody thanks!", "Thank you so much @kody 🎉", "@kody 👍"])("%j is thanks", (body) =>
  expect(read(body)).toEqual({ kind: "thanks" }),
);

test("any comment has a reading, passes the quick filter if it has a mention, and binds no target", () => {
  const piece = fc.constantFrom(
    "@kody",
    "fix",
    "merge",
    "--pr",
    "7",
    "--budget",
    "`",
    "\n",
    ">",
    "<!--",
    '"',
    "é",
    "retry",
  );
  fc.assert(
    fc.property(fc.array(piece, { maxLength: 10 }), (pieces) => {
      const body = pieces.join(" ");
      const meaning = read(body);
      if (meaning) expect(mightMention(body)).toBe(true);
      expect(meaning?.args?.pr).toBeUndefined();
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test("binding gives types and names what is wrong", () => {
  const reason = { name: "reason", flag: "--reason", type: "string", requiredWhen: { bump: ["major"] } };
  const inputs = [issue, bump, dryRun, reason];
  expect(bindInputs(inputs, { issue: "7", "dry-run": "yes" })).toEqual({ issue: 7, "dry-run": true });
  expect(bindInputs([issue, pr], { pr: 3 })).toEqual({ pr: 3 });
  expect(() => bindInputs(inputs, { pr: 7 })).toThrow("works on an issue");
  expect(() => bindInputs(inputs, { issue: 7, bump: "Major" })).toThrow("needs `--reason`");
  expect(() => bindInputs(inputs, { issue: 7, bump: "huge", x: 1 })).toThrow(/one of `patch`.*no argument `x`/);
});
