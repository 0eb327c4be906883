import { expect, test } from "vitest";
import { loadContents } from "../../src/profile/catalog.ts";
import { findingsOf } from "../../src/profile/check.ts";
import { planSteps } from "../../src/profile/plan.ts";
import { emptyTokens } from "../../src/runner/empty-tokens.ts";
import { loadBuiltIns, loadProfile } from "../../src/runner/load-profiles.ts";
import { readReply } from "../../src/steps/agent/agent.ts";
import { steps } from "../../src/steps/index.ts";

const filesOf = (json, prompt = "Do it.") => ({ "profile.json": JSON.stringify(json), "prompt.md": prompt });
const load = (json, prompt?) => loadProfile("demo", filesOf(json, prompt)).profile;
const withStep = (script, settings) => load({ scripts: { postflight: [{ script, with: settings }] } });

test.each([
  ["approval", { artefact: "plan" }, /no setting "artefact"; the nearest that it has is `artifact`/],
  ["startFlow", { entyr: "plan" }, /no setting "entyr"; the nearest that it has is `entry`/],
  ["takeover", { strict: true }, /no setting "strict"; it takes none/],
])("%s with %j is refused at load", (script, settings, message) => {
  expect(() => withStep(script, settings)).toThrow(message);
});

test("a step's settings may be in any letter case", () => {
  expect(planSteps(withStep("approval", { Artifact: "plan" }), steps).at(-1).options).toEqual({ artifact: "plan" });
});

test("a prompt's tokens that nothing fills are named, and the built-in prompts have none", async () => {
  const prompt = "{{issue.title}} {{issue.titel}} {{args.request}} {{args.reqest}} {{repoName}} {{conventionsBlock}}";
  expect(emptyTokens(load({}, prompt))).toEqual([
    "prompt.md: {{issue.titel}} is always empty; the nearest token is {{issue.title}}",
    "prompt.md: {{args.reqest}} is always empty; the nearest token is {{args.request}}",
    "prompt.md: {{conventionsBlock}} is always empty; list `loadConventions` before `composePrompt`",
  ]);
  expect(emptyTokens(load({ input: { artifacts: [{ name: "plan" }] } }, "{{artifacts.plan}}"))).toEqual([]);
  expect([...(await loadBuiltIns()).values()].flatMap(emptyTokens)).toEqual([]);
});

test("a model at an address of its own needs no known provider", () => {
  const entry = { spec: "custom/big", provider: "custom", modelName: "big", baseURL: "https://llm.test/v1" };
  const config = JSON.stringify({ agent: { model: "custom/big, acme/small", automaticModels: [entry] } });
  const folders = new Map([["demo", filesOf({ claudeCode: { model: "custom/big" } }, "{{nope}}")]]);
  const findings = findingsOf(loadContents({ config, folders }, { builtIns: new Map(), loadProfile }));
  expect(findings.filter(({ text }) => /provider|empty/.test(text)).map(({ text }) => text)).toEqual([
    expect.stringMatching(/^agent.model: .*"acme"/),
    expect.stringMatching(/^prompt.md: {{nope}}/),
  ]);
});

test("a blocked command that takes no free text is tried again through `retry`", () => {
  const run = { profile: load({ inputs: [{ name: "issue" }] }), args: {}, find: () => undefined };
  expect(readReply(run, { blocked: true }).outcome.comment).toContain("`@kody retry --fresh <what it needs to know>`");
});
