import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { fullName } from "../../github/schemas.ts";
import { isBroken } from "../../models/policy.ts";
import type { Queues } from "../../queue/queues.ts";
import type { Services } from "../../services/services.ts";
import { sharedCooldowns } from "../../store/cooldowns.ts";
import { DAYS_KEPT } from "../../store/history/tally-scripts.ts";
import type { ModelHealth, Overview, RunGroup, Status } from "../api-types.ts";
import { admin, maySee, type Viewer } from "../auth/viewers.ts";
import { capWarning } from "./caps.ts";
import { presentable } from "./presentable.ts";
import { wholeNumber } from "./query.ts";
import { readAlerts, readPending, readSituation } from "./situation.ts";
import { rank, sumUp, type Use } from "./trends.ts";

const querySchema = z.object({ days: wholeNumber(DAYS_KEPT).default(DAYS_KEPT) });
const LISTED = { running: 10, queued: 10, parked: 10, failed: 3 };

export function overviewRoutes(server: FastifyInstance, services: Services, queues: Queues): void {
  server.get("/api/overview", ({ query, viewer }) =>
    readOverview(services, queues, viewer, querySchema.parse(query).days),
  );

  server.get("/api/status", async ({ viewer }): Promise<Status> => {
    const [situation, warning] = await Promise.all([readSituation(services, queues), capWarning(services, viewer)]);
    return {
      alerts: await readAlerts(services, viewer, situation),
      waiting: situation.groupsFor(viewer).waiting.length,
      capWarning: warning,
    };
  });

  // The first one reads a month of figures on cold code, which nobody should wait for. If it fails, so will the next, in sight.
  readOverview(services, queues, admin, DAYS_KEPT)
    .then((overview) => presentable(overview, services.redact))
    .catch(() => {});
}

async function readOverview(services: Services, queues: Queues, viewer: Viewer, days: number): Promise<Overview> {
  const { store } = services;
  const { repoIds } = viewer;
  const [table, repos, daily, situation, pending, lost] = await Promise.all([
    store.runIndex.read(),
    store.runIndex.repos(),
    store.statistics.daily.read(days, repoIds),
    readSituation(services, queues),
    readPending(services, viewer),
    store.workers.lost(),
  ]);
  const live = situation.groupsFor(viewer);
  const group = async ({ ids, total }: { ids: string[]; total: number }): Promise<RunGroup> => ({
    total,
    runs: (await store.runs.getMany(ids)).map(situation.show),
  });
  const liveGroup = (name: "running" | "queued" | "parked") =>
    group({ ids: live[name].slice(0, LISTED[name]).map(({ id }) => id), total: live[name].length });
  const { byRepo, byModel, ...trends } = sumUp(daily, table.endsByDay(repoIds, days));
  const [running, queued, parked, failed, models, alerts] = await Promise.all([
    liveGroup("running"),
    liveGroup("queued"),
    liveGroup("parked"),
    table.find({ repoIds, status: "failed", days }, { limit: LISTED.failed }).then(group),
    modelHealth(services, viewer, byModel),
    readAlerts(services, viewer, situation),
  ]);
  const repoNames = new Map(repos.map((repo) => [repo.id, fullName(repo)]));
  const workers = [...situation.workers, ...lost];
  // Host names are the operator's business.
  const named = viewer.isAdmin ? workers : workers.map((worker, at) => ({ ...worker, name: `Worker ${at + 1}` }));
  return {
    hasRuns: repos.some(({ id }) => maySee(viewer, id)),
    alerts,
    running,
    queued,
    parked,
    failed,
    waiting: live.waiting.length,
    pending: { total: pending.length, commands: pending.slice(0, LISTED.queued) },
    workers: named.slice(0, situation.workers.length),
    lostWorkers: named.slice(situation.workers.length),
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
  const shared = sharedCooldowns(store);
  const [cooldowns, refusals] = await Promise.all([shared.all(), shared.refusals()]);
  const failing = viewer.isAdmin ? [...cooldowns.keys(), ...refusals.keys()] : [];
  return [...new Set([...models.operatorModels, ...used.keys(), ...failing])].map((name) => {
    const cooldown = cooldowns.get(name);
    return {
      name,
      lastReplyAt: used.get(name)?.at,
      refusal: refusals.get(name),
      cooldown: cooldown && { until: cooldown.until, reason: cooldown.reason, needsFix: isBroken(cooldown.reason) },
    };
  });
}
