import { describe, expect, test } from "vitest";
import { affectedGates } from "../../src/environment/affected.ts";
import { CI, job, read } from "./read.ts";

describe("a database that only the tests speak of", () => {
  const project = {
    "package.json": JSON.stringify({ scripts: { test: "mocha" }, devDependencies: { pg: "8", ioredis: "5" } }),
    "test/db.js": `connect(process.env.SHOP_PG_URL ?? "postgres://ada:pw@localhost:5433/shop"); process.env.API_URL`,
  };

  test("gets their login, and fills the variables that they read", async () => {
    const { services, env } = await read(project);
    const login = { POSTGRES_USER: "ada", POSTGRES_DB: "shop" };
    expect(services).toMatchObject([{ kind: "postgres", ports: [5433, 5432], env: login }]);
    expect(env).toEqual({ SHOP_PG_URL: "postgresql://ada:pw@localhost:5433/shop", PGUSER: "ada", PGDATABASE: "shop" });
  });

  test.each([
    ["CI runs the tests without it", { [CI]: job(["npm test"]) }],
    ["the config turns it off", { "kody.config.json": '{ "services": { "postgres": "" } }' }],
    ["no manifest names a driver", { "package.json": "{}" }],
  ])("is not started where %s", async (_, more) => {
    const { services, env } = await read({ ...project, ...more });
    expect([services, env.PGUSER]).toEqual([[], undefined]);
  });
});

test("a Python project that has lain still for a year gets the Python and the packages of its last day", async () => {
  const project = { "setup.py": "", "test_a.py": "" };
  const old = await read(project, { lastCommit: new Date("2022-06-23T12:00Z") });
  expect(old.tools.python).toBe("<=3.10");
  expect(old.setup).toContain("PIP_UPLOADED_PRIOR_TO=2022-06-24");
  expect(old.omissions).toEqual([expect.stringContaining("released after 2022-06-24")]);
  expect((await read(project, { lastCommit: new Date("2014-01-01") })).tools.python).toBe("<=3.9");
  expect((await read(project)).setup).not.toContain("UPLOADED_PRIOR_TO");
});

