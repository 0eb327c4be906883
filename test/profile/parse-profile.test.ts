import { mkdir, mkdtemp, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { readProfileFolders } from "../../src/profile/folders.ts";
import { writtenProfileSchema } from "../../src/profile/original/keys.ts";
import { parseMarkerReply } from "../../src/profile/original/replies.ts";
import { parseProfile } from "../../src/profile/parse-profile.ts";
import { matchesRunWhen, renderTemplate } from "../../src/profile/templates.ts";
import { steps as catalog } from "../../src/steps/index.ts";

const load = (json, files = { "prompt.md": "Do it." }, name = "demo") =>
  parseProfile({ name, files: { "profile.json": JSON.stringify(json), ...files } }, catalog).profile;
const names = (steps) => steps.map(({ id }) => id).join(" ");
const before = ({ steps }) => names(steps.filter(({ isPreflight }) => isPreflight));
const preflight = (...steps) => ({ scripts: { preflight: steps } });
const flow = (routes) => ({ children: Object.entries(routes).map(([exec, to]) => ({ exec, next: { "*": to } })) });

test("the shortest profile answers in the thread with a read-only agent", () => {
  const profile = load({ describe: "Answer" });
  expect(names(profile.steps)).toBe("loadIssueContext composePrompt agent parseAgentResult postAgentComment");
  expect(profile).toMatchObject({ targets: ["issue", "pr"], agent: { tools: ["read", "grep", "glob", "github"] } });
});

test("a shell step saved on Windows needs no agent and no prompt", () => {
  const profile = load(preflight({ shell: "./go.sh" }), { "go.sh": "\uFEFFecho\r\n" });
  expect([before(profile), profile.files["go.sh"]]).toEqual(["go.sh skipAgent", "echo\n"]);
});

test("a prompt beside a script is used, or else listed as ignored", () => {
  const files = { "prompt.md": "{{shell.output}}", "go.sh": "date" };
  const steps = (json) => before(load({ ...preflight({ shell: "go.sh" }), ...json }, files));
  expect(steps({})).toBe("go.sh loadIssueContext composePrompt");
  expect(steps({ role: "utility", schedule: "0 8 * * *" })).toBe("go.sh composePrompt");
  const complete = JSON.stringify({ scripts: { preflight: [{ shell: "go.sh" }], postflight: [] } });
  expect(parseProfile({ name: "demo", files: { ...files, "profile.json": complete } }, catalog).ignoredKeys).toEqual([
    expect.stringContaining("prompt.md"),
  ]);
});

test.each([
  [[], "checkOutIssue"],
  [[{ script: "loadIssueContext" }], "checkOutIssue loadIssueContext"],
  [[{ script: "loadIssueContext" }, { script: "runFlow" }], "loadIssueContext checkOutIssue"],
])("the pull request lifecycle checks out one branch, given %j", (own, expected) => {
  const profile = load({ lifecycle: "pr-branch", lifecycleConfig: { context: "minimal" }, ...preflight(...own) });
  expect(before(profile)).toBe(`setLifecycleLabel ${expected} composePrompt`);
});

test("the pull request lifecycle wraps the profile's own steps", () => {
  const profile = load({
    inputs: [{ name: "pr" }],
    lifecycle: "pr-branch",
    lifecycleConfig: { context: "ci-fix", contextExtras: ["loadEarlierWork"], verify: false, finalize: true },
    scripts: { preflight: [{ script: "loadPlanPolicy" }], postflight: [{ script: "approval" }] },
  });
  expect(before(profile)).toBe(
    "syncWithBase setLifecycleLabel loadFeedback loadPlanPolicy loadTaskState loadEarlierWork loadConventions loadCoverageRules composePrompt",
  );
  expect(names(profile.steps.filter(({ isPreflight }) => !isPreflight))).toBe(
    "agent parseAgentResult approval commitAndPushFix ensurePr reportChange",
  );
  expect(profile.phase).toBe("shipped");
});

test("tools, servers and skills are translated, and denials win", () => {
  const claudeCode = {
    model: "inherit",
    maxTurns: 0,
    tools: ["Read", "Write", "Bash", "mcp__docs__search"],
    disallowedTools: ["bash", "mcp__db"],
    hooks: ["block-write"],
    enableVerifyTool: true,
    skills: ["sql"],
    mcpServers: ["docs", "db"].map((name) => ({ name, command: name })),
  };
  expect(
    load({ claudeCode }, { "prompt.md": "", "skills/sql/SKILL.md": "---\ndescription: Queries\n---\nText" }).agent,
  ).toEqual({
    tools: ["read", "verify"],
    mcpServers: [{ name: "docs", command: "docs", args: [], env: {}, tools: ["search"], disallowedTools: [] }],
    skills: [{ name: "sql", description: "Queries", path: "skills/sql/SKILL.md" }],
    subagents: [],
  });
});

test("names become commands and stems", () => {
  expect(load({}, undefined, "run")).toMatchObject({ name: "implement", actionStem: "RUN" });
  expect(load({}, undefined, "fix-ci").actionStem).toBe("FIX_CI");
  expect(load(flow({ plan: "run", run: "done" })).children[0].next).toEqual({ "*": "implement" });
  expect(load({ schedule: "0 8 * * MON" }).role).toBe("watch");
  expect(() => load({}, undefined, "stop")).toThrow("reserved");
  expect(() => load({}, {})).toThrow("prompt.md: is missing");
});

test.each([
  [preflight({ shell: "../other/x.sh" }), /preflight\[0\].shell: .* outside/],
  [preflight({ shell: "gone.sh" }), /has no gone.sh/],
  [preflight({}), /exactly one/],
  [preflight({ script: "loadMissionFromFile" }), /needs missions/],
  [preflight({ script: "loadQaGuide" }), /needs QA discovery/],
  [preflight({ script: "skipAgent", runWhen: { exitCode: 0 } }), /runWhen.exitCode: leads nowhere/],
  [preflight({ script: "skipAgent", runWhen: { "args.dryRun": true } }), /runWhen.args.dryRun: is no input/],
  [{ scheduleWhen: { "watch.stalePrs": true } }, /scheduleWhen.watch.stalePrs: .* one of config$/],
  [{ claudeCode: { plugins: ["x"] } }, /Claude plugins/],
  [{ claudeCode: { disallowedTools: ["Bash(rm:*)"] } }, /name a whole tool/],
  [{ schedule: "61 * * * *" }, /five cron fields/],
  [{ inputs: [{ name: "a", type: "enum" }] }, /inputs\[0\].values/],
  [{ outputContract: { schema: { type: "array" } } }, /outputContract.schema/],
  [flow({ plan: "reveiw" }), /"reveiw" is no child/],
  [flow({ plan: "done", review: "done" }), /no route leads to "review"/],
  [flow({ review: "fix", fix: "review" }), /can never end/],
])("refuses %j", (json, message) => expect(() => load(json)).toThrow(message));

test("any JSON loads or fails as a profile error", () => {
  fc.assert(
    fc.property(
      fc.dictionary(fc.constantFrom(...Object.keys(writtenProfileSchema.shape)), fc.jsonValue(), { maxKeys: 2 }),
      (json) => {
        try {
          load(json);
        } catch (error) {
          expect(error.code).toBe("profile");
        }
      },
    ),
    { seed: 1, numRuns: 500 },
  );
});

test("folders are read without following links", async () => {
  const root = await mkdtemp(join(tmpdir(), "kody-profiles-"));
  onTestFinished(() => rm(root, { recursive: true }));
  await mkdir(join(root, "a/prompts"), { recursive: true });
  await writeFile(join(root, "a/prompts/x.md"), "x");
  await writeFile(join(root, "outside"), "y");
  await symlink("../outside", join(root, "a/link"));
  expect(await readProfileFolders(root)).toEqual(new Map([["a", { "prompts/x.md": "x" }]]));
  expect((await readProfileFolders(join(root, "none"))).size).toBe(0);
});

test("conditions and tokens read own properties, in one pass", () => {
  const view = { a: { n: 1, nil: null, "b.c": "{{a.n}} $&" }, list: ["x", "y"] };
  expect(matchesRunWhen({ "a.n": ["2", "1"], "a.nil": null, "a.gone": "undefined" }, view)).toBe(true);
  expect(matchesRunWhen({ "a.n": 1, "a.gone": null }, view)).toBe(false);
  expect(renderTemplate("{{ a.b.c }}|{{list}}|{{a.constructor}}{{a.nil}}", view)).toBe("{{a.n}} $&|x\ny|");
});

test.each([
  ["Done reading the code.", undefined],
  ["FAILED: first try\n\nDONE\nPR_SUMMARY: Same line\nmore", { status: "done", summary: "Same line\nmore" }],
  ["DONE\nCOMMIT_MSG: x\n\nFAILED: no\nreally", { status: "failed", reason: "no\nreally" }],
  ["DONE\nPR_SUMMARY:\nThe log said\nFAILED: x\nDONE", { status: "done", summary: "The log said\nFAILED: x" }],
  [
    "DONE\nCOMMIT_MSG: a\nPR_SUMMARY: a\n\n**DONE**\nCOMMIT_MSG: b\nPR_SUMMARY: b",
    { status: "done", commitMessage: "b", summary: "b" },
  ],
  [
    "Fixed.\n```\nFAILED: x\n```\nDONE\nPRIOR_ART: [12, 34]",
    { status: "done", summary: "Fixed.\n```\nFAILED: x\n```", priorArt: [12, 34] },
  ],
  [
    "Let me see.\nDONE\nTEST_PATH: a.test.js\nCOMMIT_MSG: a\nPR_SUMMARY: b",
    { status: "done", commitMessage: "a", summary: "TEST_PATH: a.test.js\n\nb" },
  ],
  ["## Verdict: CONCERNS\nWhy", { status: "done", verdict: "CONCERNS", summary: "## Verdict: CONCERNS\nWhy" }],
])("reads the reply %j", (reply, expected) => expect(parseMarkerReply(reply)).toEqual(expected));
