import { describe, expect, test } from "vitest";
import { parseRepoConfig } from "../../src/config/repo-config.ts";
import { needsOf } from "../../src/environment/toolchains.ts";
import { detectProject, missingTests } from "../../src/workspace/index.ts";
import { createOrigin } from "../git/origin.ts";

async function detect(files, settings = {}) {
  const { mirror, head } = await createOrigin(files);
  await mirror.ensure(head);
  return detectProject(mirror, {
    trustedCommit: head,
    config: parseRepoConfig(JSON.stringify(settings)).config,
    secrets: {},
  });
}

const commands = ({ setup, build, gates }) => ({
  setup,
  build,
  ...Object.fromEntries(gates.map(({ name, command }) => [name, command])),
});
const node = (manifest) => ({ "package.json": JSON.stringify(manifest) });
const withDependency = { dependencies: { a: "1" }, scripts: { test: "jest" } };
const pytest = ".venv/bin/python -m pytest";

describe("detection", () => {
  test.each([
    ["nothing", { "README.md": "" }, {}],
    ["a broken manifest", { "package.json": "{" }, {}],
    ["npm's placeholder", node({ scripts: { test: 'echo "Error: no test specified" && exit 1' } }), {}],
    [
      "nothing to install, with a BOM",
      { "package.json": '\uFEFF{"scripts":{"test":"node --test"}}' },
      { test: "npm test" },
    ],
    [
      "scripts that rewrite",
      node({ scripts: { lint: "npm run fix", fix: "eslint --fix .", format: "prettier --write ." } }),
      {},
    ],
    ["a hook installer", node({ scripts: { prepare: "husky" } }), {}],
    ["a build", node({ scripts: { prepare: "husky && tsc" } }), { build: "npm run prepare" }],
    [
      "npm with no lockfile",
      node(withDependency),
      { setup: expect.stringContaining("--no-package-lock"), test: "npm test" },
    ],
    [
      "npm",
      { ...node(withDependency), "package-lock.json": "" },
      { setup: expect.stringMatching(/^npm ci/), test: "npm test" },
    ],
    [
      "pnpm",
      { ...node(withDependency), "pnpm-lock.yaml": "" },
      { setup: "pnpm install --frozen-lockfile", test: "pnpm test" },
    ],
    [
      "yarn 4",
      { ...node({ ...withDependency, packageManager: "yarn@4.1.0" }), "yarn.lock": "" },
      { setup: "yarn install --immutable", test: "yarn test" },
    ],
    [
      "bun",
      { ...node(withDependency), "bun.lock": "" },
      { setup: "bun install --frozen-lockfile", test: "bun run test" },
    ],
    [
      "bun's own runner",
      { ...node({ devDependencies: { a: "1" } }), "bun.lock": "", "a.test.ts": "" },
      { setup: "bun install --frozen-lockfile", test: "bun test" },
    ],
    [
      "files that would stall a careless pattern",
      {
        ...node({ scripts: { fmt: "prettier ".repeat(100_000) } }),
        "setup.py": "a".repeat(1_000_000),
        ".gitmodules": "\n".repeat(1_000_000),
      },
      { setup: expect.stringContaining("pip install") },
    ],
    ["unittest", { "tests/test_a.py": "import unittest" }, { test: "python3 -m unittest discover -s tests" }],
    [
      "pip",
      {
        "pyproject.toml":
          '[project]\nname="a"\n[project.optional-dependencies]\ntest=["ruff>=1"]\ndocs=[]\n[tool.ruff]\n[tool.mypy]',
        "test_a.py": "",
      },
      {
        setup: expect.stringMatching(/pip install .*-e '\.\[test\]' pytest$/),
        test: pytest,
        lint: ".venv/bin/ruff check --no-fix .",
      },
    ],
    [
      "uv",
      { "pyproject.toml": '[project]\nname="a"\n[dependency-groups]\ndev=["pytest"]', "uv.lock": "", "test_a.py": "" },
      { setup: "uv sync --frozen --group dev", test: pytest },
    ],
    [
      "Poetry",
      { "pyproject.toml": '[tool.poetry.dev-dependencies]\npytest = "8"', "test_a.py": "" },
      { setup: expect.stringMatching(/poetry install --no-interaction$/), test: pytest },
    ],
    [
      "Go beside a stray Python test",
      { "go.mod": "", "tools/test_a.py": "" },
      { setup: expect.stringMatching(/^go mod download/), typecheck: "go vet ./...", test: "go test ./..." },
    ],
    [
      "a submodule named by SSH",
      { ".gitmodules": '[submodule "a"]\r\n\tpath = a\r\n\turl = git@git.test:ada/a.git\r\n' },
      { setup: expect.stringContaining("git -c url.https://git.test/.insteadOf=git@git.test: submodule update") },
    ],
    ["Cargo", { "Cargo.toml": "" }, { setup: expect.stringMatching(/^cargo fetch/), test: "cargo test --workspace" }],
    [
      "Maven",
      { "pom.xml": "" },
      { setup: expect.stringMatching(/^mvn (?!.*skipTests).*#noSuchMethod/), test: "mvn -B -ntp test" },
    ],
    [
      "Gradle",
      { "build.gradle.kts": "", gradlew: "" },
      { setup: expect.stringContaining("test --tests NoSuchTest"), test: expect.stringMatching(/gradlew .* test$/) },
    ],
  ])("of %s", async (_, files, expected) => {
    expect(commands(await detect(files))).toEqual(expected);
  });

  test("names the folders that an install copies", async () => {
    const folders = Object.fromEntries([..."abcdefg"].map((name) => [`libs/${name}/package.json`, "{}"]));
    const { setup } = await detect(
      {
        ...folders,
        "yarn.lock": '"a@file:./libs/a":\n"gone@file:../gone":\n"linked@link:libs/g":',
        "pnpm-lock.yaml": "  b@file:libs/b:\n  self@file:.:",
        "bun.lock": '"c": ["c@file:libs/c", {}]',
        "uv.lock": 'source = { directory = "libs/d" }\nsource = { editable = "libs/g" }',
        "poetry.lock": 'type = "directory"\r\nurl = "libs/e"',
        "requirements-dev.txt": "-e ./libs/g\n./libs/f/[extra]\n",
      },
      { setup: "install" },
    );
    expect(setup.match(/\w(?=\/\*\*)/g).sort()).toEqual([..."abcdef"]);
  });

  test("gives way to the config, and keeps the gates in order", async () => {
    const scripts = { format: "prettier --check .", lint: "eslint .", test: "node tools/run.js", typecheck: "tsc" };
    const project = await detect(node({ ...withDependency, scripts }), {
      setup: "",
      quality: { lint: "", typecheck: "./check.sh" },
    });
    expect(project.setup).toBeUndefined();
    expect(project.gates.map(({ command }) => command)).toEqual(["./check.sh", "npm test", "npm run format"]);
    const steering = ["check.sh", "tools/run.js", "web/vitest.config.ts", "package.json"];
    expect([...steering, "src/a.ts"].filter(project.steersGates)).toEqual(steering);
  });
});

test.each([
  [
    { setup: "A=1 pnpm install && { cargo fetch || true; }", quality: { testUnit: "vitest; echo 'a; go'" } },
    ["pnpm", "rust"],
  ],
  [{ setup: "npm i -g pnpm@9 && pnpm install" }, ["node"]],
  [{ quality: { testUnit: "./gradlew test" } }, ["java"]],
  [{ quality: { testUnit: "CC=clang make" } }, ["make", "clang"]],
  [{ env: { CXX: "clang++" } }, ["clang"]],
  [{ env: { CC: "clang-14" } }, []],
])("the toolchains that %j calls are asked for", async (settings, tools) => {
  expect(Object.keys(needsOf(await detect({ a: "" }, settings)).tools)).toEqual(tools);
});

test("added files need the test that the first matching rule names", () => {
  const rules = [
    { pattern: "app/[id]/**/*.ts", requireSibling: "{name}.spec{ext}" },
    { pattern: "**/*.ts", requireSibling: "{name}.test{ext}" },
    { pattern: "*.py", requireSibling: "test_{name}{ext}" },
  ];
  const added = ["app/[id]/route.ts", "a.ts", "a.test.ts", "b.ts", "c.py", "test_c.py", "lib/d.py"];
  const changes = [...added.map((path) => ({ path, status: "added" })), { path: "old.ts", status: "modified" }];
  expect(missingTests(changes, rules)).toEqual([
    { path: "app/[id]/route.ts", expected: "app/[id]/route.spec.ts" },
    { path: "b.ts", expected: "b.test.ts" },
  ]);
});
