import { z } from "zod";
import { hasCode } from "../errors.ts";
import { statusOf } from "./failure.ts";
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

const workflowRunSchema = z.object({
  check_suite_id: z.number().optional(),
  workflow_id: z.number(),
  event: z.string(),
});

const pages = {
  workflowRuns: z.object({ workflow_runs: z.array(workflowRunSchema) }).transform((page) => page.workflow_runs),
  runs: z.object({ check_runs: z.array(runSchema) }).transform((page) => page.check_runs),
  suites: z.object({ check_suites: z.array(suiteSchema) }).transform((page) => page.check_suites),
  // The page's own `state` is `pending` when there are no statuses at all, so only the list counts.
  statuses: z.object({ statuses: z.array(statusSchema) }).transform((page) => page.statuses),
};

type Progress = z.infer<typeof progressSchema>;
type Run = z.infer<typeof runSchema>;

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
  const workflowOf = await tellWorkflows(api, sha, suites);
  // Each start of a workflow makes a new suite, and GitHub's own filter for the latest runs works only within one.
  const jobOf = (run: Run) => `${workflowOf(run.app, run.check_suite?.id)} ${run.name}`;
  const latestRuns = latestBy(runs, jobOf);
  const latestOfName = latestBy(runs, ({ app, name }) => `${app?.slug} ${name}`);
  const latestSuites = latestBy(suites, ({ app, id }) => workflowOf(app, id));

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
    // A run for another event can cancel this one, too.
    const isReplaced = !latestRuns.includes(run) || (stateOf(run) === "stopped" && !latestOfName.includes(run));
    const counts = stateOf(run) === "failed" || required.includes(name) || !(await isOwn(api, run));
    if (isReplaced || !counts) continue;
    const suite = run.check_suite?.id ?? 0;
    const successor = latestSuites.find((it) => it.id > suite && workflowOf(it.app, it.id) === workflowOf(app, suite));
    const mayBeReplaced = app?.slug === ACTIONS && successor !== undefined && stateOf(successor) === "pending";
    checks.push({
      name,
      state: mayBeReplaced ? "pending" : stateOf(run),
      url: run.html_url,
      report: [output.title, output.summary, output.text].filter(Boolean).join("\n"),
      run: { id, suite, isActions: app?.slug === ACTIONS, annotations: output.annotations_count },
    });
  }

  let hasEmptyWorkflow = false;
  for (const suite of suites) {
    const isReplaced = !latestSuites.includes(suite) && stateOf(suite) !== "pending";
    if (isReplaced || (await isOwn(api, suite))) continue;
    const isEmpty = suite.latest_check_runs_count === 0;
    if (isEmpty && suite.status === "queued") hasEmptyWorkflow ||= suite.app?.slug === ACTIONS;
    else if (saysMoreThanItsRuns(suite, runs)) {
      const report = `The suite is ${suite.conclusion ?? suite.status}, and none of its jobs says why.`;
      const url = `${api.webUrl}/commit/${sha}/checks`;
      checks.push({ name: suite.app?.name ?? "check suite", state: stateOf(suite), url, report });
    }
  }
  return { checks, hasEmptyWorkflow };
}

function latestBy<T extends Progress>(items: T[], keyOf: (item: T) => string): T[] {
  return [...new Map(items.toSorted((a, b) => a.id - b.id).map((item) => [keyOf(item), item])).values()];
}

/**
 * Names what a suite is a run of: another App, or a workflow for one event. A push tests the commit, and a pull request
 * its merge, so neither speaks for the other.
 */
async function tellWorkflows(api: RepoApi, sha: string, suites: Progress[]) {
  const ofActions = suites.filter(({ app }) => app?.slug === ACTIONS);
  const mayMatter = ofActions.length > 1 && ofActions.some((suite) => stateOf(suite) !== "passed");
  const runs = mayMatter
    ? await api.list("actions/runs", pages.workflowRuns, { head_sha: sha }).catch((error) => {
        if (hasCode(error, "permission") || statusOf(error) === 404) return [];
        throw error;
      })
    : [];
  const names = new Map(runs.map((run) => [run.check_suite_id, `workflow ${run.workflow_id} ${run.event}`]));
  return (app: Progress["app"], suite?: number) =>
    app?.slug === ACTIONS ? (names.get(suite ?? 0) ?? `suite ${suite}`) : `app ${app?.slug}`;
}

/** A workflow may be between two of its jobs, may have failed to start, or may wait for a maintainer's approval. */
function saysMoreThanItsRuns(suite: Progress, runs: Run[]): boolean {
  const state = stateOf(suite);
  if (state === "passed" || (state === "stopped" && suite.conclusion !== "action_required")) return false;
  return !runs.some((run) => run.check_suite?.id === suite.id && stateOf(run) === state);
}

/** When a commit reached the repository: GitHub opens a suite for Kody at that moment. A fork's commit has none. */
export async function pushedAt(api: RepoApi, sha: string): Promise<number | undefined> {
  for (const suite of await api.list(`commits/${sha}/check-suites`, pages.suites)) {
    if (await isOwn(api, suite)) return Date.parse(suite.created_at) || undefined;
  }
  return undefined;
}
