import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { filesOf } from "../../src/environment/files.ts";
import { findFormatters } from "../../src/environment/formatters.ts";
import { proofWords } from "../../src/thread/wording/proof.ts";
import { readReport } from "../../src/work/baseline/reports/index.ts";
import { findNewTests } from "../../src/work/proof/new-tests.ts";
import { namesOf, verdictOf } from "../../src/work/proof/verdicts.ts";
import { graftRustTests } from "../../src/work/proof/without.ts";
import { findScratch } from "../../src/work/scratch.ts";

const files = (texts) => filesOf(Object.keys(texts), async (path) => texts[path]);
const find = (before, after) =>
  findNewTests(
    Object.keys(after).map((path) => ({ path })),
    files(before),
    files(after),
  );
const recorded = (name) => readFileSync(new URL(`../baseline/recordings/${name}.txt`, import.meta.url), "utf8");

const nested = `describe("sum", () => {
  it("adds", () => {});
  it.skip("later", () => {});
  describe("deep", () => {
    it('works #1', () => {});
    it(
      "breaks",
      () => {},
    );
  });
});`;
const inJs = {
  "sum > adds": "passes",
  "sum > later": "not run",
  "sum > deep > works #1": "passes",
  "sum > deep > breaks": "fails",
};
const junit = `
kody: JUnit reports after exit code 0
<testcase name="adds(int)[1]" classname="a.SumTest" time="0"/>
<testcase name="adds(int)[2]" classname="a.SumTest" time="0">
<failure
<testcase name="zero" classname="a.SumTest" time="0"/>
<testcase name="zero" classname="a.OtherTest" time="0">
<failure`;

test.each([
  ["Node", recorded("node-tap"), "n/a.test.js", nested, inJs],
  ["Vitest", recorded("vitest-verbose"), "v/a.test.mjs", nested, inJs],
  ["Jest", recorded("jest-verbose"), "j/a.test.js", nested, inJs],
  [
    "pytest",
    recorded("pytest-listed"),
    "test_a.py",
    '@pytest.mark.parametrize(\n    "x", ["c"]\n)\ndef test_p(x): pass\ndef test_ok(): pass\nclass TestU:\n    def test_old(self): pass',
    { test_p: "fails", test_ok: "passes", "TestU > test_old": "fails" },
  ],
  [
    "Go",
    recorded("go-listed"),
    "a/a_test.go",
    "func TestMain(m *testing.M) {}\nfunc TestOk(t *testing.T) {}\nfunc TestOld(t *testing.T) {}\nfunc TestSkip(t *testing.T) {}",
    { TestOk: "passes", TestOld: "fails", TestSkip: "not run" },
  ],
  [
    "Cargo",
    recorded("cargo-listed"),
    "src/lib.rs",
    "#[test]\nfn ok() {}\n#[test]\nfn old() {}",
    { ok: "passes", old: "fails" },
  ],
  [
    "Maven",
    junit,
    "src/test/java/a/SumTest.java",
    "class SumTest {\n  @ParameterizedTest\n  @ValueSource(ints = {1, 2})\n  void adds(int a) {}\n  @Test public void zero() {}\n}",
    { "SumTest > adds": "fails", "SumTest > zero": "passes" },
  ],
])("%s: each new test gets what the base's report says of it", async (_runner, output, path, source, expected) => {
  const report = readReport(output);
  const { tests } = await find({}, { [path]: source });
  const passing = [...report.passed, ...report.failed];
  expect(Object.fromEntries(tests.map((it) => [it.name, verdictOf(it, passing, { report, output })]))).toEqual(
    expected,
  );
});

test("a test that the base never reached has failed only if something did not load", async () => {
  const [added] = (await find({}, { "a_test.go": "func TestNew(t *testing.T) {}" })).tests;
  const after = (output) => verdictOf(added, ["m > TestNew"], { output, report: readReport(output) });
  expect(after("FAIL\tm [build failed]\n")).toBe("cannot load");
  expect(after("--- FAIL: TestOld (0.00s)\npanic: boom\nFAIL\tm\t0.1s\n")).toBe("unknown");
});

