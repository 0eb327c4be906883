import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { allRoutes } from "../../sim/github/routes/index.ts";
import { exercised } from "./github/setup.ts";

// One test file, so that GitHub's descriptions load once and the last test can see what all the others did.
describe.each(["app", "ci", "contract", "git", "issues", "pages", "pulls", "repos"])("%s", async (area) => {
  await import(`./github/${area}.ts`);
});

test("the tests above held every route and every event against GitHub's descriptions", () => {
  const routes = allRoutes().map(({ method, template }) => `${method} ${template}`);
  const events = [
    ...parse(readFileSync("app.yml", "utf8")).default_events,
    "installation",
    "installation_repositories",
  ];
  expect([...routes, ...events].filter((name) => !exercised.has(name))).toEqual([]);
});
