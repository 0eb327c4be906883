import { z } from "zod";
import { ensureSuite, latestRuns, latestStatuses, suiteState, suitesOn } from "../checks.ts";
import { emit } from "../events.ts";
import { branches } from "../git/storage.ts";
import { advanceQueues } from "../merge-queue.ts";
import { type App, type CheckRun, type CheckSuite, fullName } from "../model.ts";
import { created, found, Refusal, Reply } from "../reply.ts";
import { counted, input, paged, param, query, type RepoCall, repoRoute, sender } from "../route.ts";
import { checkRunView, statusView, suiteView } from "../views/checks.ts";
import { commitLink, commitView, encodePath } from "../views/commits.ts";
import { repoView, webUrl } from "../views/repos.ts";
import { commitNamed } from "./commits.ts";

const statusSchema = z.object({
  state: z.enum(["pending", "success", "failure", "error"]),
  context: z.string().default("default"),
  description: z.string().max(140).nullable().default(null),
  target_url: z.url().nullable().default(null),
});

const annotationSchema = z.object({
  path: z.string(),
  start_line: z.int(),
  end_line: z.int(),
  annotation_level: z.enum(["notice", "warning", "failure"]),
  message: z.string(),
  title: z.string().optional(),
});

const runSchema = z
  .object({
    name: z.string(),
    status: z.enum(["queued", "in_progress", "completed"]),
    conclusion: z.enum(["success", "neutral", "skipped", "failure", "cancelled", "timed_out", "action_required"]),
    external_id: z.string(),
    details_url: z.url(),
    output: z.object({
      title: z.string(),
      summary: z.string().max(65_535),
      text: z.string().max(65_535).optional(),
      annotations: z.array(annotationSchema).max(50).default([]),
    }),
    // The simulator's own field, for a person who plays Actions.
    log: z.string(),
  })
  .partial()
  .refine((run) => run.status !== "completed" || run.conclusion, '"conclusion" wasn\'t supplied');

/** The simulator's own fields, for a person who plays Actions. */
const triggerSchema = z.object({
  workflow: z.string().default("ci"),
  event: z.string().default("push"),
  round: z.int().default(1),
});

/** On GitHub only Apps write checks. Here a person who does so plays GitHub Actions. */
const appOf = ({ hub, actor }: RepoCall): App => (actor.kind === "installation" ? hub.app : hub.actions);

function suiteFor(call: RepoCall, app: App): CheckSuite {
  const { hub, repo } = call;
  const sha = commitNamed(call, input(call, z.object({ head_sha: z.string() })).head_sha);
  return ensureSuite(hub, repo, app, sha, app === hub.actions ? input(call, triggerSchema) : undefined);
}

async function updateRun(call: RepoCall, run: CheckRun, given: z.infer<typeof runSchema>, isNew: boolean) {
  const { hub, repo } = call;
  const { annotations = [], ...output } = given.output ?? {};
  run.name = given.name ?? run.name;
  run.status = given.conclusion ? "completed" : (given.status ?? run.status);
  run.conclusion = run.status === "completed" ? (given.conclusion ?? run.conclusion) : null;
  run.completedAt = run.status === "completed" ? hub.now() : null;
  run.externalId = given.external_id ?? run.externalId;
  run.detailsUrl = given.details_url ?? run.detailsUrl;
  run.log = given.log ?? run.log;
  run.output = { ...run.output, ...output };
  run.annotations.push(...annotations);

  const view = checkRunView(hub, run);
  const check_suite = suiteView(hub, run.suite);
  const by = hub.account(`${run.suite.app.slug}[bot]`);
  const announce = (action: string) =>
    emit(hub, repo, by, "check_run", { action, check_run: { ...view, check_suite } });
  if (isNew) announce("created");
  if (given.conclusion) announce("completed");
  if (given.conclusion && suiteState(run.suite).status === "completed")
    emit(hub, repo, by, "check_suite", { action: "completed", check_suite });
  await advanceQueues(hub, repo);
  return view;
}

export function runOf(call: RepoCall, name = "check_run_id"): CheckRun {
  return found(call.repo.suites.flatMap((suite) => suite.runs).find(({ id }) => id === Number(param(call, name))));
}

export function suiteOf(call: RepoCall, name = "check_suite_id"): CheckSuite {
  return found(call.repo.suites.find(({ id }) => id === Number(param(call, name))));
}

export function runsIn(call: RepoCall, suite: CheckSuite): CheckRun[] {
  return query(call, "filter") === "all" ? suite.runs : latestRuns(suite);
}

function listRuns(call: RepoCall, suites: CheckSuite[]) {
  const runs = suites
    .flatMap((suite) => runsIn(call, suite))
    .filter(
      ({ name, status }) =>
        name === (query(call, "check_name") ?? name) && status === (query(call, "status") ?? status),
    );
  return counted(call, "check_runs", runs.reverse(), (run) => checkRunView(call.hub, run));
}

