import { isDeepStrictEqual } from "node:util";
import type { Hub } from "./hub.ts";
import type { App, CheckRun, CheckSuite, Repo, Status, Trigger } from "./model.ts";

const passes = ["success", "neutral", "skipped"];

export const suitesOn = (repo: Repo, sha: string) => repo.suites.filter((suite) => suite.sha === sha);

export function ensureSuite(hub: Hub, repo: Repo, app: App, sha: string, trigger?: Trigger): CheckSuite {
  const existing = suitesOn(repo, sha).find((suite) => suite.app === app && isDeepStrictEqual(suite.trigger, trigger));
  const suite = existing ?? { id: hub.nextId(), repo, app, sha, trigger, runs: [], createdAt: hub.now() };
  if (!existing) repo.suites.push(suite);
  return suite;
}

/** A run that is made again under the same name replaces the earlier one. */
export function latestRuns(suite: CheckSuite): CheckRun[] {
  return [...new Map(suite.runs.map((run) => [run.name, run])).values()];
}

export function latestStatuses(repo: Repo, sha: string): Status[] {
  const statuses = repo.statuses.filter((status) => status.sha === sha);
  return [...new Map(statuses.map((status) => [status.context.toLowerCase(), status])).values()];
}

/** An empty suite stays queued for ever. */
export function suiteState(suite: CheckSuite): { status: CheckRun["status"]; conclusion: string | null } {
  const runs = latestRuns(suite);
  if (runs.every((run) => run.status === "queued")) return { status: "queued", conclusion: null };
  if (runs.some((run) => run.status !== "completed")) return { status: "in_progress", conclusion: null };
  const failed = runs.find((run) => !passes.includes(run.conclusion ?? ""));
  return { status: "completed", conclusion: failed?.conclusion ?? "success" };
}

/** The latest result under each name, of statuses and check runs alike. */
export function checkResults(repo: Repo, sha: string): Map<string, "passed" | "failed" | "pending"> {
  const statuses = latestStatuses(repo, sha).map(({ context, state }) => [context, state] as const);
  const runs = suitesOn(repo, sha)
    .flatMap(latestRuns)
    .sort((a, b) => a.id - b.id)
    .map((run) => [run.name, run.conclusion ?? "pending"] as const);
  return new Map(
    [...statuses, ...runs].map(([name, state]) => [
      name,
      state === "pending" ? state : passes.includes(state) ? "passed" : "failed",
    ]),
  );
}
