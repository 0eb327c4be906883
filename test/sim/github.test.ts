import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { allRoutes } from "../../sim/github/routes/index.ts";
import { exercised } from "./github/setup.ts";

// One test file, so that GitHub's descriptions load once and the last test can see what all the others did.
describe("the App", () => import("./github/app.ts"));
describe("repositories", () => import("./github/repos.ts"));
describe("git", () => import("./github/git.ts"));
describe("issues", () => import("./github/issues.ts"));
describe("pull requests", () => import("./github/pulls.ts"));
describe("rules and stacks", () => import("./github/rules.ts"));
describe("CI", () => import("./github/ci.ts"));
describe("web pages", () => import("./github/pages.ts"));
describe("the validator", () => import("./github/contract.ts"));

test("the tests above held every route and every event against GitHub's descriptions", () => {
  const routes = allRoutes().map(({ method, template }) => `${method} ${template}`);
  const events = [
    ...parse(readFileSync("app.yml", "utf8")).default_events,
    "installation",
    "installation_repositories",
  ];
  expect([...routes, ...events].filter((name) => !exercised.has(name))).toEqual([]);
});
