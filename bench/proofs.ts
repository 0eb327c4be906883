import { call, submit } from "../sim/model/index.ts";
import { startRig } from "./rig.ts";

/**
 * Tries the proof of new tests and the formatter with each real runner, through the real service. The agent fixes `add`,
 * sloppily laid out, and writes one test that shows the bug and one that would pass anyway. In a second task its test
 * calls a function that the base lacks. It downloads the runners.
 *
 * script/bench proofs [NAME...]
 */
type Files = Record<string, string>;

interface Project {
  base: Files;
  fix: Files;
  /** Adds `twice`, with a test. */
  feature: Files;
  /** What the formatter must have made of the fix. */
  formatted?: [path: string, text: string];
}

function javascript(script: string, header: string, devDependencies: Files, format?: string): Project {
  const isCommonJs = script === "jest";
  const source = (body: string, names = "add") =>
    `${body}\n${isCommonJs ? `module.exports = { ${names} };` : `export { ${names} };`}\n`;
  const suite = (names: string, tests: string) =>
    isCommonJs
      ? `const assert = require("assert");\nconst { ${names} } = require("./add.js");\n\n${tests}`
      : `${header}\nimport assert from "node:assert";\nimport { ${names} } from "./add.js";\n\n${tests}`;
  const test = (title: string, claim: string) => `  test("${title}", () => {\n    assert(${claim});\n  });\n`;
  const group = (title: string, ...tests: string[]) => `describe("${title}", () => {\n${tests.join("")}});\n`;
  const old = group("zero", test("shows the bug", "add(0, 0) === 0"));
  const manifest = { type: isCommonJs ? "commonjs" : "module", scripts: { test: script, format }, devDependencies };
  return {
    base: {
      "package.json": JSON.stringify(manifest),
      "add.js": source("const add = (a, b) => a - b;"),
      "add.test.js": suite("add", old),
    },
    fix: {
      "add.js": source("const add = (a,b) => a+b"),
      "add.test.js": suite(
        "add",
        old + group("sums", test("shows the bug", "add(2, 3) === 5"), test("proves nothing", "add(2, 0) === 2")),
      ),
    },
    feature: {
      "add.js": source("const add = (a, b) => a - b;\nconst twice = (a) => 2 * a;", "add, twice"),
      "twice.test.js": suite("twice", group("twice", test("doubles", "twice(2) === 4"))),
    },
    ...(format && { formatted: ["add.js", "(a, b) => a + b;"] }),
  };
}

function python(formatter: string, config: string): Project {
  const test = (name: string, claim: string) => `\n\ndef test_${name}():\n    assert ${claim}\n`;
  const old = `import pytest\n\nfrom calc import add\n${test("zero", "add(0, 0) == 0")}`;
  const table =
    '\n\n@pytest.mark.parametrize("b", [0, 3])\ndef test_shows_the_bug(b):\n    assert add(2, b) == 2 + b\n';
  const buggy = "def add(a, b):\n    return a - b\n";
  return {
    base: {
      "requirements.txt": `pytest\n${formatter}\n`,
      "pyproject.toml": config,
      "calc.py": buggy,
      "tests/test_calc.py": old,
    },
    fix: {
      "calc.py": "def add(a,b):\n    return a+b\n",
      "tests/test_calc.py": old + table + test("proves_nothing", "add(2, 0) == 2"),
    },
    feature: {
      "calc.py": `${buggy}\n\ndef twice(a):\n    return 2 * a\n`,
      "tests/test_twice.py": `from calc import twice\n${test("doubles", "twice(2) == 4")}`,
    },
    formatted: ["calc.py", "return a + b"],
  };
}

function go(): Project {
  const test = (name: string, wrong: string) =>
    `\nfunc Test${name}(t *testing.T) {\n\tif ${wrong} {\n\t\tt.Fail()\n\t}\n}\n`;
  const old = `package calc\n\nimport "testing"\n${test("Zero", "Add(0, 0) != 0")}`;
  const buggy = "package calc\n\nfunc Add(a, b int) int { return a - b }\n";
  return {
    base: { "go.mod": "module example.com/m\n\ngo 1.20\n", "calc/calc.go": buggy, "calc/calc_test.go": old },
    fix: {
      "calc/calc.go": "package calc\n\nfunc Add(a,b int) int { return a+b }\n",
      "calc/calc_test.go": old + test("ShowsTheBug", "Add(2, 3) != 5") + test("ProvesNothing", "Add(2, 0) != 2"),
    },
    feature: {
      "calc/calc.go": `${buggy}\nfunc Twice(a int) int { return 2 * a }\n`,
      "calc/calc_test.go": old + test("Doubles", "Twice(2) != 4"),
    },
    formatted: ["calc/calc.go", "return a + b"],
  };
}

