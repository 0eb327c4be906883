import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { filesOf } from "../../src/environment/files.ts";
import { chainOf, findStop, readChain } from "../../src/work/baseline/commands.ts";
import { goPast, wentPast } from "../../src/work/baseline/go-past.ts";
import { readReport } from "../../src/work/baseline/reports/index.ts";
import { setAside } from "../../src/work/unchecked.ts";

const texts = {
  Makefile: [
    "RUNNER ?= pytest",
    "ci: build\n\t@$(RUNNER) \\\n\t  tests\n\t@echo done",
    "build:\n\tpython -m build",
    "all: ci\n# and then\n\tflake8",
    "each:\n\tfor d in a b; do pytest $$d; done",
  ].join("\n"),
  "tox.ini": [
    "[testenv]\ncommands =\n  coverage run -m pytest\n  typed: mypy\n  coverage xml",
    "[testenv:both]\ncommands = pytest\n  flake8",
  ].join("\n"),
  "scripts/test": "#!/bin/sh\nflake8\npytest\n",
  "package.json": JSON.stringify({
    scripts: { test: "run-s 'test:*'", "test:py": "pytest", "test:lint": "eslint .", all: "pnpm -r test" },
  }),
};
const files = filesOf(Object.keys(texts), async (path) => texts[path]);
const report = { of: "tests", tools: ["pytest"] };

test.each([
  ["flake8 && pytest", undefined],
  ["pytest && flake8", { failed: "pytest", next: "flake8" }],
  ["pytest && cd sub && pytest", { failed: "", next: "pytest" }],
  ["make ci", undefined],
  ["make", undefined],
  ["make all RUNNER=py.test", { failed: expect.stringMatching(/^py\.test +tests$/), next: "flake8" }],
  ["make each", { failed: "", next: "the rest of make each" }],
  ["make -C sub ci", { failed: "", next: "the rest of make -C sub ci" }],
  ["uv run tox -e py311", undefined],
  ["tox -e py311-typed", { failed: "coverage run -m pytest", next: "mypy" }],
  ["tox -e both", { failed: "pytest", next: "flake8" }],
  ["CI=1 ./scripts/test", undefined],
  ["bash ci.sh", { failed: "", next: "the rest of bash ci.sh" }],
  ["npm test", { failed: "pytest", next: "eslint ." }],
  ["npm run all", { failed: "", next: "the rest of pnpm -r test" }],
])("what a failing test keeps from running in %s", async (command, stop) => {
  expect(findStop(await chainOf(files, { name: "test", command }), report)).toEqual(stop);
});

test("any Makefile or tox config comes to a bounded list of commands, though it refers to itself", async () => {
  const lines = [
    `A = ${"$(A) ".repeat(150)}`,
    "ci: ci $(A)",
    "$(A): ci",
    "\t$(A)",
    "\t$(MAKE) ci",
    "\ttox",
    "\t\\",
    "",
  ];
  lines.push("[testenv]", "commands = [", `  ["make"], ${"#".repeat(60)}`, "commands = make ci", "  a,!b: tox -e a");
  await fc.assert(
    fc.asyncProperty(fc.array(fc.constantFrom(...lines), { minLength: 6 }), async (some) => {
      const both = filesOf(["Makefile", "tox.ini"], async () => some.join("\n"));
      expect((await chainOf(both, { command: "make ci && tox" })).length).toBeLessThan(2000);
    }),
    { seed: 1, numRuns: 25 },
  );
});

test("a gate goes past a command in its own text and in a Makefile, and past no other of a like name", async () => {
  const cwd = await mkdtemp(join(tmpdir(), "kody-chain-"));
  onTestFinished(() => rm(cwd, { recursive: true }));
  await writeFile(join(cwd, "Makefile"), "false:\n\t@echo a false start && false && echo made\n\t@exit 3\n");
  const { command } = goPast(
    { name: "test", command: "ls absent\nmake false" },
    { commands: ["ls absent", "false"], scripts: [] },
  );
  const { stdout, stderr } = await execa("bash", ["-ec", command.replaceAll("/tmp/", `${cwd}/`)], {
    cwd,
    reject: false,
  });
  expect(stdout.split("\n")).toEqual([wentPast(1), "a false start", wentPast(2), "made"]);
  expect(stderr).toMatch(/^make.*Error 3$/);
});

test("a gate goes past a command in a shell script, whose later commands still decide", async () => {
  const cwd = await mkdtemp(join(tmpdir(), "kody-chain-"));
  onTestFinished(() => rm(cwd, { recursive: true }));
  const texts = {
    "check.sh": '#!/bin/sh -e\nWHAT=absent\nif true; then\n\tls "$WHAT"\nfi\necho linted\n./each.sh\n',
    "each.sh": '#!/bin/sh -e\nfor WHAT in absent; do\n  ls "$WHAT"\ndone\n',
  };
  for (const [name, text] of Object.entries(texts)) await writeFile(join(cwd, name), text, { mode: 0o755 });
  const gate = { name: "lint", command: "./check.sh" };
  const { scripts } = await readChain(
    filesOf(Object.keys(texts), async (path) => texts[path]),
    gate,
  );
  const { command } = goPast(gate, { commands: ['ls "$WHAT"'], scripts });
  const { stdout, exitCode } = await execa("bash", ["-ec", command.replaceAll("/tmp/", `${cwd}/`)], {
    cwd,
    reject: false,
  });
  expect([stdout.split("\n"), exitCode]).toEqual([[wentPast(1), "linted"], 2]);
});

test("the gates after a build that failed are named as not run", () => {
  const gates = ["build", "test"].map((name) => ({ name, kind: name }));
  const { ran, notChecked } = setAside(gates, [{ name: "build", passed: false, output: "error" }], []);
  expect([ran.length, notChecked.map(({ text }) => text)]).toEqual([1, ["`test` did not run, since `build` failed"]]);
});

test("a second environment of tox that fails may have failed for anything", () => {
  const output = "= short test summary info =\nFAILED a.py::b\n1 failed, 5 passed in 1s\n  py311: FAIL code 1\n";
  expect(readReport(output).isWhole).toBe(true);
  expect(readReport(`${output}  spelling: FAIL code 1\n`).isWhole).toBe(false);
});

test("a linter that dies alike on the base is not checked, and one that the change kills has failed", () => {
  const result = (output) => [{ name: "lint", passed: false, output }];
  const dies = result("TypeError: context.getScope is not a function\n");
  const ran = (kind, base) => setAside([{ name: "lint", kind }], dies, base).ran.length;
  expect([ran("lint", dies), ran("lint", result("Error: other")), ran("lint", []), ran("test", dies)]).toEqual([
    0, 1, 1, 1,
  ]);
});

test("tests that need Docker are not checked, as long as other tests of their project pass", () => {
  const gates = ["unit", "containers"].map((name) => ({ name, kind: "test" }));
  const stuck = {
    name: "containers",
    passed: false,
    output: "Error: Could not find a working container runtime strategy",
  };
  const asideWhere = (passed) =>
    setAside(gates, [{ name: "unit", passed, output: "" }, stuck], [stuck]).notChecked.length;
  expect([asideWhere(true), asideWhere(false)]).toEqual([1, 0]);
});
