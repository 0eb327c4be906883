import { once } from "node:events";
import { createServer } from "node:http";
import { afterAll, beforeAll, expect, test } from "vitest";
import { bash, done, fixBug } from "../support/project.ts";
import { useWorld } from "../support/world.ts";

const TOKEN = "private-registry-token";
const requests = [];
const registry = createServer(({ method, url, headers }, response) => {
  requests.push(`${method} ${url} ${headers.authorization}`);
  response.end();
});
beforeAll(() => once(registry.listen(0, "127.0.0.1"), "listening"));
afterAll(() => void registry.close().closeAllConnections());
const address = () => `http://127.0.0.1:${registry.address().port}`;
const world = useWorld({
  serverConfig: () => ({ repositories: { "acme/*": { registries: { [address()]: { token: TOKEN } } } } }),
});

test("the host logs in for the default branch's install and a writer's task, not an outsider's, and a publish is reported", async () => {
  const repo = await world.repo({ owner: "acme", config: { setup: `curl -fs ${address()}/install` } });
  const turns = (name) => [bash(`curl -s ${address()}/${name}; curl -s -T package.json ${address()}/`), fixBug, done];
  const own = await world.issue({ repo, turns: turns("writer") });
  expect((await own.run()).text).toContain("tried to publish or write to the package registry");

  const outside = await world.issue({ repo, by: "stranger", turns: turns("outsider") });
  await outside.comment("@kody implement");
  await outside.until(() => requests.at(-1).includes("outsider"));
  expect(requests).toEqual([`GET /install Bearer ${TOKEN}`, `GET /writer Bearer ${TOKEN}`, "GET /outsider undefined"]);
});
