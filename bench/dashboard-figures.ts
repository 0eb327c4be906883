import { deepStrictEqual } from "node:assert";
import type { MonthSpend, Overview, RepositoryList, Results, RunList } from "../src/server/api-types.ts";
import type { PullRecord } from "../src/store/history/pulls.ts";
import type { Store } from "../src/store/index.ts";
import { DAY_MS } from "../src/store/keys.ts";
import type { RunRecord } from "../src/store/run-record.ts";
import { monthOf } from "../src/store/spend/index.ts";
import type { Visitor } from "../test/support/visitor.ts";

/** A run as its own hash has it, with what the benchmark did to its pull request. */
export type RawRun = RunRecord & { pull: Partial<PullRecord> | undefined };

export async function readRawRuns({ redis, runs }: Store, pulls: Map<string, Partial<PullRecord>>): Promise<RawRun[]> {
  const all: RawRun[] = [];
  for await (const keys of redis.scanStream({ match: "kody:run:????????????????", count: 5000 })) {
    for (const run of await runs.getMany(keys.map((key: string) => key.slice("kody:run:".length))))
      all.push({ ...run, progress: { ...run.progress, gates: [], steps: [] }, pull: pulls.get(run.id) });
  }
  return [...new Map(all.map((run) => [run.id, run])).values()];
}

const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);
const cents = (usd = 0) => Math.round(usd * 100);

function groupBy(runs: RawRun[], keyOf: (run: RawRun) => unknown): Map<unknown, RawRun[]> {
  const groups = new Map<unknown, RawRun[]>();
  for (const run of runs) {
    const key = keyOf(run);
    if (!groups.get(key)?.push(run)) groups.set(key, [run]);
  }
  return groups;
}

function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return ((sorted[(sorted.length - 1) >> 1] ?? 0) + (sorted[sorted.length >> 1] ?? 0)) / 2;
}

