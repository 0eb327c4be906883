import { expect, test } from "vitest";
import { parseLeniently } from "../../src/config/lenient.ts";
import { loadBuiltIns } from "../../src/profile/catalog.ts";
import { emptyTokens, findingsOf } from "../../src/profile/check.ts";
import { loadContents } from "../../src/profile/contents.ts";
import { parseProfile } from "../../src/profile/parse-profile.ts";
import { profileFileSchema } from "../../src/profile/schema.ts";
import { readReply } from "../../src/steps/agent/agent.ts";
import { steps } from "../../src/steps/index.ts";

const filesOf = (json, prompt = "Do it.") => ({ "profile.json": JSON.stringify(json), "prompt.md": prompt });
const load = (json, prompt?) => parseProfile({ name: "demo", files: filesOf(json, prompt) }, steps).profile;
const withStep = (script, settings) => load({ scripts: { postflight: [{ script, with: settings }] } });

test.each([
  ["approval", { artefact: "plan" }, /no setting "artefact"; the nearest that it has is `artifact`/],
  ["startFlow", { entyr: "plan" }, /no setting "entyr"; the nearest that it has is `entry`/],
  ["takeover", { strict: true }, /no setting "strict"; it takes none/],
])("%s with %j is refused at load", (script, settings, message) => {
  expect(() => withStep(script, settings)).toThrow(message);
});

test("a step's settings may be in any letter case", () => {
  expect(withStep("approval", { Artifact: "plan" }).steps.at(-1).options).toEqual({ artifact: "plan" });
});

test("a prompt's tokens that nothing fills are named, and the built-in prompts have none", async () => {
  const prompt = "{{issue.title}} {{issue.titel}} {{args.request}} {{args.reqest}} {{repoName}} {{conventionsBlock}}";
  expect(emptyTokens(load({}, prompt), steps)).toEqual([
    "prompt.md: {{issue.titel}} is always empty; the nearest token is {{issue.title}}",
    "prompt.md: {{args.reqest}} is always empty; the nearest token is {{args.request}}",
    "prompt.md: {{conventionsBlock}} is always empty; list `loadConventions` before `composePrompt`",
  ]);
  expect(emptyTokens(load({ input: { artifacts: [{ name: "plan" }] } }, "{{artifacts.plan}}"), steps)).toEqual([]);
  expect([...(await loadBuiltIns(steps)).values()].flatMap((profile) => emptyTokens(profile, steps))).toEqual([]);
});

test("a model at an address of its own needs no known provider", () => {
  const entry = { spec: "custom/big", provider: "custom", modelName: "big", baseURL: "https://llm.test/v1" };
  const config = JSON.stringify({ agent: { model: "custom/big, acme/small", automaticModels: [entry] } });
  const folders = new Map([["demo", filesOf({ claudeCode: { model: "custom/big" } }, "{{nope}}")]]);
  const findings = findingsOf(loadContents({ config, folders }, { builtIns: new Map(), steps }), steps);
  expect(findings.filter(({ text }) => /provider|empty/.test(text)).map(({ text }) => text)).toEqual([
    expect.stringMatching(/^agent.model: .*"acme"/),
    expect.stringMatching(/^prompt.md: {{nope}}/),
  ]);
});

test("a blocked command that takes no free text is tried again through `retry`", () => {
  const run = { profile: load({ inputs: [{ name: "issue" }] }), args: {} };
  expect(() => readReply(run, { blocked: true })).toThrow(
    expect.objectContaining({
      end: expect.objectContaining({
        comment: expect.stringContaining("`@kody retry --fresh <what it needs to know>`"),
      }),
    }),
  );
});

test.each([
  ['curl -H "Authorization: $DEPLOY_TOKEN" example.com', undefined, 1],
  ["gh issue list", undefined, 1],
  [". $KODY_PROFILE_DIR/lib.sh", undefined, 1],
  ["gh issue list", true, 0],
  ["gh issue list", false, 0],
  ["echo high $KODY_ARG_WORD", undefined, 0],
])("the script %j with trusted: %s gets %i warnings about secrets", (script, trusted, count) => {
  const json = JSON.stringify({ scripts: { preflight: [{ shell: "go.sh", trusted }] } });
  const folders = new Map([["demo", { "profile.json": json, "go.sh": script, "lib.sh": "key=$API_KEY" }]]);
  const findings = findingsOf(loadContents({ config: undefined, folders }, { builtIns: new Map(), steps }), steps);
  const warnings = findings.filter(({ level }) => level === "warning").map(({ text }) => text);
  expect(warnings).toEqual(
    Array(count).fill(expect.stringMatching(/^scripts.preflight\[0\]: go.sh .* add "trusted": true/)),
  );
});

test("built-in profiles use none of the original engine's spellings", async () => {
  for (const { name, files, steps: planned } of (await loadBuiltIns(steps)).values()) {
    const written = JSON.parse(files["profile.json"]);
    expect(parseLeniently(profileFileSchema, written, { file: name, code: "profile" }).ignoredKeys).toEqual([]);
    const listed = Object.values(written.scripts ?? {}).flatMap((list) => list.map(({ script }) => script));
    expect(listed.filter((script) => !steps.has(script))).toEqual([]);
    expect(planned.map(({ id }) => id)).not.toContain("startFlow");
    expect(files["prompt.md"] ?? "").not.toMatch(/^(DONE|COMMIT_MSG:|PR_SUMMARY:)/m);
  }
});
