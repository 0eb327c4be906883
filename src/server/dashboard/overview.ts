import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { fullName } from "../../github/schemas.ts";
import { isBroken } from "../../models/policy.ts";
import type { Services } from "../../services/services.ts";
import { sharedCooldowns } from "../../store/cooldowns.ts";
import type { RunStatus } from "../../store/run-record.ts";
import { DAYS_KEPT } from "../../store/tally-scripts.ts";
import type { ModelHealth, Overview, RunGroup } from "../api-types.ts";
import { admin, maySee, type Viewer } from "../auth/viewers.ts";
import { presentable } from "./presentable.ts";
import { rank, sumUp, type Use } from "./trends.ts";

const querySchema = z.object({ days: z.coerce.number().int().min(1).max(DAYS_KEPT).default(DAYS_KEPT) });

export function overviewRoutes(server: FastifyInstance, services: Services): void {
  server.get("/api/overview", ({ query, viewer }) => readOverview(services, viewer, querySchema.parse(query).days));
  // The first one reads a month of figures on cold code, which nobody should wait for. If it fails, so will the next, in sight.
  readOverview(services, admin, DAYS_KEPT)
    .then((overview) => presentable(overview, services.redact))
    .catch(() => {});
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
  const { byRepo, byModel, ...trends } = sumUp(daily);
  const [running, queued, parked, failed, models] = await Promise.all([
    group("running", 10),
    group("queued", 5),
    group("parked", 10),
    group("failed", 3, days),
    modelHealth(services, viewer, byModel),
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
    ...trends,
    spend: {
      byRepo: rank(byRepo, (repoId) => repoNames.get(repoId) ?? String(repoId)),
      byModel: rank(byModel, String),
    },
  };
}

/** The operator's models, then those that the viewer's repositories have used. */
async function modelHealth(
  { store, models }: Services,
  viewer: Viewer,
  used: Map<string, Use>,
): Promise<ModelHealth[]> {
  const cooldowns = await sharedCooldowns(store).all();
  const names = new Set([...models.operatorModels, ...used.keys(), ...(viewer.isAdmin ? cooldowns.keys() : [])]);
  return [...names].map((name) => {
    const cooldown = cooldowns.get(name);
    return {
      name,
      lastReplyAt: used.get(name)?.at,
      cooldown: cooldown && { until: cooldown.until, reason: cooldown.reason, needsFix: isBroken(cooldown.reason) },
    };
  });
}
