import fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { openHistory, repoRef } from "../../bench/history.ts";
import { sumResults } from "../../src/server/dashboard/results.ts";
import { parseSearch } from "../../src/store/history/search.ts";
import { DAY_MS } from "../../src/store/keys.ts";
import { useRedis } from "../support/shared-redis.ts";

const redis = useRedis();
const repos = [repoRef(1, "acme/shop"), repoRef(2, "acme/workshop-120"), repoRef(3, "Other/Shop")];
const stored = [
  [0, 12, "Totals are wrong"],
  [1, 12, "Café is closed"],
  [2, 120, "Wrong totals on line 12"],
  [0, 7, "Half of \ud83d, a (bracket) and 修正"],
] as const;
let history: ReturnType<typeof openHistory>;
const ids = [];

beforeAll(async () => {
  history = openHistory(redis.url);
  await history.store.redis.config("SET", "appendfsync", "no");
  for (const [repo, task, title] of stored) ids.push(await history.add({ repo: repos[repo], task, title }));
});
afterAll(() => history.store.close());

async function search(query, repoIds = undefined) {
  const table = await history.store.runIndex.read({ withTitles: true });
  const found = await table.find({ repoIds, terms: parseSearch(query, repos) }, { limit: 10 });
  return found.ids.map((id) => ids.indexOf(id)).sort();
}

test.each([
  ["TOTALS wrong", [0, 2]],
  ['"wrong totals"', [2]],
  ["“wrong totals”", [2]],
  ["cafe", [1]],
  ["(bracket 修正", [3]],
  ["#12", [0, 1]],
  ["12", [0, 1, 2]],
  ["120", [2]],
  ["shop#12", [0]],
  ["other/shop#120", [2]],
  ["workshop", [1]],
  ["acme totals", [0]],
  ["https://github.com/acme/shop/issues/12#issuecomment-5", [0]],
  ["https://github.com/acme/shop", [0, 3]],
  [".*", []],
])("%s finds %j", async (query, found) => {
  expect(await search(query)).toEqual(found);
});

test("any piece of a title finds its run, and no search reaches past the viewer's repositories", async () => {
  const piece = fc.tuple(fc.nat(2), fc.nat(10), fc.integer({ min: 1, max: 12 }));
  const finds = async ([at, from, length]) => expect(await search(stored[at][2].substr(from, length))).toContain(at);
  await fc.assert(
    fc.asyncProperty(piece, async (args) => void (await finds(args))),
    { seed: 1, numRuns: 30 },
  );
  const staysWithin = async (query) => void expect([[], [1]]).toContainEqual(await search(query, new Set([2])));
  await fc.assert(fc.asyncProperty(fc.string({ unit: fc.constantFrom(...'#12/ "s') }), staysWithin), {
    seed: 1,
    numRuns: 30,
  });
});

test("rows that were stored without titles and ends get them, and an emptied Redis leaves no title behind", async () => {
  const { redis: connection, runIndex } = history.store;
  await connection.del(
    ...(await connection.keys("kody:index:1:*:titles")),
    ...(await connection.keys("kody:index:1:*:ends")),
  );
  ids.push(await history.add({ repo: repos[0], title: "Totals again", status: "failed" }));
  expect(await search("totals")).toEqual([0, 2, 4]);
  const days = (await runIndex.read()).endsByDay(undefined, 2);
  expect([days[0].succeeded + days[1].succeeded, days[0].failed + days[1].failed]).toEqual([4, 1]);

  await connection.flushall();
  for (let at = 0; at < 5; at++) ids[at] = await history.add({ repo: repos[0], title: at === 1 ? "Totals" : "Other" });
  expect(await search("totals")).toEqual([1]);
});

test("a pull request costs what its task's runs cost, before it and while it was open", async () => {
  const [repo, task, at] = [repoRef(9, "acme/cart"), 500, Date.now() - 2 * DAY_MS];
  const spending = (usd, assumed = undefined) => ({
    models: ["a/b"],
    metered: { usd },
    usage: { input: 1, cached: 0, output: 1, usd, assumed },
  });
  await history.add({ repo, task, at, progress: spending(1) });
  await history.add({ repo, task, at, progress: spending(2), opensPull: true, failures: 1 });
  await history.add({ repo, task, at, progress: spending(4, true), status: "failed" });
  const { openedAt } = (await history.store.pulls.get({ repoId: 9, number: 501 })).own;
  await history.store.pulls.update({ repoId: 9, number: 501 }, { state: "merged", closedAt: openedAt + 60_000 });
  await history.add({ repo, task, progress: spending(8) });

  const { all, byModel } = sumResults(await history.store.pulls.recent(7, new Set([9])), String);
  expect(all).toMatchObject({ opened: 1, merged: 1, usdPerMerged: 7, assumed: 1, medianMsToMerge: 60_000 });
  expect(byModel).toMatchObject([{ name: "a/b", usd: 7 }]);
});
