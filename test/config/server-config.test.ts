import { expect, test } from "vitest";
import { grantsFor, personalCap, serverConfigSchema } from "../../src/config/server-config.ts";
import { describeIssues } from "../../src/errors.ts";

test("an owner's pattern grants to all of its repositories, under each one's own entry", () => {
  const config = serverConfigSchema.parse({
    hosts: ["all.test"],
    repositories: {
      "acme/site": { hosts: ["site.test"], secrets: { A: "site" }, githubToken: false, mounts: ["/opt/sdk/"] },
      "Acme/*": { hosts: ["acme.test"], secrets: { A: "acme", B: "acme" }, githubToken: true },
      "acme/shop": { budgets: { run: 1 } },
    },
  });
  expect(grantsFor(config, "ACME/Site")).toMatchObject({
    hosts: ["all.test", "acme.test", "site.test"],
    mounts: ["/opt/sdk"],
    secrets: { A: "site", B: "acme" },
    githubToken: false,
  });
  expect(grantsFor(config, "acme/shop")).toMatchObject({ githubToken: true, budgets: { run: 1 } });
  expect(grantsFor(config, "acme-fan/site")).toEqual({
    ...{ hosts: ["all.test"], mounts: [], budgets: {} },
    ...{ secrets: {}, registries: {}, submodules: [], githubToken: false },
  });
});

const registries = (entries) => ({ repositories: { "a/b": { registries: entries } } });

test.each([
  ...["*/*", "acme/web-*", "acme", "acme/shop.git", " acme/shop"].map((name) => [
    { repositories: { [name]: {} } },
    "`owner/*`",
  ]),
  ...["*", "db.*.test", "a.test, b.test", "10.0.0.0/8"].map((host) => [{ hosts: [host] }, "match nothing"]),
  ...["/", "/etc/", "/proc/1", "/workspace", "/usr/../tmp"].map((path) => [{ mounts: [path] }, "its own folder"]),
  [{ mounts: ["~/bin"] }, "whole path"],
  [registries({ "npm.acme.test": {} }), "http(s) address"],
  [registries({ "https://me:hunter2@npm.acme.test": {} }), "no login"],
  [registries({ "https://npm.acme.test": { username: "me" } }), "`password`"],
])("%j, which could not work, is refused", (config, message) => {
  const issues = describeIssues(serverConfigSchema.safeParse(config).error).join();
  expect(issues).toContain(message);
  expect(issues).not.toContain("hunter2");
});

test("the installation has a monthly cap by default, and a person's own cap wins over everyone's", () => {
  const none = serverConfigSchema.parse({});
  expect([none.budgets.installation, personalCap(none, "ana")]).toEqual([500, undefined]);
  const config = serverConfigSchema.parse({
    budgets: { month: 100, person: 20, people: { Ana: 60 } },
    repositories: { "acme/*": { budgets: { day: 5 } } },
  });
  expect([personalCap(config, "ANA"), personalCap(config, "bo")]).toEqual([60, 20]);
  expect(grantsFor(config, "acme/shop").budgets).toEqual({ month: 100, day: 5 });
  const problem = (budgets) => serverConfigSchema.safeParse(budgets).error?.issues[0].message;
  expect(problem({ budgets: { people: { "@ana": 5 } } })).toMatch(/with no @/);
  expect(problem({ repositories: { "acme/shop": { budgets: { installation: 5 } } } })).toMatch(/installation/);
});
