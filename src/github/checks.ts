import { z } from "zod";
import { hasCode } from "../errors.ts";
import { statusOf } from "./failure.ts";
import { refPath } from "./lookups.ts";
import type { RepoApi } from "./repo-api.ts";
import { textSchema } from "./schemas.ts";

/** GitHub keeps CI in two systems, check runs and commit statuses. Here they are one list. */

const ACTIONS = "github-actions";
const PASSING = ["success", "neutral", "skipped"];
const BROKEN = ["failure", "error", "timed_out", "startup_failure"];

export interface Check {
  name: string;
  /** `stopped` ended with no judgement of the code: cancelled, stale, or in a way that Kody does not know. */
  state: "passed" | "failed" | "stopped" | "pending";
  url: string;
  /** What it says of itself. */
  report: string;
  /** Absent for a commit status. The id of a run of Actions is also its job's. */
  run?: { id: number; suite: number; isActions: boolean; annotations: number };
}

export interface Ci {
  checks: Check[];
  /** Queued suites with no runs. Many stay so for ever, but one of Actions is most often a workflow about to start. */
  hasEmptyWorkflow: boolean;
}

const appSchema = z.object({ slug: z.string().default(""), name: z.string() }).nullable();
const progressSchema = z.object({
  id: z.number(),
  app: appSchema,
  status: z.string().nullable(),
  conclusion: z.string().nullable(),
});

const runSchema = progressSchema.extend({
  name: z.string(),
  html_url: textSchema,
  check_suite: z.object({ id: z.number() }).nullable(),
  output: z.object({ title: textSchema, summary: textSchema, text: textSchema, annotations_count: z.number() }),
});

const suiteSchema = progressSchema.extend({ latest_check_runs_count: z.number(), created_at: textSchema });

const statusSchema = z.object({
  context: z.string(),
  state: z.string(),
  description: textSchema,
  target_url: textSchema,
});

const pages = {
  runs: z.object({ check_runs: z.array(runSchema) }).transform((page) => page.check_runs),
  suites: z.object({ check_suites: z.array(suiteSchema) }).transform((page) => page.check_suites),
  // The page's own `state` is `pending` when there are no statuses at all, so only the list counts.
  statuses: z.object({ statuses: z.array(statusSchema) }).transform((page) => page.statuses),
};

type Progress = z.infer<typeof progressSchema>;

/** Of a check's conclusion or a status's state. One that was cancelled or skipped has not failed. */
export function hasFailed(result: string | null | undefined): boolean {
  return BROKEN.includes(result ?? "");
}

/** Only what is known to be good passes. */
function judge(result: string | null): Check["state"] {
  if (PASSING.includes(result ?? "")) return "passed";
  return hasFailed(result) ? "failed" : "stopped";
}

const stateOf = ({ status, conclusion }: Progress) => (status === "completed" ? judge(conclusion) : "pending");

const isOwn = (api: RepoApi, { app }: Progress) => api.isKody({ type: "Bot", login: `${app?.slug}[bot]` });

/** CI on one commit, without Kody's own checks unless they have failed or are among the `required`. */
export async function readCi(api: RepoApi, sha: string, required: string[] = []): Promise<Ci> {
  const [runs, suites, statuses] = await Promise.all([
    api.list(`commits/${sha}/check-runs`, pages.runs),
    api.list(`commits/${sha}/check-suites`, pages.suites),
    api.list(`commits/${sha}/status`, pages.statuses),
  ]);
  const newest = new Map(runs.toSorted((a, b) => a.id - b.id).map((run) => [`${run.app?.slug} ${run.name}`, run]));

  const checks = statuses.map(
    ({ context, state, description, target_url }): Check => ({
      name: context,
      state: state === "pending" ? state : judge(state),
      url: target_url,
      report: description,
    }),
  );
  for (const run of runs) {
    const { id, name, app, output } = run;
    // A workflow that starts again on the same commit cancels its earlier run.
    const isReplaced = stateOf(run) === "stopped" && newest.get(`${app?.slug} ${name}`) !== run;
    const counts = stateOf(run) === "failed" || required.includes(name) || !(await isOwn(api, run));
    if (isReplaced || !counts) continue;
    const suite = run.check_suite?.id ?? 0;
    checks.push({
      name,
      state: stateOf(run),
      url: run.html_url,
      report: [output.title, output.summary, output.text].filter(Boolean).join("\n"),
      run: { id, suite, isActions: app?.slug === ACTIONS, annotations: output.annotations_count },
    });
  }

  let hasEmptyWorkflow = false;
  for (const suite of suites) {
    if (await isOwn(api, suite)) continue;
    const isEmpty = suite.latest_check_runs_count === 0;
    if (isEmpty && suite.status === "queued") hasEmptyWorkflow ||= suite.app?.slug === ACTIONS;
    else if (saysMoreThanItsRuns(suite, checks)) {
      const report = `The suite is ${suite.conclusion ?? suite.status}, and none of its jobs says why.`;
      const url = `${api.webUrl}/commit/${sha}/checks`;
      checks.push({ name: suite.app?.name ?? "check suite", state: stateOf(suite), url, report });
    }
  }
  return { checks, hasEmptyWorkflow };
}

/** A workflow may be between two of its jobs, may have failed to start, or may wait for a maintainer's approval. */
function saysMoreThanItsRuns(suite: Progress, checks: Check[]): boolean {
  const state = stateOf(suite);
  if (state === "passed" || (state === "stopped" && suite.conclusion !== "action_required")) return false;
  return !checks.some((check) => check.run?.suite === suite.id && check.state === state);
}

/** When a commit reached the repository: GitHub opens a suite for Kody at that moment. A fork's commit has none. */
export async function pushedAt(api: RepoApi, sha: string): Promise<number | undefined> {
  for (const suite of await api.list(`commits/${sha}/check-suites`, pages.suites)) {
    if (await isOwn(api, suite)) return Date.parse(suite.created_at) || undefined;
  }
  return undefined;
}

const branchSchema = z.object({
  protection: z
    .object({
      required_status_checks: z
        .object({ enforcement_level: z.string().optional(), contexts: z.array(z.string()) })
        .optional(),
    })
    .optional(),
});

const ruleSchema = z.object({
  parameters: z.object({ required_status_checks: z.array(z.object({ context: z.string() })).optional() }).optional(),
});

/** The names that a branch's classic protection and its rulesets require. */
export async function requiredChecks(api: RepoApi, branch: string): Promise<string[]> {
  const [classic, rules] = await Promise.all([
    // The protection's own endpoint needs the administration permission. The branch's summary of it does not.
    api.find(`branches/${refPath(branch)}`, branchSchema),
    api.list(`rules/branches/${refPath(branch)}`, z.array(ruleSchema)).catch((error) => {
      // Some plans, and older Enterprise Servers, have no rulesets.
      if (hasCode(error, "permission") || statusOf(error) === 404) return [];
      throw error;
    }),
  ]);
  const protection = classic?.protection?.required_status_checks;
  const byRules = rules.flatMap(({ parameters }) => parameters?.required_status_checks ?? []);
  const byProtection = protection && protection.enforcement_level !== "off" ? protection.contexts : [];
  return [...new Set([...byProtection, ...byRules.map(({ context }) => context)])];
}