function cargo(): Project {
  const test = (name: string, claim: string) =>
    `\n    #[test]\n    fn ${name}() {\n        assert!(${claim});\n    }\n`;
  const add = (body: string) => `pub fn add(a: i32, b: i32) -> i32 {\n    ${body}\n}\n`;
  const lib = (code: string, tests = "") =>
    `${code}\n#[cfg(test)]\nmod tests {\n    use super::*;\n${test("zero", "add(0, 0) == 0")}${tests}}\n`;
  return {
    base: {
      "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
      ".gitignore": "target\nCargo.lock\n",
      "rustfmt.toml": "",
      "src/lib.rs": lib(add("a - b")),
    },
    fix: {
      "src/lib.rs": lib(add("a+b"), test("shows_the_bug", "add(2, 3) == 5") + test("proves_nothing", "add(2, 0) == 2")),
    },
    feature: {
      "src/lib.rs": lib(`${add("a - b")}\npub fn twice(a: i32) -> i32 {\n    2 * a\n}\n`),
      "tests/twice.rs": "#[test]\nfn doubles() {\n    assert_eq!(calc::twice(2), 4);\n}\n",
    },
    formatted: ["src/lib.rs", "a + b"],
  };
}

function maven(): Project {
  const [main, tests] = ["src/main/java/Calc.java", "src/test/java/CalcTest.java"];
  const calc = (body: string, more = "") =>
    `class Calc {\n  static int add(int a, int b) { return ${body}; }\n${more}}\n`;
  const test = (name: string, claim: string) => `  @Test\n  void ${name}() {\n    assertTrue(Calc.${claim});\n  }\n`;
  const suite = (more = "") =>
    `import static org.junit.jupiter.api.Assertions.*;\nimport org.junit.jupiter.api.Test;\n\nclass CalcTest {\n${test("zero", "add(0, 0) == 0")}${more}}\n`;
  const pom = `<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>calc</artifactId><version>1</version>
    <properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
    <dependencies><dependency><groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter</artifactId><version>5.10.2</version><scope>test</scope></dependency></dependencies>
    <build><plugins><plugin><artifactId>maven-surefire-plugin</artifactId><version>3.2.5</version></plugin></plugins></build></project>`;
  return {
    base: { "pom.xml": pom, ".gitignore": "target\n", [main]: calc("a - b"), [tests]: suite() },
    fix: {
      [main]: calc("a + b"),
      [tests]: suite(test("showsTheBug", "add(2, 3) == 5") + test("provesNothing", "add(2, 0) == 2")),
    },
    feature: {
      [main]: calc("a - b", "  static int twice(int a) { return 2 * a; }\n"),
      [tests]: suite(test("doubles", "twice(2) == 4")),
    },
  };
}

const projects: Record<string, Project> = {
  node: javascript("node --test", 'import { describe, test } from "node:test";', {}),
  vitest: javascript(
    "vitest run",
    'import { describe, test } from "vitest";',
    { vitest: "3", prettier: "3" },
    "prettier --write .",
  ),
  jest: javascript("jest", "", { jest: "29", "@biomejs/biome": "2" }, "biome format --write ."),
  pytest: python("ruff", "[tool.ruff.format]\n"),
  "pytest-black": python("black", "[tool.black]\n"),
  go: go(),
  cargo: cargo(),
  maven: maven(),
};

const machine = Object.entries(process.env).filter(([name]) =>
  /^HOME$|_(HOME|ROOT)$|CERT|CA_?(BUNDLE|INFO)/.test(name),
);
const rig = await startRig({ ...(Object.fromEntries(machine) as Record<string, string>), KODY_BASELINE: "off" });
try {
  const names = process.argv.slice(2);
  console.log(
    "| Runner | Shows the bug | Proves nothing | Agent told | Calls new code | Formatted |\n|---|---|---|---|---|---|",
  );
  for (const [name, { base, fix, feature, formatted }] of Object.entries(projects)) {
    if (names.length > 0 && !names.includes(name)) continue;
    const repo = await rig.createRepo(name, base);
    async function implement(files: Files) {
      const writes = Object.entries(files).map(([path, content]) => call("write", { path, content }));
      const task = await rig.task(repo, [...writes, submit({ summary: "Done." })]);
      await (await task.start()).end;
      const [pull] = (await repo.pulls()).filter(({ head }) => head.ref.startsWith(`${task.number}-`));
      const verdict = (test: RegExp) =>
        /(fails|passes) without the change(, but only)?|was not seen|gave no result/.exec(
          pull?.body?.split("\n").find((line) => test.test(line)) ?? "",
        )?.[0];
      return { pull, verdict, remarks: task.requests.length - writes.length - 1 };
    }
    const [fixed, added] = [await implement(fix), await implement(feature)];
    const [shows, idle, calls] = [
      fixed.verdict(/shows.?the.?bug/i),
      fixed.verdict(/proves.?nothing/i),
      added.verdict(/doubles/i),
    ];
    const isFormatted = formatted && (await repo.read(formatted[0], fixed.pull?.head.ref))?.includes(formatted[1]);
    console.log(`| ${name} | ${shows} | ${idle} | ${fixed.remarks} | ${calls} | ${isFormatted ?? ""} |`);
    const holds =
      shows === "fails without the change" && idle === "passes without the change" && calls?.startsWith("fails");
    if (!holds || fixed.remarks !== 1 || added.remarks !== 0 || isFormatted === false) {
      console.error(fixed.pull?.body, added.pull?.body);
      process.exitCode = 1;
    }
  }
} finally {
  await rig.close();
}
