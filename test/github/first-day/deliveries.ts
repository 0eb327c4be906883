import { expect, test } from "vitest";
import { receiveMissed } from "../../../src/handlers/receive.ts";
import { useClient } from "../support.ts";

const scene = useClient();

/** No webhook arrives. `sweep` gives what Kody then takes in: a command's text, or another event's kind. */
async function deaf() {
  const world = await scene();
  await world.repo.openIssue({ title: "One" });
  world.github.deliveries.length = 0;
  const [kept, accepted] = [new Map(), []];
  const records = ({ name, schema }) => ({
    get: async (id) => kept.get(name + id),
    set: async (id, value) => kept.set(name + id, schema.parse(value)),
    update: async (id, change) => kept.set(name + id, schema.parse(change(kept.get(name + id)))).get(name + id),
  });
  kept.set("sweepdeliveries", { format: 1, redisBornAt: 0, sweptAt: 0 });
  const scheduler = { accept: async (event) => accepted.push(event.body ?? event.kind) };
  const sweep = async () => {
    await receiveMissed({ ...world, github: world.app, store: { records }, scheduler });
    return accepted.splice(0);
  };
  return { ...world, sweep };
}

test.each([404, 500])("a delivery that answers %i holds up no other, and is fetched when it can be", async (status) => {
  const { github, repo, sweep } = await deaf();
  await repo.comment(1, "@kody plan");
  await repo.comment(1, "@kody implement");
  const path = `deliveries/${github.deliveries[0].id}`;
  const fault = github.faults.request({ effect: "error-before", path, status, probability: 1 });
  expect(await sweep()).toEqual(["@kody implement"]);
  fault.remove();
  // By now the list no longer reaches back to it.
  github.deliveries[0].deliveredAt = new Date(Date.now() - 3_600_000).toISOString();
  expect(await sweep()).toEqual(["@kody plan"]);
  expect(await sweep()).toEqual([]);
});

test("a command comes before the news of CI, of which a sweep takes only so much", async () => {
  const { repo, sweep } = await deaf();
  const sha = await repo.tip();
  for (let job = 0; job < 30; job++) await repo.setCheck(sha, { name: `job ${job}` });
  await repo.comment(1, "@kody implement");
  expect(await sweep()).toEqual(["@kody implement", ...Array(40).fill("ci")]);
  expect(await sweep()).toHaveLength(20);
});
