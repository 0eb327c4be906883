import { latestRuns, suiteState } from "../checks.ts";
import { branches } from "../git/storage.ts";
import type { Hub } from "../hub.ts";
import { type CheckRun, type CheckSuite, nodeId, pullsOf, type Repo, type Status } from "../model.ts";
import { appView, urls, userView } from "./accounts.ts";
import { briefCommitView } from "./commits.ts";
import { pullUrl } from "./issues.ts";
import { apiUrl, repoView, webUrl } from "./repos.ts";

export function statusView(hub: Hub, repo: Repo, status: Status) {
  const { id, state, context, description } = status;
  const creator = userView(hub, status.creator);
  return {
    ...{ id, node_id: nodeId("StatusContext", id), state, context, description, creator, avatar_url: null },
    url: `${apiUrl(hub, repo)}/statuses/${status.sha}`,
    target_url: status.targetUrl,
    created_at: status.createdAt,
    updated_at: status.createdAt,
  };
}

/** For a fork's commit there is no branch and there are no pull requests, as on GitHub. */
function origin(hub: Hub, { repo, sha }: CheckSuite) {
  const pulls = pullsOf(repo).filter(({ head, issue }) => head.repo === repo && head.sha === sha && !issue.closed);
  const brief = { id: repo.id, url: apiUrl(hub, repo), name: repo.name };
  return {
    head_sha: sha,
    head_branch: pulls[0]?.head.ref ?? branches(repo).find(([, tip]) => tip === sha)?.[0] ?? null,
    pull_requests: pulls.map(({ id, issue, head, base }) => ({
      ...{ id, number: issue.number, url: pullUrl(hub, issue) },
      head: { ref: head.ref, sha, repo: brief },
      base: { ...base, repo: brief },
    })),
  };
}

export function suiteView(hub: Hub, suite: CheckSuite) {
  const { id, repo, sha } = suite;
  const url = `${apiUrl(hub, repo)}/check-suites/${id}`;
  const commit = repo.objects.commit(sha);
  return {
    ...{ id, node_id: nodeId("CheckSuite", id), url, check_runs_url: `${url}/check-runs` },
    ...origin(hub, suite),
    ...suiteState(suite),
    before: commit.parents[0] ?? null,
    after: sha,
    head_commit: briefCommitView(commit),
    app: appView(hub, suite.app),
    latest_check_runs_count: latestRuns(suite).length,
    created_at: suite.createdAt,
    updated_at: suite.createdAt,
  };
}

function progress({ id, suite, name, status, conclusion, startedAt, completedAt }: CheckRun) {
  return {
    id,
    node_id: nodeId("CheckRun", id),
    name,
    head_sha: suite.sha,
    status,
    conclusion,
    started_at: startedAt,
    completed_at: completedAt,
  };
}

const jobPage = (hub: Hub, { id, suite }: CheckRun) => `${webUrl(hub, suite.repo)}/actions/runs/${suite.id}/job/${id}`;

export function checkRunView(hub: Hub, run: CheckRun) {
  const { repo, app } = run.suite;
  const url = `${apiUrl(hub, repo)}/check-runs/${run.id}`;
  const html_url = app === hub.actions ? jobPage(hub, run) : `${webUrl(hub, repo)}/runs/${run.id}`;
  const annotations = { annotations_count: run.annotations.length, annotations_url: `${url}/annotations` };
  return {
    ...progress(run),
    ...{ url, html_url, details_url: run.detailsUrl ?? html_url, external_id: run.externalId },
    output: { title: null, summary: null, text: null, ...run.output, ...annotations },
    check_suite: { id: run.suite.id },
    app: appView(hub, app),
    pull_requests: origin(hub, run.suite).pull_requests,
  };
}

/** Each of Actions' suites is one workflow run, of the same id. */
export function workflowRunView(hub: Hub, suite: CheckSuite) {
  const { id, repo } = suite;
  const url = `${apiUrl(hub, repo)}/actions/runs/${id}`;
  const { workflow = "ci", event = "push" } = suite.trigger ?? {};
  const workflow_id = repo.suites.findIndex(({ trigger }) => trigger?.workflow === workflow) + 1;
  const { head_commit, created_at, updated_at, ...view } = suiteView(hub, suite);
  return {
    ...{ id, node_id: nodeId("WorkflowRun", id), url, head_commit, created_at, updated_at },
    ...origin(hub, suite),
    ...suiteState(suite),
    ...{
      name: "CI",
      display_title: "CI",
      path: `.github/workflows/${workflow}.yml`,
      event,
      workflow_id,
      run_attempt: 1,
    },
    run_number: repo.suites.indexOf(suite) + 1,
    ...{
      check_suite_id: id,
      check_suite_node_id: view.node_id,
      check_suite_url: view.url,
      workflow_url: `${apiUrl(hub, repo)}/actions/workflows/${workflow_id}`,
    },
    ...urls(url, { jobs: "jobs", logs: "logs", cancel: "cancel", rerun: "rerun", artifacts: "artifacts" }),
    html_url: `${webUrl(hub, repo)}/actions/runs/${id}`,
    repository: repoView(hub, repo),
    head_repository: repoView(hub, repo),
  };
}

export function jobView(hub: Hub, run: CheckRun) {
  const api = apiUrl(hub, run.suite.repo);
  return {
    ...progress(run),
    ...{
      url: `${api}/actions/jobs/${run.id}`,
      html_url: jobPage(hub, run),
      check_run_url: `${api}/check-runs/${run.id}`,
    },
    ...{ run_id: run.suite.id, run_url: `${api}/actions/runs/${run.suite.id}`, run_attempt: 1, workflow_name: "CI" },
    ...{
      labels: ["ubuntu-latest"],
      runner_id: null,
      runner_name: null,
      runner_group_id: null,
      runner_group_name: null,
    },
    head_branch: origin(hub, run.suite).head_branch,
    created_at: run.startedAt,
    steps: [
      {
        name: `Run ${run.name}`,
        number: 1,
        status: run.status,
        conclusion: run.conclusion,
        started_at: run.startedAt,
        completed_at: run.completedAt,
      },
    ],
  };
}