/** Counts the pages' figures anew, with no index. Throws if one differs, and gives how many were compared. */
export async function checkFigures(visitor: Visitor, runs: RawRun[]): Promise<number> {
  const pairs: Record<string, [shown: unknown, counted: unknown]> = {};
  const count = (fits: (run: RawRun) => unknown, among = runs) => among.filter(fits).length;
  const from = (Math.floor(Date.now() / DAY_MS) - 29) * DAY_MS;
  const month = runs.filter(({ endedAt = 0 }) => endedAt >= from);
  const costOf = (some: RawRun[]) => sum(some.map(({ progress }) => progress.metered.usd));
  const repoOf = ({ request: { repo } }: RawRun) => `${repo.owner}/${repo.name}`;
  const [monthOfRepo, monthOfModel] = [groupBy(month, repoOf), groupBy(month, ({ progress }) => progress.models[0])];

  const overview = await visitor.get<Overview>("/api/overview");
  for (const status of ["running", "queued", "parked"] as const)
    pairs[status] = [overview[status].total, count((run) => run.status === status)];
  pairs.failed = [overview.failed.total, count(({ status }) => status === "failed", month)];
  pairs.waiting = [overview.waiting, count(({ wait }) => wait?.kind === "approval")];
  for (const { start, succeeded, failed, stopped, pulls, medianMsToPull = 0, usd } of overview.days) {
    const ended = month.filter(({ endedAt = 0 }) => endedAt >= start && endedAt < start + DAY_MS);
    const having = (...statuses: string[]) => count(({ status }) => statuses.includes(status), ended);
    const times = ended.flatMap(({ pull, endedAt = 0, request }) => (pull ? endedAt - (request.askedAt ?? 0) : []));
    pairs[`ends ${start}`] = [
      [succeeded, failed, stopped],
      [having("succeeded"), having("failed"), having("cancelled", "superseded")],
    ];
    pairs[`pulls ${start}`] = [
      [pulls, medianMsToPull],
      [times.length, median(times)],
    ];
    pairs[`spend ${start}`] = [cents(usd), cents(costOf(ended))];
  }
  for (const { name, usd } of overview.spend.byRepo)
    pairs[`spend ${name}`] = [cents(usd), cents(costOf(monthOfRepo.get(name) ?? []))];

  const { all, byRepo, byModel } = await visitor.get<Results>("/api/results");
  for (const row of [all, ...byRepo, ...byModel]) {
    const own = row === all ? month : (monthOfRepo.get(row.name) ?? monthOfModel.get(row.name) ?? []);
    const opened = own.filter(({ pull }) => pull);
    const fate = (state: string) =>
      count(({ pull }) => (pull?.isReverted ? "reverted" : pull?.state) === state, opened);
    const merged = opened.filter(({ pull }) => pull?.state === "merged" || pull?.state === "amended");
    const kept = fate("merged") + fate("amended");
    const { open, closed, reverted, medianMsToMerge = 0, usdPerMerged, findings } = row;
    pairs[`fates ${row.name}`] = [
      [open, row.merged, row.amended, closed, reverted],
      ["open", "merged", "amended", "closed", "reverted"].map(fate),
    ];
    pairs[`to merge ${row.name}`] = [
      medianMsToMerge,
      median(merged.map(({ pull, endedAt = 0 }) => (pull?.closedAt ?? 0) - endedAt)),
    ];
    pairs[`each ${row.name}`] = [Math.abs((usdPerMerged ?? 0) - (kept && costOf(opened) / kept)) < 1e-6, true];
    pairs[`findings ${row.name}`] = [findings.fixed, sum(opened.map(({ pull }) => pull?.findings?.fixed ?? 0))];
  }

  const byMonth = groupBy(runs, ({ endedAt, progress }) => endedAt && progress.models.length > 0 && monthOf(endedAt));
  for (const name of (await visitor.get<MonthSpend>("/api/spend")).months) {
    const spend = await visitor.get<MonthSpend>(`/api/spend?month=${name}`);
    const paid = byMonth.get(name) ?? [];
    const centsBy = (keyOf: (run: RawRun) => unknown): Record<string, number> =>
      Object.fromEntries([...groupBy(paid, keyOf)].map(([key, some]) => [key, cents(costOf(some))]));
    const counted = {
      byRepo: centsBy(repoOf),
      byPerson: centsBy(({ request }) => request.by),
      byModel: centsBy(({ progress }) => progress.models[0]),
      byCommand: centsBy(({ request }) => request.command),
    };
    for (const list of ["byRepo", "byPerson", "byModel", "byCommand"] as const) {
      pairs[`${name} ${list}`] = [spend[list].length, Object.keys(counted[list]).length];
      for (const row of spend[list]) pairs[`${name} ${list} ${row.name}`] = [cents(row.usd), counted[list][row.name]];
    }
    const byDay = centsBy(({ endedAt = 0 }) => endedAt - (endedAt % DAY_MS));
    for (const { start, usd } of spend.days) pairs[`${name} ${start}`] = [cents(usd), byDay[start] ?? 0];
    const installation = cents(costOf(paid));
    for (const cap of spend.caps) {
      const all = { installation, repository: counted.byRepo[cap.name] };
      pairs[`cap ${cap.name}`] = [cents(cap.usd), cap.scope === "person" ? counted.byPerson[cap.name] : all[cap.scope]];
    }
    const lines = (await (await visitor.fetch(`/api/spend.csv?month=${name}`)).text()).trim().split("\r\n").slice(1);
    const exported = sum(lines.map((line) => Number(line.split(",")[6])));
    pairs[`${name} in all`] = [[spend.usd, exported].map((usd) => cents(usd)), Array(2).fill(cents(costOf(paid)))];
  }

  // Ids rise as the benchmark makes its runs.
  const latest = new Map(runs.toSorted((a, b) => (a.id < b.id ? -1 : 1)).map((run) => [repoOf(run), run.id]));
  for (let page = 1, pages = 1; page <= pages; page++) {
    const list = await visitor.get<RepositoryList>(`/api/repositories?page=${page}`);
    pages = list.pages;
    pairs.repositories = [list.total, latest.size];
    for (const { name, lastRun } of list.repositories) pairs[`last run of ${name}`] = [lastRun?.id, latest.get(name)];
  }

  const searches: Record<string, (run: RawRun) => boolean> = {
    "": () => true,
    "q=checkout+slow": ({ request }) => /checkout/i.test(request.title) && /slow/i.test(request.title),
    "q=%23500": ({ request }) => request.task === 500,
    "q=repo-3&status=failed": (run) => repoOf(run).includes("repo-3") && run.status === "failed",
  };
  for (const [query, fits] of Object.entries(searches))
    pairs[`runs ${query}`] = [(await visitor.get<RunList>(`/api/runs?${query}`)).total, count(fits)];

  for (const [name, [shown, counted]] of Object.entries(pairs)) deepStrictEqual({ [name]: shown }, { [name]: counted });
  return Object.keys(pairs).length;
}
