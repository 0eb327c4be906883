import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { fullName } from "../../github/schemas.ts";
import { isBroken } from "../../models/policy.ts";
import type { Services } from "../../runner/services.ts";
import { sharedCooldowns } from "../../store/cooldowns.ts";
import { DAY_MS } from "../../store/keys.ts";
import type { RunStatus } from "../../store/run-record.ts";
import type { Figures } from "../../store/statistics.ts";
import { DAYS_KEPT } from "../../store/tally-scripts.ts";
import type { Day, ModelHealth, Overview, RunGroup, Spender } from "../api-types.ts";
import { admin, maySee, type Viewer } from "../auth/viewers.ts";

const querySchema = z.object({ days: z.coerce.number().int().min(1).max(DAYS_KEPT).default(DAYS_KEPT) });

export function overviewRoutes(server: FastifyInstance, services: Services): void {
  server.get("/api/overview", ({ query, viewer }) => readOverview(services, viewer, querySchema.parse(query).days));
  // The first one reads a month of figures, which nobody should wait for. If it fails, so will the next, in sight.
  readOverview(services, admin, DAYS_KEPT).catch(() => {});
}

async function readOverview(services: Services, viewer: Viewer, days: number): Promise<Overview> {
  const { store } = services;
  const { repoIds } = viewer;
  const [table, repos, daily, workers] = await Promise.all([
    store.runIndex.read(),
    store.runIndex.repos(),
    store.statistics.daily(days, repoIds),
    store.workers.alive(),
  ]);
  async function group(status: RunStatus, limit: number, within?: number): Promise<RunGroup> {
    const { ids, total } = await table.find({ repoIds, status, days: within }, { limit });
    return { total, runs: await store.runs.getMany(ids) };
  }
  const figures = daily.flatMap((day) => day.repos);
  const uses = usesIn(figures);
  const [running, queued, parked, failed, models] = await Promise.all([
    group("running", 10),
    group("queued", 5),
    group("parked", 10),
    group("failed", 3, days),
    modelHealth(services, viewer, uses),
  ]);
  const repoNames = new Map(repos.map((repo) => [repo.id, fullName(repo)]));
  return {
    hasRuns: repos.some(({ id }) => maySee(viewer, id)),
    running,
    queued,
    parked,
    failed,
    // Host names are the operator's business.
    workers: viewer.isAdmin ? workers : workers.map((worker, at) => ({ ...worker, name: `Worker ${at + 1}` })),
    models,
    days: daily.map(({ day, repos }) => sumUpDay(day, repos)),
    medianMsToPull: median(timesToPull(figures)),
    spend: {
      byRepo: rank(uses, ({ repoId }) => repoNames.get(repoId) ?? String(repoId)),
      byModel: rank(uses, ({ model }) => model),
    },
  };
}

interface Use {
  repoId: number;
  model: string;
  tokens: number;
  usd: number | undefined;
  at: number;
}

// These two use loops, since `flatMap` is several times slower and they cover a month of every repository.

function usesIn(figures: Figures[]): Use[] {
  const uses: Use[] = [];
  for (const { repoId, models = {} } of figures)
    for (const [model, { tokens, usd, at }] of Object.entries(models)) uses.push({ repoId, model, tokens, usd, at });
  return uses;
}

function timesToPull(figures: Figures[]): number[] {
  const times: number[] = [];
  for (const { msToPull = [] } of figures) for (const ms of msToPull) times.push(ms);
  return times;
}

/** The operator's models, then those that the viewer's repositories have used. */
async function modelHealth({ store, models }: Services, viewer: Viewer, uses: Use[]): Promise<ModelHealth[]> {
  const cooldowns = await sharedCooldowns(store).all();
  const lastReplies = new Map<string, number>();
  for (const { model, at } of uses) lastReplies.set(model, Math.max(at, lastReplies.get(model) ?? 0));
  const names = new Set([...models.operatorModels, ...lastReplies.keys(), ...(viewer.isAdmin ? cooldowns.keys() : [])]);
  return [...names].map((name) => {
    const cooldown = cooldowns.get(name);
    return {
      name,
      lastReplyAt: lastReplies.get(name),
      cooldown: cooldown && { until: cooldown.until, reason: cooldown.reason, needsFix: isBroken(cooldown.reason) },
    };
  });
}

function sumUpDay(day: number, repos: Figures[]): Day {
  const sum = (part: (figures: Figures) => number | undefined) =>
    repos.reduce((total, figures) => total + (part(figures) ?? 0), 0);
  const times = timesToPull(repos);
  return {
    start: day * DAY_MS,
    succeeded: sum((figures) => figures.succeeded),
    failed: sum((figures) => figures.failed),
    stopped: sum((figures) => figures.cancelled) + sum((figures) => figures.superseded),
    pulls: times.length,
    medianMsToPull: median(times),
    usd: sum(({ models = {} }) => Object.values(models).reduce((total, { usd = 0 }) => total + usd, 0)),
  };
}

function rank(uses: Use[], nameOf: (use: Use) => string): Spender[] {
  const spenders = new Map<string, Spender>();
  for (const use of uses) {
    const name = nameOf(use);
    const spender = spenders.get(name) ?? { name, tokens: 0, usd: undefined };
    spender.tokens += use.tokens;
    if (use.usd !== undefined) spender.usd = (spender.usd ?? 0) + use.usd;
    spenders.set(name, spender);
  }
  return [...spenders.values()].sort((a, b) => (b.usd ?? 0) - (a.usd ?? 0) || b.tokens - a.tokens);
}

function median(values: number[]): number | undefined {
  const sorted = new Float64Array(values).sort();
  const [low, high] = [sorted[(sorted.length - 1) >> 1], sorted[sorted.length >> 1]];
  return low === undefined || high === undefined ? undefined : (low + high) / 2;
}
