import { readFile } from "node:fs/promises";
import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { repoConfigSchema } from "../../src/config/repo-config.ts";
import { packagePath } from "../../src/paths.ts";
import { loadBuiltIns } from "../../src/profile/catalog.ts";
import { writtenProfileSchema } from "../../src/profile/original/keys.ts";
import { needlessSteps, renamedSteps } from "../../src/profile/original/steps.ts";
import { profileFileSchema } from "../../src/profile/schema.ts";
import { steps } from "../../src/steps/index.ts";
import { expectGenerated } from "./generated.ts";
import { editorSchema, jsonSchemaOf, keysOf, keyTable, table } from "./reference.ts";

const code = (text) => `\`${text}\``;

test("schemas/ holds the schemas that Kody reads with", async () => {
  await expect(editorSchema("kody.config.json", repoConfigSchema)).toMatchFileSnapshot(
    packagePath("schemas/kody.config.schema.json"),
  );
  await expect(editorSchema("Kody's profile.json", writtenProfileSchema)).toMatchFileSnapshot(
    packagePath("schemas/profile.schema.json"),
  );
});

test("the JSON Schemas take the built-in profiles and the short forms, and refuse wrong values", async () => {
  const compile = async (name) =>
    new Ajv({ strict: false }).compile(JSON.parse(await readFile(packagePath(`schemas/${name}.schema.json`), "utf8")));
  const [config, profile] = await Promise.all(["kody.config", "profile"].map(compile));
  for (const [name, { files }] of await loadBuiltIns(steps))
    expect(profile(JSON.parse(files["profile.json"])), name).toBe(true);
  expect(
    [{}, { cliTools: ["gh"], claudeCode: { maxTurns: null, model: "inherit" } }, { role: "boss" }].map(profile),
  ).toEqual([true, true, false]);
  expect([{}, { fly: 1, agent: { model: "a/b" } }, { budgets: { run: "5" } }].map(config)).toEqual([true, true, false]);
});

test("docs/configuration.md lists every key", async () => {
  await expectGenerated("docs/configuration.md", { keys: keyTable(keysOf(jsonSchemaOf(repoConfigSchema))) });
});

test("docs/profiles.md lists every key", async () => {
  // The two lists of steps have the same keys.
  const keys = keysOf(jsonSchemaOf(profileFileSchema)).filter(({ key }) => !key.startsWith("scripts.postflight["));
  await expectGenerated("docs/profiles.md", { keys: keyTable(keys) });
});

test("docs/steps.md lists every step", async () => {
  const facts = (some) =>
    Object.values(some)
      .map(({ name }) => name)
      .join(", ");
  const options = (step) =>
    keysOf(jsonSchemaOf(step.with)).map(({ key, fallback }) => `${code(key)}${fallback && ` (${fallback})`}`);
  const rows = [...steps.values()].map((step) => [
    code(step.name),
    step.describe,
    step.name === "shell" ? "its arguments" : options(step).join(", "),
    facts(step.needs),
    facts(step.gives),
    step.afterFailure ? (step.afterFailure === true ? "yes" : "some") : "",
  ]);
  await expectGenerated("docs/steps.md", {
    steps: table(["Step", "What it does", "`with`", "Needs", "Gives", "After a failure"], rows),
  });
});

test("docs/migrating.md lists the older names of steps", async () => {
  expect([...needlessSteps.keys(), ...renamedSteps.keys()].filter((name) => steps.has(name))).toEqual([]);
  expect([...renamedSteps.values()].filter((name) => !steps.has(name))).toEqual([]);
  await expectGenerated("docs/migrating.md", {
    renamed: table(
      ["Older name", "Step"],
      [...renamedSteps].map((names) => names.map(code)),
    ),
    accepted: table(
      ["Name", "Why no step is needed"],
      [...needlessSteps].map(([name, why]) => [code(name), why]),
    ),
  });
});
