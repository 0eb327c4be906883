import { readFile } from "node:fs/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { parseRepoConfig, repoConfigSchema } from "../../src/config/repo-config.ts";

const load = (json) => parseRepoConfig(JSON.stringify(json));
const jsonSchema = z.toJSONSchema(repoConfigSchema, { io: "input" });

test("no file, an empty file and nulls all give the defaults", () => {
  const defaults = parseRepoConfig(undefined);
  expect(defaults.config).toMatchObject({ budgets: { run: 5, day: 50 }, defaultImplementation: "implement" });
  // The bug flow would stop at once, with nothing to reproduce.
  expect(defaults.config.classify.labelMap.enhancement).toBe("feature");
  expect(parseRepoConfig("\n")).toEqual(defaults);
  expect(load({ agent: { model: null }, quality: null })).toEqual(defaults);
});

test("a BOM, CRLF, comments and trailing commas change nothing", () => {
  expect(parseRepoConfig('\uFEFF{\r\n// off\r\n"quality": {"lint": "",}, /* x */\r\n}')).toEqual(
    load({ quality: { lint: "" } }),
  );
  expect(load({ quality: { lint: "" } }).config.quality).toEqual({ lint: "" });
});

test("keys count in any letter case, and the exact spelling wins", () => {
  const entry = { spec: "a/b", provider: "a", modelName: "b", baseUrl: "https://llm.example" };
  const { config, ignoredKeys } = load({ Agent: { automaticModels: [entry] }, budgets: { run: 1, Run: 2 } });
  expect([config.agent.automaticModels[0].baseURL, config.budgets.run]).toEqual(["https://llm.example", 1]);
  expect(ignoredKeys).toEqual(["budgets.Run"]);
});

test("older names fold into the newest, and unknown keys are listed", () => {
  const { config, ignoredKeys } = load({
    $schema: "x",
    defaultExecutable: "Build",
    defaultPrExecutable: "fix",
    defaultPrImplementation: "review",
    aliases: { Go: "run" },
    access: { allowedAssociations: [" owner "] },
    agent: { perExecutable: { run: "a/b", plan: "" }, perExecutableReasoningEffort: { fix: "HIGH" }, modelMap: {} },
  });
  expect(config).toMatchObject({ defaultImplementation: "implement", defaultPrImplementation: "review" });
  expect([config.aliases, config.access.allowedAssociations]).toEqual([{ go: "implement" }, ["OWNER"]]);
  expect(config.agent.perImplementation).toEqual({ implement: "a/b" });
  expect(config.agent.perImplementationReasoningEffort).toEqual({ fix: "high" });
  expect(ignoredKeys).toEqual(["agent.modelMap"]);
});

test.each([
  ['{"budgets":{"run":"5"},"approvePlan":1}', /budgets.run: is "5"; write a number.*\n- approvePlan: is 1; write true/],
  ['{"agent":{"automaticModels":[{}]}}', /automaticModels\[0\].spec: is missing/],
  ['{"agent":{"model":"anthropic/claude-sonnet-4-5[1m]"}}', /agent.model: is not a model/],
  ['{"agent":{"model":"openai/gpt-5,gpt-5-mini"}}', /agent.model: is not a model/],
  ['{"network":{"hosts":["https://a.example"]}}', /hosts\[0\]: is not a host/],
  ['{\n "a": 1 "b": 2}', /line 2, column 9: a comma is missing/],
  ["{\0}\0", /save it as UTF-8/],
  ["[".repeat(100_000), /more than 64 levels/],
  [" ".repeat(1_000_001), /over 1000000 characters/],
])("wrong file %# names the cause", (text, message) => expect(() => parseRepoConfig(text)).toThrow(message));

test("any JSON fails as a config error, or loads to a config that loads to itself", () => {
  const keys = fc.constantFrom(...Object.keys(jsonSchema.properties), "__proto__");
  fc.assert(
    fc.property(fc.dictionary(keys, fc.jsonValue(), { maxKeys: 2 }), (json) => {
      let config = {};
      try {
        config = load(json).config;
      } catch (error) {
        return void expect(error.code).toBe("config");
      }
      expect(load(config)).toEqual({ config, ignoredKeys: [] });
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("the example in the docs loads, with every key read", async () => {
  const page = await readFile("docs/configuration.md", "utf8");
  expect(parseRepoConfig(/```jsonc\n([^`]*)/.exec(page)[1]).ignoredKeys).toEqual([]);
});

test("by default an enhancement is a feature, which needs no failing test first", () => {
  expect(parseRepoConfig(undefined).config.classify.labelMap).toMatchObject({ bug: "bug", enhancement: "feature" });
});
