import { expect, test } from "vitest";
import { bash, done, fixBug } from "../support/project.ts";
import { useWorld } from "../support/world.ts";
import { startMirrors } from "./mirrors.ts";

const world = useWorld({ serverConfig: () => ({ condaChannel: mirrors.condaChannel }) });
const mirrors = await startMirrors({ conda: ["widget 1.2.0"], debian: {} });

test("a run has the repository's tools and a fresh service, and its pull request names a stand-in", async () => {
  let heard = "";
  const overhear = (request) => {
    heard = JSON.stringify(request);
    return fixBug;
  };
  const thread = await world.issue({
    config: {
      tools: { widget: "1.3" },
      services: { redis: "*" },
      setup: "widget",
      gates: [{ name: "test", run: 'widget && [ "$(redis-cli incr runs)" = 1 ]' }],
    },
    turns: [bash('echo "$(widget) counts $(redis-cli incrby runs 41)"'), overhear, done],
  });
  expect((await thread.run()).core.status).toBe("succeeded");
  expect(heard).toMatch(/Tools: .*widget 1\.2\.0.*redis.* on 127\.0\.0\.1:6379.*widget 1\.2\.0 counts 41/);
  const pull = await thread.pull();
  expect(pull.draft).toBe(false);
  expect(pull.body).toContain("widget 1.3 is not available from conda-forge, so widget 1.2.0 was used");
});

test("a toolchain that cannot be had at all stops the run before the model is paid", async () => {
  const thread = await world.issue({ config: { setup: "deno install" }, turns: [] });
  expect((await thread.run()).core.status).toBe("failed");
  expect(JSON.stringify(await thread.stateComments())).toContain("deno is not available from conda-forge");
});