function suitesAtRef(call: RepoCall): CheckSuite[] {
  return suitesOn(call.repo, commitNamed(call)).filter(({ app }) => app.id === Number(query(call, "app_id") ?? app.id));
}

const fullSuiteView = (call: RepoCall, suite: CheckSuite) => ({
  ...suiteView(call.hub, suite),
  repository: repoView(call.hub, call.repo),
});

export const checkRoutes = [
  repoRoute("POST /statuses/{sha}", "statuses:write", "write", async (call) => {
    const { hub, repo } = call;
    const sha = commitNamed(call, param(call, "sha"));
    const { target_url: targetUrl, ...given } = input(call, statusSchema);
    const status = { ...given, id: hub.nextId(), sha, targetUrl, creator: sender(call), createdAt: hub.now() };
    repo.statuses.push(status);
    const view = statusView(hub, repo, status);
    const { creator, url, node_id, ...fields } = view;
    emit(hub, repo, status.creator, "status", {
      ...{ ...fields, sha, name: fullName(repo), commit: commitView(hub, repo, repo.objects.commit(sha)) },
      branches: branches(repo)
        .filter(([, tip]) => tip === sha)
        .map(([name]) => ({
          name,
          commit: { sha, url: commitLink(hub, repo, sha).url },
          protected: repo.protections.has(name),
        })),
    });
    await advanceQueues(hub, repo);
    return created(view);
  }),
  repoRoute("GET /commits/{ref}/statuses", "statuses:read", "read", (call) => {
    const sha = commitNamed(call);
    const statuses = call.repo.statuses.filter((status) => status.sha === sha);
    return paged(call, statuses.reverse(), (status) => statusView(call.hub, call.repo, status));
  }),
  repoRoute("GET /commits/{ref}/status", "statuses:read", "read", (call) => {
    const { hub, repo } = call;
    const sha = commitNamed(call);
    const latest = latestStatuses(repo, sha);
    const has = (state: string) => latest.some((status) => status.state === state);
    // With no statuses at all it is pending too.
    const state =
      has("failure") || has("error") ? "failure" : has("pending") || latest.length === 0 ? "pending" : "success";
    const { url } = commitLink(hub, repo, sha);
    const summary = {
      state,
      sha,
      total_count: latest.length,
      repository: repoView(hub, repo),
      commit_url: url,
      url: `${url}/status`,
    };
    return paged(
      call,
      latest,
      (status) => statusView(hub, repo, status),
      (statuses) => ({ ...summary, statuses }),
    );
  }),

  repoRoute("POST /check-runs", "checks:write", "write", async (call) => {
    const { name } = input(call, z.object({ name: z.string() }));
    const given = input(call, runSchema);
    const run: CheckRun = {
      ...{
        id: call.hub.nextId(),
        suite: suiteFor(call, appOf(call)),
        name,
        status: "queued",
        conclusion: null,
        externalId: "",
      },
      ...{ detailsUrl: undefined, output: {}, annotations: [], log: "", startedAt: call.hub.now(), completedAt: null },
    };
    run.suite.runs.push(run);
    return created(await updateRun(call, run, given, true));
  }),
  repoRoute("PATCH /check-runs/{check_run_id}", "checks:write", "write", (call) => {
    if (runOf(call).suite.app !== appOf(call))
      throw new Refusal(403, "Invalid app_id: the check run belongs to another App");
    return updateRun(call, runOf(call), input(call, runSchema), false);
  }),
  repoRoute("GET /check-runs/{check_run_id}", "checks:read", "read", (call) => checkRunView(call.hub, runOf(call))),
  repoRoute("GET /check-runs/{check_run_id}/annotations", "checks:read", "read", (call) => {
    const { annotations, suite } = runOf(call);
    return paged(call, annotations, (annotation) => ({
      ...{ title: null, start_column: null, end_column: null, raw_details: null, ...annotation },
      blob_href: `${webUrl(call.hub, call.repo)}/blob/${suite.sha}/${encodePath(annotation.path)}`,
    }));
  }),
  repoRoute("GET /commits/{ref}/check-runs", "checks:read", "read", (call) => listRuns(call, suitesAtRef(call))),

  repoRoute("POST /check-suites", "checks:write", "write", (call) => {
    const before = call.repo.suites.length;
    const suite = suiteFor(call, appOf(call));
    return new Reply(call.repo.suites.length > before ? 201 : 200, fullSuiteView(call, suite));
  }),
  repoRoute("GET /check-suites/{check_suite_id}", "checks:read", "read", (call) => fullSuiteView(call, suiteOf(call))),
  repoRoute("GET /check-suites/{check_suite_id}/check-runs", "checks:read", "read", (call) =>
    listRuns(call, [suiteOf(call)]),
  ),
  repoRoute("GET /commits/{ref}/check-suites", "checks:read", "read", (call) =>
    counted(call, "check_suites", suitesAtRef(call), (suite) => fullSuiteView(call, suite)),
  ),
];
