// biome-ignore-all lint/suspicious/noTemplateCurlyInString: compose files write their variables that way
import { expect, test } from "vitest";
import { affectedGates } from "../../src/environment/affected.ts";
import { toRange } from "../../src/environment/versions.ts";
import { CI, job, read } from "./read.ts";

const npm = (more = {}) => JSON.stringify({ scripts: { test: "node --test" }, ...more });
const config = (settings) => ({ "kody.config.json": JSON.stringify(settings, null, 2) });

test.each([
  ["node", "v20.11.1", "20.11.1"],
  ["node", "lts/iron", "20"],
  ["node", "22.x", "22"],
  ["python", ">= 3.8, != 3.9.0, <4", ">=3.8 <4"],
  ["python", "~=3.11.2", "~3.11.2"],
  ["python", "pypy-3.10", undefined],
  ["python", "3.14t", undefined],
  ["java", "1.8", "8"],
  ["java", "temurin-21.0.2+13", "21"],
  ["java", "27-ea", undefined],
  ["php", "^7.4|^8.0", "^7.4 || ^8.0"],
  ["go", "1.22; rm -rf", undefined],
])("%s %s is the range %s", (tool, written, range) => {
  expect(toRange(tool, written)).toBe(range);
});

test("a version comes from the config, else CI, else a version file, else the manifest", async () => {
  const sources = Object.entries({
    "package.json": npm({ engines: { node: ">=16" } }),
    ".nvmrc": "v18\r\n",
    [CI]: job([{ uses: "actions/setup-node@v4", with: { "node-version": 20 } }, "npm test"]),
    ...config({ tools: { NodeJS: 22 } }),
  });
  const readings = await Promise.all(sources.map((_, last) => read(Object.fromEntries(sources.slice(0, last + 1)))));
  expect(readings.map(({ tools }) => tools.node)).toEqual([">=16", "18", "20", "22"]);
  expect(readings.map(({ origins }) => origins["tools.node"].file)).toEqual(sources.map(([file]) => file));
});

test.each([
  [{ "package.json": npm({ packageManager: "pnpm@10.14.0+sha512.ab" }) }, { pnpm: "10.14.0" }],
  [{ "pom.xml": "", "core/pom.xml": "<source>1.5</source>" }, { java: "8" }],
  [{ "setup.py": "Programming Language :: Python :: 3.5" }, { python: "<=3.9" }],
])("%j needs %j", async (files, tools) => {
  expect((await read(files)).tools).toMatchObject(tools);
});

test("the config replaces what it speaks of, and a part that Kody cannot have costs only itself", async () => {
  const ci = {
    [CI]: job(
      ["npm ci", "npm run lint", { run: "npm test", env: { MODE: "ci" } }],
      '    services: { db: { image: "postgres:14", ports: ["6543:5432"] } }',
    ),
  };
  const found = await read({
    ...ci,
    ...config({ services: { postgres: "16", oracle: "19" }, env: { MODE: "own" }, quality: { lint: "" } }),
  });
  expect(found).toMatchObject({ services: [{ version: "16", ports: [6543, 5432] }], env: { MODE: "own" } });
  expect(found.gates).toEqual([expect.objectContaining({ name: "test", env: {} })]);
  expect(found.omissions).toEqual([expect.stringMatching(/^`services.oracle` is none of .*kody.config.json:4\)$/)]);

  const own = await read({
    ...ci,
    ...config({ gates: [{ name: "api", run: "pytest", dir: "./api/", timeoutMinutes: 3 }] }),
  });
  expect(own.gates).toMatchObject([{ name: "api", kind: "test", dir: "api", timeoutMinutes: 3 }]);
  expect(await read({ ...ci, ...config({ gates: [] }) })).toMatchObject({ gates: [], gatesAreOff: true });
  await expect(read(config({ gates: [{ name: "a", run: "b", dir: "../c" }] }))).rejects.toThrow(
    "outside the repository",
  );
});

test("with no CI, a dev container and its compose file give the toolchain and the database", async () => {
  const found = await read({
    "requirements.txt": "",
    ".devcontainer/devcontainer.json": `{ // a comment
      "image": "mcr.microsoft.com/devcontainers/python:1-3.12-bookworm", "dockerComposeFile": "../dev.yml",
      "containerEnv": { "DATABASE_URL": "postgres://db/shop", "KEY": "\${localEnv:KEY}" }, }`,
    "dev.yml":
      "services:\n  app: { build: . }\n  db:\n    image: postgres:${PG:-15}\n    environment: [POSTGRES_DB=shop]",
  });
  expect(found).toMatchObject({
    tools: { python: "3.12" },
    services: [{ kind: "postgres", version: "15", hosts: ["db"], env: { POSTGRES_DB: "shop" } }],
  });
  expect(found.env).toEqual({ DATABASE_URL: "postgres://db/shop" });
});

test("Copilot's set-up steps install, and are no gate", async () => {
  const found = await read({
    "package.json": npm(),
    ".github/workflows/copilot-setup-steps.yml": job(["sudo apt install jq", "npm ci", "npm run build"]),
  });
  expect(found).toMatchObject({ packages: ["jq"], installs: ["npm ci", "npm run build"] });
  expect(found.commands).toEqual({ test: "npm test" });
});

test.each([
  [{ Makefile: "test: a\n\t./a", "a.c": "" }, "make test"],
  [{ justfile: "check:\n  ./run" }, "just check"],
  [{ "CMakeLists.txt": 'option(A_BUILD_TESTS "" OFF)\nenable_testing()' }, /-DA_BUILD_TESTS=ON .* ctest /],
  [{ "package.json": '{"scripts": {"test": "tape", "posttest": "npm audit"}}' }, "npm test --ignore-scripts"],
  [{ "meson.build": "" }, /meson test/],
  [{ Gemfile: "", "spec/a_spec.rb": "" }, "bundle exec rspec"],
  [{ "composer.json": "{}", "phpunit.xml.dist": "" }, "vendor/bin/phpunit"],
  [{ "A.sln": "", "A.Tests/A.Tests.csproj": "" }, "dotnet test A.sln"],
  [{ "setup.py": "", "tests.py": "" }, "pytest tests.py"],
])("the tests of %j are found by convention", async (files, command) => {
  expect((await read(files)).commands).toEqual({ test: expect.stringMatching(command) });
});

test("a gate runs for its own project, for those that it uses, and for files that belong to none", async () => {
  const { gates } = await read({
    "api/go.mod": "module api",
    "shared/package.json": npm({ name: "@shop/money" }),
    "web/package.json": npm({ dependencies: { "@shop/money": "1" } }),
    "web/examples/demo/package.json": npm(),
  });
  const foldersFor = (path) => [...new Set(affectedGates(gates, [path]).map(({ dir }) => dir))];
  expect(foldersFor("api/main.go")).toEqual(["api"]);
  expect(foldersFor("web/a.js")).toEqual(["web"]);
  expect(foldersFor("shared/a.js")).toEqual(["shared", "web"]);
  expect(foldersFor("schema.sql")).toEqual(["api", "shared", "web"]);
});

test("a workflow's path filter limits its gates", async () => {
  const workflow = job(["cp a b", "npm test"]).replace("pull_request", '{ pull_request: { paths-ignore: ["**.md"] } }');
  const { gates } = await read({ [CI]: workflow });
  expect(affectedGates(gates, ["docs/a.md"])).toEqual([]);
  expect(affectedGates(gates, ["docs/a.md", ".a.js"])).toHaveLength(2);
});
