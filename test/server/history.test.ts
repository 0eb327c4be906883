import fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { openHistory, repoRef } from "../../bench/history.ts";
import { presentable } from "../../src/server/dashboard/presentable.ts";
import { rank, sumUp } from "../../src/server/dashboard/trends.ts";
import { DAY_MS } from "../../src/store/keys.ts";
import { runStatusSchema } from "../../src/store/run-record.ts";
import { useRedis } from "../support/shared-redis.ts";

const redis = useRedis();
let history: ReturnType<typeof openHistory>;
beforeAll(async () => {
  history = openHistory(redis.url);
  await history.store.redis.config("SET", "appendfsync", "no");
});
afterAll(() => history.store.close());

test("any mix of filters and pages finds what a plain search finds", async () => {
  const parts = {
    status: fc.constantFrom(...runStatusSchema.options.filter((status) => status !== "parked")),
    command: fc.constantFrom("implement", "fix", "ana"),
    by: fc.constantFrom("ana", "Bo", "ci[bot]"),
  };
  const repoId = fc.integer({ min: 1, max: 300 });
  const made = fc.sample(fc.record({ ...parts, repoId }), { seed: 1, numRuns: 300 });
  for (const [index, run] of made.entries()) {
    const at = Date.now() - (made.length - index) * 0.2 * DAY_MS;
    run.id = await history.add({ ...run, at, repo: repoRef(run.repoId, `acme/r${run.repoId}`) });
  }
  const table = await history.store.runIndex.read();

  const filters = fc.record(
    { ...parts, repoIds: fc.array(repoId, { maxLength: 200, size: "max" }) },
    { requiredKeys: [] },
  );
  await fc.assert(
    fc.asyncProperty(filters, fc.nat(20), async ({ repoIds, ...wanted }, skip) => {
      const matching = made
        .filter((run) => Object.entries(wanted).every(([name, value]) => run[name] === value))
        .filter((run) => repoIds?.includes(run.repoId) ?? true)
        .map(({ id }) => id)
        .reverse();
      const filter = { ...wanted, by: wanted.by?.toUpperCase(), repoIds: repoIds && new Set(repoIds) };
      const found = await table.find(filter, { skip, limit: 7 });
      expect(found).toEqual({ total: matching.length, ids: matching.slice(skip, skip + 7) });
    }),
    { seed: 1 },
  );
  expect(table.choices({ repoIds: undefined }).people).toEqual(["ana", "Bo", "ci[bot]"]);
  expect(table.choices({ repoIds: new Set() })).toEqual({ commands: [], people: [] });
});

test("a day's figures count each end, pull request and reply, and an unknown price is not zero", async () => {
  const repo = repoRef(1000, "acme/shop");
  const at = (Math.floor(Date.now() / DAY_MS) - 2) * DAY_MS;
  const use = (model, usd) => ({ turns: 1, models: [model], usage: { input: 100, cached: 40, output: 5, usd } });
  const steps = [{ id: "plan/check", status: "done", startedAt: at, endedAt: at + 2000 }];
  await history.add({ repo, at, ms: 90_000, opensPull: true, progress: use("priced", 0.25) });
  await history.add({ repo, at, progress: { ...use("priced", 0.5), steps, notices: ["half of \ud83d"] } });
  await history.add({ repo, at, status: "failed", progress: use("local", null) });

  const days = await history.store.statistics.daily.read(7, new Set([repo.id]));
  const models = { priced: { tokens: 210, usd: 0.75, at }, local: { tokens: 105, at } };
  expect(days.filter(({ records }) => records.length > 0)).toEqual([
    { day: at / DAY_MS, records: [{ repoId: repo.id, msToPull: [90_000], models }] },
  ]);
  await history.add({ repo, at, status: "cancelled", opensPull: true });
  const [changed] = await history.store.statistics.daily.read(3, new Set([repo.id]));
  expect(changed.records).toMatchObject([{ msToPull: [90_000, 0] }]);
  const [ends] = (await history.store.runIndex.read()).endsByDay(new Set([repo.id]), 3);
  expect(ends).toMatchObject({ succeeded: 2, failed: 1, cancelled: 1 });
  expect(await history.store.statistics.totals()).toEqual(
    expect.arrayContaining([
      { name: "step", labels: ["check", "5"], value: 1 },
      { name: "tokens", labels: ["priced", "input"], value: 120 },
    ]),
  );
});

test("the trends add up days, repositories and models", () => {
  const [priced, local] = [
    { tokens: 10, usd: 0.5, at: 1 },
    { tokens: 99, at: 2 },
  ];
  const { days, medianMsToPull, byRepo, byModel } = sumUp(
    [
      {
        day: 1,
        records: [
          { repoId: 1, msToPull: [10, 30], models: { priced, local } },
          { repoId: 2, models: { local } },
        ],
      },
      { day: 2, records: [{ repoId: 1, msToPull: [100], models: { priced: { ...priced, at: 5 } } }] },
    ],
    [{ succeeded: 2, cancelled: 1, superseded: 1 }, { failed: 1 }],
  );
  expect(days).toEqual([
    { start: DAY_MS, succeeded: 2, failed: 0, stopped: 2, usd: 0.5, pulls: 2, medianMsToPull: 20 },
    { start: 2 * DAY_MS, succeeded: 0, failed: 1, stopped: 0, usd: 0.5, pulls: 1, medianMsToPull: 100 },
  ]);
  expect([medianMsToPull, byModel.get("priced").at, priced.tokens]).toEqual([30, 5, 10]);
  expect(rank(byRepo, String)).toEqual([
    { name: "1", tokens: 119, usd: 1 },
    { name: "2", tokens: 99, usd: undefined },
  ]);
});

test.each([
  ["\x1b[1;31mred\x1b[0m", "red"],
  ["\x1b]8;;https://example.invalid/a b\x1b\\link\x1b]8;;\x1b\\", "link"],
  ["10%\r100%\r\n\tdone\x07\x00", "10%\n100%\n\tdone"],
  ["a\u202eb", "a<U+202E>b"],
  ["diff --git a b\n+/*\x1b]*/run()/*\x07*/\r-x", "diff --git a b\n+/*<U+001B>]*/run()/*<U+0007>*/<U+000D>-x"],
  ["sec\x1b[0mret", "[redacted]"],
])("%j is served as %j, in names as in values", (text, shown) => {
  const served = presentable({ [text]: [text, 1, null] }, (plain) => plain.replaceAll("secret", "[redacted]"));
  expect(JSON.parse(served)).toEqual({ [shown]: [shown, 1, null] });
});
