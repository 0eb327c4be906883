// biome-ignore-all lint/suspicious/noTemplateCurlyInString: workflows write their expressions that way
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { matrixEntries } from "../../src/environment/ci/matrix.ts";
import { filesOf } from "../../src/environment/files.ts";
import { justCommands } from "../../src/environment/recipes.ts";
import { CI, job, read } from "./read.ts";

const node = (version) => ({ uses: "actions/setup-node@v4", with: { "node-version": version } });

test("a job gives the toolchain, the service, the variables, the install and the gates, each with its line", async () => {
  const found = await read({
    [CI]: `\uFEFF${`on: [push, pull_request]
env: { TZ: UTC, TOKEN: "\${{ secrets.TOKEN }}" }
jobs:
  test:
    runs-on: \${{ matrix.os }}
    timeout-minutes: 25
    strategy:
      matrix: { os: [windows-latest, ubuntu-latest], node: [20, 22] }
    services:
      db:
        image: postgres:16.4-alpine
        env: { POSTGRES_PASSWORD: secret }
        ports: ["5433:5432"]
    defaults: { run: { working-directory: api } }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: "\${{ matrix.node }}" }
      - run: sudo apt-get update && sudo apt-get install -y libvips-dev
      - run: psql -c 'create database shop'
      - run: |
          npm ci
          npm run check:lint
      - run: npm test
        env: { PORT: "\${{ job.services.db.ports[5432] }}" }
      - run: npm publish
      - uses: codecov/codecov-action@v5
`.replaceAll("\n", "\r\n")}`,
  });
  expect(found).toMatchObject({
    tools: { node: "20 || 22" },
    packages: ["libvips-dev"],
    services: [
      { kind: "postgres", version: "16", ports: [5433, 5432], hosts: ["db"], env: { POSTGRES_PASSWORD: "secret" } },
    ],
    env: { TZ: "UTC", PORT: "5433" },
    installs: ["cd api && npm ci"],
    origins: { "tools.node": { file: CI, line: 17 }, "packages.libvips-dev": { line: 19 } },
  });
  expect(found.env).not.toHaveProperty("TOKEN");
  expect(found.gates).toMatchObject([
    { kind: "prepare", command: "psql -c 'create database shop'" },
    { name: "lint", command: "npm run check:lint", dir: "api", job: "test" },
    { name: "test", command: "npm test", timeoutMinutes: 25, origin: { line: 24 } },
  ]);
  expect(found.omissions).toEqual([
    `\`npm publish\` publishes or deploys (${CI}:26)`,
    `The rest of the matrix of test is left to CI: Kody runs one of its 4 entries (${CI}:5)`,
  ]);
});

test("local workflows and composite actions are followed with their inputs", async () => {
  const found = await read({
    [CI]: "on: pull_request\njobs:\n  call:\n    uses: ./.github/workflows/inner.yml\n    with: { suite: unit }",
    ".github/workflows/inner.yml": job([
      { uses: "./.github/setup" },
      "pytest tests/${{ inputs.suite }} ${{ inputs.flags }}",
    ]).replace("on: pull_request", "on: { workflow_call: { inputs: { suite: {}, flags: { default: -x } } } }"),
    ".github/setup/action.yml": `inputs: { python: { default: "3.10" } }
runs:
  using: composite
  steps:
    - { uses: actions/setup-python@v5, with: { python-version: "\${{ inputs.python }}" } }
    - { run: "pip install --user .[test]", shell: bash }`,
  });
  expect(found).toMatchObject({
    tools: { python: "3.10" },
    installs: ["pip install -e .[test]"],
    commands: { test: "pytest tests/unit -x" },
  });
});

describe("a step", () => {
  test.each([
    ["a secret", "./check ${{ secrets.KEY }}", "uses a secret"],
    ["a secret in a variable", { run: "./check", env: { KEY: "${{ secrets.KEY }}" } }, "uses a secret"],
    ["an event's text", "./check '${{ github.event.pull_request.title }}'", "which only GitHub knows"],
    ["a branch's name", "./check ${{ github.head_ref }}", "which only GitHub knows"],
    ["another step's output", "./check ${{ steps.a.outputs.b }}", "which only GitHub knows"],
    ["a broken expression", "./check ${{ 1 + }}", "an expression that Kody cannot read"],
    ["broken shell", "if ./check", "is not valid bash"],
    ["PowerShell", { run: "./check", shell: "pwsh" }, "is written for pwsh"],
    ["an unknown action", { uses: "ada/spell@v1" }, "is an action that Kody does not run"],
    ["the wrong shape", { run: ["./check"] }, "cannot be understood: `run`"],
    ["an audit", "npm audit", "vulnerabilities"],
  ])("with %s costs only itself, and is named with its line", async (_, step, reason) => {
    const found = await read({ [CI]: job([step, "npm test"]) });
    expect(found.commands).toEqual({ test: "npm test" });
    expect(found.omissions).toEqual([expect.stringContaining(reason)]);
    expect(found.unchecked[0].origin).toEqual({ file: CI, line: 6 });
  });

  test.each([
    ["github.event_name == 'push'", false],
    ["runner.os == 'Linux' && !cancelled()", true],
    ["${{ failure() }}", false],
    ["steps.cache.outputs.cache-hit != 'true'", true],
    ["needs.changes.outputs.api == 'true'", true],
    ["needs.changes.outputs.api == 'true' && runner.os == 'macOS'", false],
    ["github.repository == 'ada/shop'", true],
    ["contains(github.event.pull_request.labels.*.name, 'full')", false],
  ])("if %s runs: %s", async (condition, runs) => {
    expect((await read({ [CI]: job([{ if: condition, run: "make test" }]) })).gates).toHaveLength(runs ? 1 : 0);
  });

  test("keeps its here-document, and what its shell was told before the install", async () => {
    const { installs, commands } = await read({
      [CI]: job(["export A=1\nnpm ci\ncat >.env <<END\nB=2\nEND\nnpm test && npx codecov"]),
    });
    expect(installs).toEqual(["export A=1\nnpm ci"]);
    expect(commands.test).toBe("export A=1\ncat >.env <<END\nB=2\nEND\nnpm test");
  });
});

