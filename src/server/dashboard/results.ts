import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { fullName } from "../../github/schemas.ts";
import type { Services } from "../../services/services.ts";
import { PULL_DAYS_KEPT, type PullRecord } from "../../store/history/pulls.ts";
import type { Fates, OpenPulls, Results } from "../api-types.ts";
import { wholeNumber } from "./query.ts";
import { median } from "./trends.ts";

const MOST_OPEN_LISTED = 100;

const querySchema = z.object({ days: wholeNumber(PULL_DAYS_KEPT).default(30) });
const pageSchema = z.object({ page: wholeNumber().default(1), limit: wholeNumber(MOST_OPEN_LISTED).default(25) });

/** What became of Kody's pull requests and review findings. */
export function resultRoutes(server: FastifyInstance, { store }: Services): void {
  const repoNames = async () => new Map((await store.runIndex.repos()).map((repo) => [repo.id, fullName(repo)]));

  server.get("/api/results", async ({ query, viewer }): Promise<Results> => {
    const { days } = querySchema.parse(query);
    const [pulls, names] = await Promise.all([store.pulls.recent(days, viewer.repoIds), repoNames()]);
    return sumResults(pulls, (repoId) => names.get(repoId) ?? String(repoId));
  });

  // Kody asks whoever gave the command for a review. The operator is nobody on GitHub, and is shown everyone's.
  server.get("/api/open-pulls", async ({ query, viewer }): Promise<OpenPulls> => {
    const { page, limit } = pageSchema.parse(query);
    const [days, names] = await Promise.all([store.pulls.recent(PULL_DAYS_KEPT, viewer.repoIds), repoNames()]);
    const open: OpenPulls["pulls"] = [];
    for (const day of days) {
      for (const { state, own, repoId, number } of day) {
        if (state !== "open" || !own || !(viewer.isAdmin || own.by === viewer.login)) continue;
        open.push({ repo: names.get(repoId) ?? "", number, title: own.title, by: own.by, openedAt: own.openedAt });
      }
    }
    open.sort((a, b) => b.openedAt - a.openedAt);
    return { total: open.length, pulls: open.slice((page - 1) * limit, page * limit) };
  });

  // The first reader would otherwise wait for every day's records.
  store.pulls.recent(PULL_DAYS_KEPT, undefined).catch(() => {});
}

class Tally {
  private readonly fates = { opened: 0, open: 0, merged: 0, amended: 0, closed: 0, reverted: 0, usd: 0, assumed: 0 };
  private readonly findings = { raised: 0, fixed: 0, dismissed: 0 };
  private readonly msToMerge: number[] = [];

  add({ own, state, closedAt, isReverted, findings }: PullRecord): void {
    if (findings) {
      this.findings.raised += findings.raised;
      this.findings.fixed += findings.fixed;
      this.findings.dismissed += findings.dismissed;
    }
    if (!own) return;
    this.fates.opened++;
    this.fates[isReverted ? "reverted" : state]++;
    this.fates.usd += own.usd;
    if (own.isAssumed) this.fates.assumed++;
    // GitHub's times are in whole seconds.
    if (closedAt && (state === "merged" || state === "amended"))
      this.msToMerge.push(Math.max(0, closedAt - own.openedAt));
  }

  result(name: string): Fates {
    const { fates, findings, msToMerge } = this;
    const kept = fates.merged + fates.amended;
    return {
      name,
      ...fates,
      findings,
      medianMsToMerge: median(msToMerge),
      usdPerMerged: kept ? fates.usd / kept : undefined,
    };
  }
}

export function sumResults(days: PullRecord[][], nameOf: (repoId: number) => string): Results {
  const [all, byRepo, byModel] = [new Tally(), new Map<number, Tally>(), new Map<string, Tally>()];
  for (const day of days) {
    for (const pull of day) {
      all.add(pull);
      tallyOf(byRepo, pull.repoId).add(pull);
      if (pull.own) tallyOf(byModel, pull.own.model ?? "no model").add(pull);
    }
  }
  const mostFirst = (a: Fates, b: Fates) => b.opened - a.opened || b.findings.raised - a.findings.raised;
  return {
    all: all.result("All"),
    byRepo: [...byRepo].map(([repoId, tally]) => tally.result(nameOf(repoId))).sort(mostFirst),
    byModel: [...byModel].map(([model, tally]) => tally.result(model)).sort(mostFirst),
  };
}

function tallyOf<Key>(tallies: Map<Key, Tally>, key: Key): Tally {
  const known = tallies.get(key);
  if (known) return known;
  const tally = new Tally();
  tallies.set(key, tally);
  return tally;
}
