import { setImmediate as nextTick } from "node:timers/promises";
import { pino } from "pino";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { repoRef } from "../../bench/history.ts";
import { serverConfigSchema } from "../../src/config/server-config.ts";
import { openStore } from "../../src/store/index.ts";
import { DAY_MS } from "../../src/store/keys.ts";
import { monthOf } from "../../src/store/spend/index.ts";
import { SharedLimits } from "../../src/work/agent/shared-limits.ts";
import { withinOneDay } from "../support/midnight.ts";
import { useRedis } from "../support/shared-redis.ts";

const server = useRedis();
const log = pino({ level: "silent" });
const never = () => new AbortController().signal;
const costing = (usd) => [{ model: "acme/any", usage: { input: 10, cached: 0, output: 1, usd } }];
const open = (leaseMs = 60_000) => openStore(server.url, { leaseMs, writesPerHour: 0 }, log);

/** Two workers' stores. */
const stores = [];
beforeAll(async () => {
  stores.push(open(), open());
  await stores[0].redis.config("SET", "appendfsync", "no");
});
beforeEach(withinOneDay);
beforeEach(() => stores[0].redis.flushall());
afterAll(() => stores.map((store) => store.close()));

function startRun({ store = stores[0], repoId = 1, by = "ana", operator = {}, own = {} } = {}) {
  const [notices, activities] = [[], []];
  const settings = { serverConfig: serverConfigSchema.parse({ budgets: operator }) };
  const limits = new SharedLimits({
    request: { repo: repoRef(repoId, `acme/r${repoId}`), by, command: "implement" },
    services: { store, settings, log },
    catalog: { config: { budgets: { day: 50, ...own } } },
    progress: { notice: (text) => notices.push(text), activity: (text) => activities.push(text), changed() {} },
  });
  /** One request. Gives what stopped it, if anything did. */
  async function pay(usd, most = usd) {
    const answer = await limits.reserve(most, never());
    if ("kind" in answer) return `${answer.what}. ${answer.advice}`;
    await nextTick();
    answer.settle(costing(usd));
    return undefined;
  }
  return { limits, pay, notices, activities, settings };
}

