import type { Figures } from "../../store/history/statistics.ts";
import { DAY_MS } from "../../store/keys.ts";
import type { RunStatus } from "../../store/run-record.ts";
import type { Day, Spender } from "../api-types.ts";

export interface Use {
  tokens: number;
  /** Undefined where no price is known. */
  usd?: number | undefined;
  /** The time of the last reply. */
  at?: number | undefined;
}

/** The overview's figures, in one pass, since they cover a month of every repository. */
export function sumUp(daily: { day: number; records: Figures[] }[], ends: Partial<Record<RunStatus, number>>[]) {
  const byRepo = new Map<number, Use>();
  const byModel = new Map<string, Use>();
  const times: number[] = [];
  const days = daily.map(({ day, records }, at): Day => {
    const { succeeded = 0, failed = 0, cancelled = 0, superseded = 0 } = ends[at] ?? {};
    const sums = { succeeded, failed, stopped: cancelled + superseded, usd: 0 };
    const firstTime = times.length;
    for (const { repoId, msToPull = [], models = {} } of records) {
      times.push(...msToPull);
      for (const [model, use] of Object.entries(models)) {
        sums.usd += use.usd ?? 0;
        addUse(byRepo, repoId, use);
        addUse(byModel, model, use);
      }
    }
    const ownTimes = times.slice(firstTime);
    return { start: day * DAY_MS, ...sums, pulls: ownTimes.length, medianMsToPull: median(ownTimes) };
  });
  return { days, medianMsToPull: median(times), byRepo, byModel };
}

export function addUse<Key>(totals: Map<Key, Use>, key: Key, { tokens, usd, at }: Use): void {
  const total = totals.get(key);
  if (!total) return void totals.set(key, { tokens, usd, at });
  total.tokens += tokens;
  if (at) total.at = Math.max(total.at ?? 0, at);
  if (usd !== undefined) total.usd = (total.usd ?? 0) + usd;
}

/** Most first. */
export function rank<Key>(totals: Map<Key, Use>, nameOf: (key: Key) => string): Spender[] {
  return [...totals]
    .map(([key, { tokens, usd }]) => ({ name: nameOf(key), tokens, usd }))
    .sort((a, b) => (b.usd ?? 0) - (a.usd ?? 0) || b.tokens - a.tokens);
}

export function median(values: number[]): number | undefined {
  const sorted = new Float64Array(values).sort();
  const [low, high] = [sorted[(sorted.length - 1) >> 1], sorted[sorted.length >> 1]];
  return low === undefined || high === undefined ? undefined : (low + high) / 2;
}