test("a title is told from its namesakes, and one with a table finds its rows", async () => {
  const source = 'describe("b", () => {\n  it("works", f);\n  it.each([\n    [1],\n  ])("adds %i", f);\n});';
  const { tests } = await find({}, { "x.test.js": source });
  const reported = [
    "x.test.js > a > works",
    "x.test.js > b > works",
    "y.test.js > b > works",
    "x.test.js > b > adds 1",
  ];
  expect(tests.map(({ tests: [test] }) => namesOf(test, reported))).toEqual([[reported[1]], [reported[3]]]);
});

test("a test that was only moved or reformatted is not new, a changed table counts for its file, and source is not a test", async () => {
  const found = await find(
    {
      "a.test.js": "test('x', () => f(1,2))",
      "b_test.go": "var rows = {1}\nfunc TestB() {}",
      "src/test-kit.js": "a()",
    },
    {
      "a.test.js": "",
      "c.test.js": 'test("x", () => f(1, 2));',
      "b_test.go": "var rows = {1, 2}\nfunc TestB() {}",
      "src/test-kit.js": "b()",
    },
  );
  expect(found.tests.map(({ path, name }) => [path, name])).toEqual([["b_test.go", undefined]]);
  expect(found.testPaths).toEqual(["a.test.js", "c.test.js", "b_test.go"]);
});

test("a long string that ends in an odd way does not swallow the tests after it", async () => {
  const source =
    'const help = `a\n"b" ` + "`c`"\n\nfunc (v *value) String() string {}\n\nfunc TestHelp(t *testing.T) {}';
  expect((await find({}, { "a_test.go": source })).tests.map(({ name }) => name)).toEqual(["TestHelp"]);
});

test("Rust's old code gets the new tests", () => {
  const lib = (code, tests) =>
    `fn a() {\n    ${code}\n}\n\n#[cfg(test)]\nmod tests {\n    fn t() {\n        ${tests}\n    }\n}\nfn z() {}\n`;
  const grafted = graftRustTests(
    lib("old_code", "old_test"),
    `#[cfg(test)]\nmod more;\n${lib("new_code", "new_test")}`,
  );
  expect(grafted.match(/(old|new)_\w+|mod \w+|fn z/g)).toEqual([
    "old_code",
    "fn z",
    "mod more",
    "mod tests",
    "new_test",
  ]);
});

test("a long list is counted, with the tests that prove nothing first", () => {
  const proofs = Array.from({ length: 400 }, (_, at) => ({
    paths: ["a.js"],
    name: `t${at}`,
    verdict: at < 399 ? "fails" : "passes",
  }));
  const text = proofWords.tests(proofs);
  expect(text).toMatch(
    /1 test passes without the change\n.*399 tests fail without[\s\S]*Which<\/summary>\n\n- ⚠️ `t399`/,
  );
  expect(text.length).toBeLessThan(6000);
});

test("scratch is what the repository does not keep the like of", async () => {
  const git = { entries: async () => new Map([["dist/index.js"], ["test_cart.py"]]) };
  const suspect = [
    "reproduce_issue.py",
    "src/a.js.orig",
    "coverage/lcov.info",
    "debug2.mjs",
    "FIX_SUMMARY.md",
    "tests/test_repro.py",
  ];
  const fine = [
    "dist/cart.js",
    "test_tax.py",
    "src/debug.js",
    "src/build/plan.js",
    "test/fixtures/a.log",
    "template.js",
  ];
  const changes = [...suspect, ...fine].map((path) => ({ path, status: "added" }));
  expect(await findScratch(git, "base", changes)).toEqual(suspect);
});

test.each([
  [
    "npx prettier -l --single-quote --config a/b.json .",
    'npx prettier --stdin-filepath "$file" --single-quote --config a/b.json',
  ],
  ["uv run black --check -l 100 src", 'uv run black -q --stdin-filename "$file" - -l 100'],
  [".venv/bin/ruff format --check .", '.venv/bin/ruff format --force-exclude --stdin-filename "$file"'],
  ["pnpm exec biome ci", 'pnpm exec biome format --stdin-file-path "$file"'],
  ["pip install black", undefined],
  ["ruff check .", undefined],
])("the formatter in `%s`", async (command, expected) => {
  expect((await findFormatters(files({}), [{ command }]))[0]?.command).toBe(expected);
});