test.each([
  ["a repository's day", () => ({ own: { day: 10 } }), /daily budget of \$10\.00.*raised in kody\.config\.json/],
  ["its month", (at) => ({ by: `p${at}`, own: { month: 99 }, operator: { month: 10 } }), /monthly budget.*operator/],
  ["a person", (at) => ({ repoId: at, by: at % 2 ? "Ana" : "ana", operator: { person: 10 } }), /for `[aA]na`/],
  ["the installation", (at) => ({ repoId: at, by: `p${at}`, operator: { installation: 10 } }), /all of Kody's/],
])("twenty runs on two workers pass the cap for %s by less than one request", async (_, optionsOf, named) => {
  await startRun(optionsOf(0)).pay(8.5);
  const runs = Array.from({ length: 20 }, (_, at) => startRun({ ...optionsOf(at), store: stores[at % 2] }));
  const ends = await Promise.all(
    runs.map(async (run) => {
      for (;;) {
        const end = await run.pay(0.4, 0.6);
        if (end) return end;
      }
    }),
  );
  for (const end of ends) expect(end).toMatch(named);
  expect((await stores[0].spend.thisMonth()).usd).toBeCloseTo(10.1);
  expect(runs.flatMap(({ activities }) => activities)).toContainEqual(expect.stringContaining("other requests"));
});

test("what was read before Redis was emptied is not shown after", async () => {
  for (const usd of [1, 2]) {
    await stores[0].redis.flushall();
    await startRun().pay(usd);
    const days = await stores[0].spend.days(monthOf(Date.now()), undefined);
    expect(days.flatMap(({ records }) => records)).toMatchObject([{ usd }]);
  }
});

test("people are warned once at 80%, a raised cap holds at once, and a cap stops nobody else", async () => {
  const operator = { person: 10, people: { bo: 50 } };
  const run = startRun({ operator });
  await run.pay(7.9);
  expect(run.notices).toEqual([]);
  await run.pay(0.1);
  await run.pay(2);
  expect(run.notices).toEqual([expect.stringMatching(/80% of the monthly cap of \$10\.00 for `ana`.* on the 1st/)]);
  expect(await run.pay(1)).toContain("Kody's operator has raised it");
  expect(await run.pay(0), "a free model").toBeUndefined();
  for (const by of ["bo", "schedule", "kody[bot]"]) {
    const other = startRun({ operator, by, own: { day: 500 } });
    expect([await other.pay(11), await other.pay(1)]).toEqual([undefined, undefined]);
  }
  run.settings.serverConfig = serverConfigSchema.parse({ budgets: { person: 20 } });
  expect(await run.pay(1)).toBeUndefined();
});

test("days and months start anew at midnight, in mid-run too", async () => {
  onTestFinished(() => void vi.useRealTimers());
  const run = startRun({ own: { day: 5, month: 10 } });
  const on = async (time) => {
    vi.setSystemTime(time);
    return [await run.pay(5), await run.pay(5)];
  };
  expect(await on("2027-01-30T23:59:00Z")).toEqual([undefined, expect.stringContaining("daily")]);
  expect(await on("2027-01-31T00:01:00Z")).toEqual([undefined, expect.stringContaining("monthly")]);
  expect(await on("2027-02-01T00:01:00Z")).toEqual([undefined, expect.stringContaining("daily")]);
  const days = await stores[0].spend.days("2027-01", undefined);
  expect(days.map(({ records }) => records[0]?.usd ?? 0)).toEqual([...Array(29).fill(0), 5, 5]);
});

test("spend that cannot be recorded stops the worker's runs, stays reserved, and is recorded once Redis can", async () => {
  const { redis, spend } = stores[0];
  const [run, beside] = [startRun(), startRun({ repoId: 2 })];
  const reservation = await run.limits.reserve(3, never());
  const ledger = `kody:spend:1:ledger:${Math.floor(Date.now() / DAY_MS)}`;
  await redis.set(ledger, "not a hash");
  reservation.settle(costing(2));
  for (const stopped of [run, beside]) await expect(stopped.pay(1)).rejects.toThrow("cannot record what it spends");
  const ask = () => stores[1].spend.reserve({ repoId: 3, by: "bo" }, { usd: 1, limits: { installation: 3 } });
  expect((await ask()).verdict).toBe("reserved");

  await redis.del(ledger);
  await Promise.all([run.pay(0), beside.pay(0)]);
  expect((await spend.thisMonth()).usd).toBe(2);
});

test("a charge counts once however often it is sent, and whatever its model is called", async () => {
  const { spend } = stores[0];
  const charges = [{ ...costing(1e-7)[0], model: 'half of \ud83d\t"/x' }];
  for (const _ of [1, 2]) await spend.record({ repoId: 1, by: "ana", command: "fix" }, charges, { id: "same" });
  const days = await spend.days(monthOf(Date.now()), undefined);
  expect(days.flatMap(({ records }) => records)).toMatchObject([{ usd: 1e-7, tokens: 11 }]);
});

test("a full Redis records the request under way, and grants no other", async () => {
  const { redis, spend } = stores[0];
  const run = startRun();
  const reservation = await run.limits.reserve(3, never());
  await redis.config("SET", "maxmemory", "1");
  onTestFinished(() => redis.config("SET", "maxmemory", "0"));
  reservation.settle(costing(2));
  await expect(run.pay(1)).rejects.toMatchObject({ retryable: true, hint: expect.stringContaining("OOM") });
  expect((await spend.thisMonth()).usd).toBe(2);
});

test("the reservation of a worker that died lapses, and a cancelled run stops waiting for it", async () => {
  const dying = open(1000);
  await startRun({ store: dying }).limits.reserve(60, never());
  const [run, cancel] = [startRun(), new AbortController()];
  const waiting = run.limits.reserve(1, cancel.signal);
  await expect.poll(() => run.activities).toHaveLength(1);
  cancel.abort(new Error("cancelled"));
  await expect(waiting).rejects.toThrow("cancelled");
  dying.close();
  expect(await run.pay(1)).toBeUndefined();
});

test("what version 0.1 recorded counts and shows, once, also where its models have expired", async () => {
  const { redis } = stores[0];
  const [today, earlier] = [Date.now(), Date.now() - 60 * DAY_MS];
  const dayKey = (at) => `kody:spend:${new Date(at).toISOString().slice(0, 10)}:1`;
  const models = { "acme/dear": { tokens: 70, usd: 7, at: today }, "acme/unpriced": { tokens: 5, at: today } };
  await redis.hset("kody:index:1:repos", 1, "{}");
  await redis.mset(dayKey(today), 7, dayKey(earlier), 4);
  await redis.hset(`kody:daily:1:${Math.floor(today / DAY_MS)}`, 1, JSON.stringify({ repoId: 1, models }));

  const fresh = [open(), open()];
  onTestFinished(() => fresh.map((store) => store.close()));
  const ends = await Promise.all(fresh.map((store) => startRun({ store, own: { month: 7 } }).pay(1)));
  expect(ends).toEqual(Array(2).fill(expect.stringContaining("monthly budget of $7.00")));
  const rowsOf = async (at) =>
    (await fresh[0].spend.days(monthOf(at), undefined))
      .flatMap(({ records }) => records.map(({ model, by, tokens, usd }) => [model, by, tokens, usd]))
      .sort();
  expect(await rowsOf(today)).toEqual([
    ["acme/dear", "", 70, 7],
    ["acme/unpriced", "", 5, 0],
  ]);
  expect(await rowsOf(earlier)).toEqual([["", "", 0, 4]]);
});
