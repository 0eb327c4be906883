import { expect, test } from "vitest";
import { narrow } from "../../src/work/baseline/narrow.ts";

const paths = [
  "pkg/sum.py",
  "tests/test_sum.py",
  "tests/test_other.py",
  "a/a.go",
  "src/a.js",
  "Sum.java",
  "SumTest.java",
];
const narrowed = (command, changed, commands = [command]) =>
  narrow({ name: "test", command }, commands, { base: "abc", changed: [changed], paths })?.command;

test("a slow suite is cut down to the tests of what changed", () => {
  expect(narrowed("pytest --cov pkg -q tests/", "pkg/sum.py")).toBe("pytest --cov pkg -q ./tests/test_sum.py");
  expect(narrowed("tox -e py", "pkg/sum.py", ["pytest {posargs}"])).toBe("tox -e py -- ./tests/test_sum.py");
  expect(narrowed("go test -race ./...", "a/a.go")).toBe("go test -race ./a");
  expect(narrowed("npm test", "src/a.js", ["jest --ci"])).toBe("npm test -- --findRelatedTests ./src/a.js");
  expect(narrowed("pnpm test", "src/a.js", ["vitest run"])).toBe("pnpm test --changed abc");
  expect(narrowed("mvn test", "Sum.java")).toContain("-Dtest=SumTest");
});

test("it stays whole if no test is known to be affected, or the runner cannot be told", () => {
  expect(narrowed("pytest", "src/a.js")).toBeUndefined();
  expect(narrowed("make test", "pkg/sum.py")).toBeUndefined();
  expect(narrowed("pytest | tee log", "pkg/sum.py")).toBeUndefined();
});