test("a workflow that does not parse costs only itself, and its project falls back on conventions", async () => {
  const found = await read({
    [CI]: "on: pull_request\njobs:\n  test: [\n",
    ".github/workflows/loop.yml": "on: push\njobs: &jobs\n  a: *jobs",
    ".github/workflows/lint.yml": job(["npm run style"]),
    "package.json": '{"scripts": {"test": "node --test", "lint": "eslint"}}',
  });
  expect(found.commands).toEqual({ lint: "npm run style", test: "npm test" });
  expect(found.omissions.sort()).toEqual([
    expect.stringMatching(/ci.yml is not valid YAML: .*ci.yml:4\)$/),
    expect.stringContaining("loop.yml cannot be read"),
  ]);
});

test("jobs that repeat the tests, or need another toolchain, are named and not run", async () => {
  const other = (id, steps) => `  ${id}: ${JSON.stringify({ "runs-on": "ubuntu-latest", steps })}\n`;
  const found = await read({
    [CI]: job(
      [node("22"), "npm ci", "npm test"],
      other("lint", [node("22"), { run: "npm install" }, { run: "npm run lint" }]) +
        other("react17", [{ run: "npm i react@17" }, { run: "npm test" }]) +
        other("ancient", [node("12"), { run: "node smoke.js" }]) +
        other("image", [{ run: "docker build ." }, { run: "./probe" }]),
    ),
  });
  expect(found).toMatchObject({ tools: { node: "22" }, installs: ["npm ci"] });
  expect(found.gates.map(({ name, job }) => [name, job])).toEqual([
    ["test", "test"],
    ["lint", "lint"],
  ]);
  expect(found.omissions.join("\n")).toMatch(/react17 repeats.*\n.*ancient needs node 12.*\n.*needs Docker/);
});

test("a repository with secrets installs by convention, since no step of a workflow may get one", async () => {
  const texts = { [CI]: job(["npm ci && ./install-more", "npm test"]), "package.json": '{"dependencies": {"a": "1"}}' };
  expect((await read(texts)).setup).toContain("npm ci");
  const found = await read(texts, { hasSecrets: true });
  expect(found.setup).toMatch(/^npm install /);
  expect(found.commands.test).toContain("npm test");
});

test("a matrix follows GitHub's rules for `include` and `exclude`", () => {
  expect(
    matrixEntries({
      os: ["a", "b"],
      v: [1, 2],
      exclude: [{ os: "b", v: 1 }],
      include: [{ flag: "x" }, { os: "a", v: 2, flag: "y" }, { os: "c" }],
    }),
  ).toEqual([{ os: "a", v: 1, flag: "x" }, { os: "a", v: 2, flag: "y" }, { os: "b", v: 2, flag: "x" }, { os: "c" }]);
});

test("no workflow makes the reader throw, or puts an event's text into a command", async () => {
  const words =
    "npm ci test && || ; \n ( ) cd .. ${{ }} matrix.a github.event.issue.title ' \" <<A sudo apt install if".split(" ");
  const text = fc.array(fc.constantFrom(...words), { maxLength: 8 }).map((picked) => picked.join(" "));
  const value = fc.oneof({ weight: 4, arbitrary: text }, fc.jsonValue({ maxDepth: 2 }));
  const some = (keys, more = {}) =>
    fc.record({ ...Object.fromEntries(keys.split(" ").map((key) => [key, value])), ...more }, { requiredKeys: [] });
  const steps = fc.array(
    some("run if with env working-directory", { uses: fc.constantFrom("./", "actions/checkout@v4") }),
  );
  const jobs = fc.dictionary(fc.constantFrom("a", "constructor"), some("if strategy container runs-on env", { steps }));
  await fc.assert(
    fc.asyncProperty(jobs, async (jobs) => {
      const { gates } = await read({ [CI]: JSON.stringify({ on: "push", jobs }) });
      expect(gates.filter(({ command }) => /\$\{\{ github\S* \}\}/.test(command))).toEqual([]);
    }),
    { seed: 1, numRuns: 150 },
  );
});

