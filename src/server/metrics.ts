import type { FastifyInstance } from "fastify";
import { AggregatorRegistry } from "prom-client";
import type { Queues } from "../queue/queues.ts";
import type { Services } from "../services/services.ts";
import { sharedCooldowns } from "../store/cooldowns.ts";
import type { Total } from "../store/history/statistics.ts";
import { SECONDS_BUCKETS } from "../store/history/tally-scripts.ts";
import { liveStatuses } from "../store/run-record.ts";
import { requireAdmin } from "./auth/guard.ts";

interface Sample {
  value: number;
  labels: Record<string, string | number | undefined>;
  metricName?: string;
}

/** Every figure comes from Redis, so any web process answers for all workers, and a restart resets nothing. */
export function metricsRoute(server: FastifyInstance, services: Services, queues: Queues): void {
  server.get("/metrics", { onRequest: requireAdmin }, async (_request, reply) => {
    const [totals, gauges] = await Promise.all([services.store.statistics.totals(), readGauges(services, queues)]);
    const registry = AggregatorRegistry.aggregate([[...gauges, ...counters(totals), ...histograms(totals)]]);
    return reply.type(registry.contentType).send(services.redact(await registry.metrics()));
  });
}

function metric(type: "counter" | "gauge" | "histogram", name: string, help: string, values: Sample[]) {
  return { type, name: `kody_${name}`, help, values, aggregator: "sum" };
}

async function readGauges({ store, models, settings }: Services, queues: Queues) {
  const installations = [...new Set((await store.runIndex.repos()).map((repo) => repo.installationId))];
  const [month, jobs, live, workers, cooldowns, writes] = await Promise.all([
    store.spend.thisMonth(),
    Promise.all([queues.intake, queues.runs].map(countJobs)),
    Promise.all(
      liveStatuses.map(async (status) => ({ labels: { status }, value: await store.statistics.countLive(status) })),
    ),
    store.workers.alive(),
    sharedCooldowns(store).all(),
    Promise.all(
      installations.map(async (id) => ({ labels: { installation: id }, value: await store.writeBudget.used(id) })),
    ),
  ]);
  const cooling = [...new Set([...models.operatorModels, ...cooldowns.keys()])].map((model) => ({
    labels: { model },
    value: Math.max(0, (cooldowns.get(model)?.until ?? 0) - Date.now()) / 1000,
  }));
  const slots = workers.reduce((sum, worker) => sum + worker.slots, 0);
  const only = (value: number) => [{ labels: {}, value }];
  return [
    metric("gauge", "queue_jobs", "Jobs in each queue.", jobs.flat()),
    metric("gauge", "live_runs", "Runs that have not ended.", live),
    metric("gauge", "workers", "Workers that are alive.", only(workers.length)),
    metric("gauge", "worker_slots", "Runs that the workers can hold at once.", only(slots)),
    metric("gauge", "model_cooldown_seconds", "Time until a model is tried again.", cooling),
    metric("gauge", "month_spend_dollars", "Spend on models in this calendar month.", only(month.usd)),
    metric("gauge", "month_cap_dollars", "The installation's cap.", only(settings.serverConfig.budgets.installation)),
    metric("gauge", "github_writes_used", "Writes to GitHub within the last hour.", writes),
    metric("gauge", "github_writes_limit", "Writes allowed an hour; 0 is no limit.", only(store.writeBudget.perHour)),
  ];
}

async function countJobs(queue: Queues["intake" | "runs"]): Promise<Sample[]> {
  const {
    waiting = 0,
    prioritized = 0,
    ...others
  } = await queue.getJobCounts("waiting", "prioritized", "active", "delayed");
  const counts = { waiting: waiting + prioritized, ...others };
  return Object.entries(counts).map(([state, value]) => ({ labels: { queue: queue.name, state }, value }));
}

function counters(totals: Total[]) {
  const counter = (total: string, name: string, help: string, labelNames: string[]) => {
    const values = totals
      .filter((candidate) => candidate.name === total)
      .map(({ labels, value }) => ({
        value,
        labels: Object.fromEntries(labelNames.map((it, at) => [it, labels[at]])),
      }));
    return metric("counter", name, help, values);
  };
  return [
    counter("runs", "runs_total", "Times that a run has ended.", ["command", "status"]),
    counter("tokens", "tokens_total", "Tokens used. Cached ones are not part of input.", ["model", "kind"]),
    counter("cost", "cost_dollars_total", "Spend on models whose price is known.", ["model"]),
    counter("fallbacks", "model_fallbacks_total", "Switches to another model.", ["from", "to", "reason"]),
  ];
}

/** A stored total's labels are the series, then a bucket's bound or `sum`. Stored buckets are not cumulative. */
function histograms(totals: Total[]) {
  const histogram = (total: string, help: string, labelName?: string) => {
    const name = `${total}_seconds`;
    const own = totals.filter((candidate) => candidate.name === total);
    const values = [...new Set(own.map(({ labels }) => labels[0]))].flatMap((series) => {
      const parts = own.filter(({ labels }) => labels[0] === series);
      const add = (keep: (part: string | undefined) => boolean) =>
        parts.reduce((sum, { labels, value }) => sum + (keep(labels[1]) ? value : 0), 0);
      const upTo = (bound: number) => add((part) => Number(part) <= bound);
      const sample = (suffix: string, value: number, le?: number | string) => ({
        metricName: `kody_${name}_${suffix}`,
        labels: { ...(labelName && { [labelName]: series }), ...(le && { le }) },
        value,
      });
      return [
        ...SECONDS_BUCKETS.map((bound) => sample("bucket", upTo(bound), bound)),
        sample("bucket", upTo(Infinity), "+Inf"),
        sample(
          "sum",
          add((part) => part === "sum"),
        ),
        sample("count", upTo(Infinity)),
      ];
    });
    return metric("histogram", name, help, values);
  };
  return [
    histogram("queue_wait", "Time from being queued, or woken, until a worker takes the run."),
    histogram("run", "Time from a run's start to its end, waits included.", "command"),
    histogram("step", "Time that each step took, counted when its run ends.", "step"),
    histogram("time_to_pull_request", "Time from a command to the pull request that it opened."),
  ];
}
