import { describe, expect, test } from "vitest";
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
  expect(old.setup).toContain("uploaded-prior-to = 2022-06-24");
  expect(old.omissions).toEqual([expect.stringContaining("released after 2022-06-24")]);
  expect((await read(project, { lastCommit: new Date("2014-01-01") })).tools.python).toBe("<=3.9");
  expect((await read(project)).setup).not.toContain("uploaded-prior-to");
});

test("a target of make is judged by what it runs", async () => {
  const Makefile = "setup:\n\tgo mod tidy\nci: unit\nunit:\n\tgo test ./...\n";
  const { commands } = await read({ Makefile, [CI]: job(["make setup ci"]) });
  expect(commands).toEqual({ test: "make setup ci" });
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