test("so does an install that a script of its own makes", async () => {
  const steps = [{ uses: "actions/setup-python@v5" }, { name: "Install", run: "scripts/install" }, "pytest"];
  const { setup } = await read({ [CI]: job(steps) }, { lastCommit: new Date("2022-06-23") });
  expect(setup).toMatch(/scripts\/install'\n\(.*PRIOR_TO=2022-06-24/);
});

test("its tox gets the packages of that day too", async () => {
  const project = { "setup.py": "", [CI]: job(["pip install tox", "tox -e py-xdist"]) };
  const { setup } = await read(project, { lastCommit: new Date("2022-06-23") });
  expect(setup).toMatch(/tox -e py-xdist --notest'\n\(.*PRIOR_TO=2022-06-24.*VIRTUALENV_EXTRA_SEARCH_DIR/);
  expect((await read(project)).setup).not.toContain("--notest");
});

test("such an install takes today's packages where the old ones will not do, and a lockfile is left to decide", async () => {
  const lastCommit = new Date("2022-06-23");
  const manifest = { "package.json": '{ "dependencies": { "a": "1" } }' };
  expect((await read(manifest, { lastCommit })).setup).toMatch(
    /before=2022-06-24.*bash -c "\$step"\) \|\| bash -c "\$step"/,
  );
  expect((await read({ ...manifest, "package-lock.json": "{}" }, { lastCommit })).setup).not.toContain("before");
});

test("Ubuntu's Valkey comes from conda-forge", async () => {
  const { tools, packages } = await read({ [CI]: job(["sudo apt-get install -y valkey-server jq", "make test"]) });
  expect([tools["valkey-server"], packages]).toEqual(["*", ["jq"]]);
});

test("a target of make is judged by what it runs", async () => {
  const Makefile = "setup:\n\tgo mod tidy\nci: unit\nunit:\n\tgo test ./...\n";
  const { commands } = await read({ Makefile, [CI]: job(["make setup ci"]) });
  expect(commands).toEqual({ test: "make setup ci" });
});

test("a linter on the newest Node does not take the tests there, where they name others", async () => {
  const node = (version) => ({ uses: "actions/setup-node@v4", with: { "node-version": version } });
  const strategy = "    strategy: { matrix: { node: [18, 20, latest] } }";
  const { tools, commands, omissions } = await read({
    [CI]: job([node(`$\{{ matrix.node }}`), "npm test"], strategy),
    ".github/workflows/lint.yml": job([node("latest"), "npm run lint"]),
  });
  expect([tools.node, commands]).toEqual(["18 || 20", { test: "npm test", lint: "npm run lint" }]);
  expect(omissions).toContainEqual(expect.stringContaining("with node >=24 runs with the tests' version"));
});

test("Gradle's wrapper serves only if the repository has it", async () => {
  const files = { [CI]: job(["gradle wrapper", "./gradlew test"]) };
  expect((await read(files)).commands).toEqual({ test: "gradle test" });
  const withJar = { ...files, "gradle/wrapper/gradle-wrapper.jar": "" };
  expect((await read(withJar)).commands).toEqual({ test: "bash gradlew test" });
});

test("a call is judged with the values of its variables", async () => {
  const step = { run: '$BUILD test --target="$TARGET"', env: { BUILD: "cargo", TARGET: `$\{{ matrix.target }}` } };
  const strategy = "    strategy: { matrix: { target: [x86_64-unknown-linux-gnu, i686-unknown-linux-musl] } }";
  const { gates, tools } = await read({ [CI]: job([step], strategy) });
  expect([gates, tools.rust]).toMatchObject([[{ kind: "test", env: { TARGET: "x86_64-unknown-linux-gnu" } }], "*"]);
});

test.each([
  { run: `jq -e 'all(.result == "success")' <<<'$\{{ toJson(needs) }}'` },
  { run: '[ "$RESULT" = success ]', env: { RESULT: `$\{{ needs.test.result }}` } },
])("a step that sums up other jobs is no check: %j", async (step) => {
  expect(await read({ [CI]: job([step]) })).toMatchObject({ gates: [], omissions: [] });
});

test("a step that also reads another job's result is still a check", async () => {
  const step = { run: "npm run test:e2e", env: { BUILD: `$\{{ needs.build.result }}` } };
  expect((await read({ [CI]: job([step]) })).commands).toEqual({ test: "npm run test:e2e" });
});

test("a second Python in one job is named as not checked, and an option of the program that uv runs stays", async () => {
  const steps = ["uv run --python 3.9 pytest", "uv run --python 3.13 pytest", "uv run --frozen nox --python 3.9"];
  expect(await read({ [CI]: job(steps) })).toMatchObject({
    tools: { python: "3.9" },
    commands: { test: "uv run pytest", "test 2": "uv run --frozen nox --python 3.9" },
    omissions: [expect.stringContaining("`uv run --python 3.13 pytest` needs a second Python")],
  });
});

test("a workflow for coverage does not run the tests again", async () => {
  const { commands } = await read({ [CI]: job(["pytest"]), ".github/workflows/coverage.yml": job(["pytest --cov"]) });
  expect(commands).toEqual({ test: "pytest" });
  const both = await read({ [CI]: job(["pytest"]), ".github/workflows/tests-and-coverage.yml": job(["pytest api"]) });
  expect(Object.values(both.commands)).toEqual(["pytest", "pytest api"]);
});

test("an install needs no sudo, and Poetry's action names its environment", async () => {
  const poetry = { uses: "snok/install-poetry@v1", with: { "virtualenvs-in-project": true } };
  const steps = ["sudo npm install -g jshint", poetry, "source $VENV\npytest"];
  expect(await read({ [CI]: job(steps) })).toMatchObject({
    installs: ["npm install -g jshint", "pip install poetry\npoetry config virtualenvs.in-project true"],
    gates: [{ env: { VENV: ".venv/bin/activate" } }],
  });
});

test("of a matrix, an entry runs that does what most do", async () => {
  const strategy = "    strategy: { matrix: { env: [py311, py311-freeze, py312] } }";
  const { commands } = await read({ [CI]: job([`tox -e $\{{ matrix.env }}`], strategy) });
  expect(commands.test).toMatch(/^tox -e py31\d$/);
});

test("golangci-lint runs at its action's version, and a job that fixes the code is no gate", async () => {
  const { tools, commands } = await read({
    [CI]: job([{ uses: "golangci/golangci-lint-action@v6" }]),
    ".github/workflows/fix.yml": job(["npm run lint:fix", { uses: "autofix-ci/action@v1" }]),
  });
  expect([tools["golangci-lint"], commands]).toEqual(["1", { lint: "golangci-lint run" }]);
});

test("a Go module is checked for its neighbour's changes only if it builds from that folder", async () => {
  const { gates } = await read({
    "go.mod": "module shop",
    "apart/go.mod": "module apart\nrequire shop v1.0.0",
    "linked/go.mod": "module linked\nreplace shop => ../",
  });
  const tests = affectedGates(gates, ["shop.go"]).filter(({ kind }) => kind === "test");
  expect(tests.map(({ name }) => name)).toEqual(["test", "test (linked)"]);
});

test("C with no tests is at least compiled, and Maven is as new as its wrapper", async () => {
  expect((await read({ Makefile: "all:\n\tcc a.c", "a.c": "" })).commands).toEqual({ typecheck: "make" });
  const wrapper = { ".mvn/wrapper/maven-wrapper.properties": "distributionUrl=https://x/apache-maven-3.9.6-bin.zip" };
  expect((await read({ "pom.xml": "", ...wrapper })).tools.maven).toBe("^3.9");
});
