import { expect, test } from "vitest";
import { bash, done, fixBug, fixed, project, write } from "../support/project.ts";
import { useSharedWorld } from "../support/world.ts";

const world = useSharedWorld();
const branch = "1-totals-are-wrong";

/** A turn that keeps the request that it answers. */
function overhearing(turn) {
  const heard = (request) => {
    heard.text = JSON.stringify(request);
    return turn;
  };
  return heard;
}

test("a stale generated file goes back to the agent, though every gate passes", async () => {
  const repair = overhearing(bash("cp src/total.js generated.js"));
  const thread = await world.issue({
    files: { "generated.js": project["src/total.js"] },
    config: { quality: { typecheck: "cp src/total.js generated.js" } },
    turns: [fixBug, done, repair, done],
  });
  expect((await thread.run()).core.status).toBe("succeeded");
  expect(repair.text).toMatch(/typecheck passed.*rewrote tracked files.*generated\.js/);
  expect(await thread.repo.read("generated.js", branch)).toBe(fixed);
  expect((await thread.pull()).body).not.toContain("stale");
});

test("a dump and a secret are held back by name, the rest is pushed, and a weakened test is flagged", async () => {
  const told = overhearing(write("two.txt"));
  const start = "truncate -s 60M dump.sql; echo PASSWORD=$((6*7))secret > .env; sed -i /equal/d test/total.test.js";
  const thread = await world.issue({ turns: [bash(start), write("one.txt"), told, done] });
  const state = await thread.run();
  expect(told.text).toContain("dump.sql is not saved");
  const { body } = await thread.pull();
  expect(body).toMatch(/Changes existing tests: `test\/total\.test\.js`.*Held back.*\.env.*dump\.sql/s);
  expect(body).not.toContain("Their patch");
  for (const name of ["one.txt", "two.txt"]) expect(await thread.repo.read(name, branch)).toBe(`${name}\n`);
  const patch = await (await world.admin(`/api/runs/${state.runId}/patch`)).text();
  expect(patch).toContain("+two.txt");
  expect(body + patch).not.toContain("42secret");
});
