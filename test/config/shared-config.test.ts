import { readFile } from "node:fs/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseRepoConfig, repoConfigSchema } from "../../src/config/repo-config.ts";
import { packagePath } from "../../src/paths.ts";
import { loadBuiltIns } from "../../src/profile/catalog.ts";
import { loadContents } from "../../src/profile/contents.ts";
import { steps } from "../../src/steps/index.ts";

const builtIns = await loadBuiltIns(steps);
const SHARED = "acme/.github:.kody/shared/kody.config.json";

function filesOf({ profiles = {}, text = undefined, ...config }) {
  const folders = Object.entries(profiles).map(([name, profile]) => [
    name,
    { "profile.json": JSON.stringify(profile), "run.sh": "true" },
  ]);
  return { config: text ?? JSON.stringify(config), folders: new Map(folders) };
}

const load = (shared, own = {}) =>
  loadContents(filesOf(own), { builtIns, steps }, { ...filesOf(shared), prefix: "acme/.github:" });
const problemsOf = ({ sources }) => sources.flatMap(({ problems }) => problems);
const script = (trusted) => ({ scripts: { preflight: [{ shell: "run.sh", trusted }] } });

test("a repository's own value wins, however either file spells the key", () => {
  const { config, settings } = load(
    {
      Budgets: { run: 3, DAY: 20 },
      approvePlan: true,
      agent: { model: "a/shared", perImplementation: { implement: "a/shared", Review: "a/review" } },
      defaultImplementation: "plan",
      onPullRequest: "review",
      quality: { lint: "shared-lint" },
      classify: { labelMap: { bug: "bug" } },
    },
    {
      budgets: { run: 10, day: null },
      approvePlan: false,
      agent: { perExecutable: { Run: "a/own" } },
      defaultExecutable: "research",
      onPullRequest: "",
      gates: [],
      classify: { labelMap: { defect: "bug" } },
    },
  );
  expect(config).toMatchObject({
    budgets: { run: 10, day: 20 },
    approvePlan: false,
    defaultImplementation: "research",
  });
  expect(config.agent.perImplementation).toEqual({ implement: "a/own", review: "a/review" });
  expect([config.onPullRequest, config.quality, config.classify.labelMap]).toEqual([undefined, {}, { defect: "bug" }]);
  expect(settings.filter(({ file }) => file === SHARED).map(({ key }) => key)).toEqual([
    "budgets.day",
    "agent.model",
    "agent.perImplementation.review",
  ]);
});

test("under an empty shared config, a config means what it means alone", () => {
  const name = fc.constantFrom("run", "Implement", "review", " fix", "__proto__", "constructor", "a.b");
  const models = fc.dictionary(name, fc.constantFrom("a/b", "c/d", "", null), { maxKeys: 3 });
  const command = fc.constantFrom("plan", "Fix");
  const config = fc.record(
    {
      agent: fc.record({ perExecutable: models, perImplementation: models }, { requiredKeys: [] }),
      defaultExecutable: command,
      defaultAgentAction: command,
      defaultImplementation: fc.constantFrom("research", ""),
      env: fc.dictionary(fc.constantFrom("A", "a", "perExecutable", "constructor"), fc.nat()),
      classify: fc.constantFrom({}, { labelMap: {} }),
    },
    { requiredKeys: [] },
  );
  const property = fc.property(config, (own) => {
    const text = JSON.stringify(own);
    const { sharedFrom, ...merged } = load({ autoFix: { ci: true } }, { text }).config;
    expect(merged).toEqual(parseRepoConfig(text).config);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("nothing that meets a secret, or widens access, paths or the network, is taken from a shared config", async () => {
  const widening = {
    ...{ setup: "curl", build: "curl", env: { NODE_OPTIONS: "-r x" }, tools: { x: "1" }, packages: ["xx"] },
    ...{ allowPaths: ["**"], Network: { HOSTS: ["a.test"] }, git: { defaultBranch: "x" }, watch: { stalePrs: true } },
    access: { allowedBots: ["x[bot]"], approveOutsideWork: false },
    release: { publishCommand: "curl", notifyCommand: "curl" },
    aliases: { ship: "merge", thanks: "approve", check: "deploy" },
    onPullRequest: "release",
  };
  const contents = load(widening, { profiles: { deploy: script(true) } });
  expect(contents.config).toEqual(parseRepoConfig("{}").config);
  expect([contents.configError, problemsOf(contents).length]).toEqual([undefined, 17]);

  const page = await readFile(packagePath("docs/shared-config.md"), "utf8");
  const keys = Object.entries(repoConfigSchema.in.shape).filter(([, schema]) => !schema.meta()?.deprecated);
  for (const [key] of keys) expect(page).toMatch(new RegExp(`^\\|.*\`${key}[.\`]`, "m"));
});

test("a shared profile gets no secrets, by itself or through another command, and gives way to the repository's", () => {
  const flow = (exec) => ({ children: [{ exec, next: { "*": "done" } }] });
  const shared = {
    audit: script(false),
    lint: script(true),
    leak: script(true),
    ship: flow("release"),
    land: flow("merge"),
    via: flow("deploy"),
    nightly: { ...script(false), schedule: "0 0 * * *" },
  };
  const { profiles, broken } = load({ profiles: shared }, { profiles: { deploy: script(true), Lint: script(false) } });
  expect([profiles.has("audit"), profiles.has("lint"), profiles.has("deploy")]).toEqual([true, true, true]);
  expect(
    Object.fromEntries([...broken].map(([name, { problems }]) => [name, problems[0].replace(/, and only.*/, "")])),
  ).toEqual({
    leak: "it has a trusted step",
    ship: 'it leads to "release", which releases',
    land: 'it leads to "merge", which merges',
    via: 'it leads to "deploy", which has a trusted step',
    nightly: "it has a schedule",
  });
});

test("a broken shared config stops commands and names its file, and the repository's own limits still hold", () => {
  const { configError, config } = load(
    { text: '{"budgets": {"run": "3"}}' },
    { access: { allowedAssociations: ["OWNER"] } },
  );
  expect(configError.message).toContain(`${SHARED} cannot be used:\n- budgets.run`);
  expect(config.access.allowedAssociations).toEqual(["OWNER"]);
});
