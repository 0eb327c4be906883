// Twenty runs at once against a monthly cap that is nearly spent, and what a reservation costs: script/bench caps
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { call, submit, type Turn } from "../sim/model/index.ts";
import { startRedis } from "../sim/redis-process.ts";
import { dollars } from "../src/figures.ts";
import type { MonthSpend } from "../src/server/api-types.ts";
import { openHistory } from "./history.ts";
import { describeMachine, median, percentile, printTable } from "./measure.ts";
import { startRig } from "./rig.ts";

const [RUNS, CAP_USD] = [20, 41];
const price = { input: 3, output: 15, contextWindow: 200_000 };
const usage = { input: 100_000, cached: 0, output: 20_000 };
const REQUEST_USD = (usage.input * price.input + usage.output * price.output) / 1e6;

/** The model's own count of requests is the bill, so that Kody's ledger is not its own witness. */
async function overshoot(folder: string, scope: "installation" | "person" | "month"): Promise<(string | number)[]> {
  const KODY_SERVER_CONFIG = join(folder, "server.json");
  const config = { budgets: { [scope]: CAP_USD }, prices: { "local/scripted": price } };
  await writeFile(KODY_SERVER_CONFIG, JSON.stringify(config));
  const rig = await startRig({ KODY_CONCURRENCY: String(RUNS), KODY_SERVER_CONFIG });
  try {
    const first = await rig.createRepo("ana");
    const earlierUsd = CAP_USD - 5;
    const dear = { ...submit(), usage: { input: (earlierUsd / price.input) * 1e6, cached: 0, output: 1 } };
    await (await (await rig.task(first, [dear])).start("@kody explain --budget 100")).end;

    let [atOnce, mostAtOnce] = [0, 0];
    const turns = Array.from(
      { length: 50 },
      (_, at): Turn =>
        async () => {
          mostAtOnce = Math.max(mostAtOnce, ++atOnce);
          await delay(1000);
          atOnce--;
          return { ...call("glob", { pattern: `*${at}` }), usage };
        },
    );
    const tasks = [];
    for (let at = 0; at < RUNS; at++)
      tasks.push(await rig.task(scope === "installation" ? await rig.createRepo(`owner${at}`) : first, turns));
    const ends = await Promise.all(tasks.map(async (task) => (await task.start("@kody explain")).end.catch(String)));

    const billed = earlierUsd + REQUEST_USD * tasks.reduce((sum, { requests }) => sum + requests.length, 0);
    const { usd } = (await (await rig.admin("/api/spend")).json()) as MonthSpend;
    const stopped = ends.filter((end) => String(end).includes(`budgets.${scope}`)).length;
    if (billed > CAP_USD + REQUEST_USD || Math.abs(usd - billed) > 0.001 || stopped < RUNS) process.exitCode = 1;
    return [`budgets.${scope}`, dollars(billed), dollars(usd), mostAtOnce, stopped];
  } finally {
    await rig.close();
  }
}

/** What a turn waits for, with a Redis that syncs every write to disk. */
async function timeReservations(folder: string, underWay: number): Promise<string[]> {
  const redis = await startRedis(await mkdtemp(join(folder, "redis-")));
  const { store } = openHistory(redis.url);
  const payer = { repoId: 1, by: "ana", command: "implement" };
  const reserve = () => store.spend.reserve(payer, { usd: 1, limits: { installation: 1e6 }, ownBudget: undefined });
  await Promise.all(Array.from({ length: underWay }, reserve));
  const times = [];
  for (let sample = 0; sample < 500; sample++) {
    const start = performance.now();
    const answer = await reserve();
    times.push(performance.now() - start);
    if (answer.verdict === "granted") await answer.settle([{ model: "local/scripted", usage: { ...usage, usd: 1 } }]);
  }
  store.close();
  await redis.kill();
  return [String(underWay), ...[median(times), percentile(times, 0.95)].map((time) => `${time.toFixed(2)} ms`)];
}

const folder = await mkdtemp(join(tmpdir(), "kody-bench-"));
try {
  console.log(describeMachine());
  console.log(`${RUNS} runs, $5 left of a cap of ${dollars(CAP_USD)}, ${dollars(REQUEST_USD)} a request`);
  const rows = [];
  for (const scope of ["installation", "person", "month"] as const) rows.push(await overshoot(folder, scope));
  printTable([["Cap", "Billed", "Recorded", "Most requests at once", "Runs that it stopped"], ...rows]);
  const times = [];
  for (const underWay of [0, 10, 100]) times.push(await timeReservations(folder, underWay));
  printTable([["Requests under way", "A reservation, median", "p95"], ...times]);
} finally {
  await rm(folder, { recursive: true, force: true });
}