test("a bare tox is split, so that its documentation and linters cannot hide what the tests say", async () => {
  const found = await read({
    [CI]: job(["tox"]),
    "tox.ini": "[tox]\nenvlist =\n  py{39,312}, docs\n  flake8\n[testenv]",
  });
  expect(found.commands).toEqual({ test: "TOX_SKIP_ENV='^(docs|flake8)$' tox", lint: "tox -e flake8" });
  expect(found.gates[0].env).toMatchObject({ TOX_SKIP_MISSING_INTERPRETERS: "true" });
  expect(found.omissions).toEqual([
    `\`tox\` with any other Python is left to CI (${CI}:6)`,
    `\`tox -e docs\` builds the documentation (${CI}:6)`,
  ]);
});

test("uv is kept from downloading a Python, and the sandbox gets the one that the matrix names", async () => {
  const steps = [
    "uv tool install --python-preference only-managed --python 3.14 tox",
    "uv python install ${{ matrix.py }}",
  ];
  const found = await read({
    [CI]: job([...steps, "tox -e ${{ matrix.py }}"], '    strategy: { matrix: { py: [pypy3.11, "3.14t", "3.12"] } }'),
  });
  expect(found).toMatchObject({
    tools: { python: "3.12" },
    installs: ["uv tool install tox"],
    commands: { test: "tox -e 3.12" },
  });
});

test.each([
  [
    { run: "uv run --group dev --python ${{ matrix.py }} pytest -p xdist" },
    "3.12 || 3.13",
    "uv run --group dev pytest -p xdist",
  ],
  [{ run: "uv run pytest", env: { UV_PYTHON: "${{ matrix.py }}" } }, "3.12", "uv run pytest"],
])("the Python that uv is asked for is provided: %j", async (step, python, test) => {
  const found = await read({ [CI]: job([step], '    strategy: { matrix: { py: [pypy3.11, "3.12", "3.13"] } }') });
  expect(found).toMatchObject({ tools: { python }, commands: { test } });
});

test("a package manager that a step installs for the machine is a tool", async () => {
  const found = await read({ [CI]: job(["npm i -fg corepack && npm install pnpm@9 --global", "pnpm i", "pnpm test"]) });
  expect(found).toMatchObject({ tools: { pnpm: "9" }, installs: ["pnpm i"] });
});

test("of two modes, the one that is called standard runs", async () => {
  const strategy = "    strategy: { matrix: { mode: [standard, distributed] } }";
  const { commands } = await read({ [CI]: job(["npm test -- --mode ${{ matrix.mode }}"], strategy) });
  expect(commands).toEqual({ test: "npm test -- --mode standard" });
});

test("Go's benchmarks are no gate, unless the same command runs the tests", async () => {
  const steps = ["go test -bench=. ./...", "go test -run='^$' -bench=. -benchmem ./..."];
  const { commands, omissions } = await read({ [CI]: job(steps) });
  expect([commands, omissions]).toEqual([{ test: steps[0] }, [expect.stringContaining("measures")]]);
});

test("a target that only adds something prepares for the checks, and is not one", async () => {
  const { commands } = await read({ [CI]: job(["make add-workspace", "make generate-tests", "go vet ./..."]) });
  expect(commands).toEqual({ prepare: "make add-workspace", test: "make generate-tests", typecheck: "go vet ./..." });
});

test("a recipe of just is judged by what it runs, and gets the Pythons that it names", async () => {
  const justfile = [
    'python := ""',
    'ci *args="-x": (lint "src") # all: of it\n    @uv run -p {{ python }} pytest {{ args }}',
    "lint where:\n\tuv run --python 3.14 ruff check {{ where }}",
    "old:\n\tuv run -p python3.9 pytest",
  ].join("\r\n\r\n");
  const { commands, tools } = await read({ justfile, [CI]: job(["just python=python3.12 ci"]) });
  expect(commands).toEqual({ test: "just python=python3.12 ci" });
  expect(tools).toEqual({ just: "*", python: "3.12", "python3.14": "*" });
});

test("any justfile comes to a bounded list of lines, though it refers to itself", async () => {
  const lines = ["a: b a", "b x='1:2': (a)", `a ${":".repeat(400)}`, "  just a", "\tpytest", "v := 'a: b'", "", "@b:"];
  await fc.assert(
    fc.asyncProperty(fc.array(fc.constantFrom(...lines), { maxLength: 500, size: "large" }), async (some) => {
      const files = filesOf(["justfile"], async () => some.join("\n"));
      const commands = (await justCommands(files, "", ["a", "b"])) ?? [];
      expect(commands.length).toBeLessThanOrEqual(200);
      expect(commands.filter((line) => !/^(just a|pytest)$/.test(line))).toEqual([]);
    }),
    { seed: 1, numRuns: 50 },
  );
});
