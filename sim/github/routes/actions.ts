import { createHmac } from "node:crypto";
import type { Hub } from "../hub.ts";
import { fullName } from "../model.ts";
import { found, Refusal, Reply, redirect } from "../reply.ts";
import { counted, param, query, type RepoCall, repoRoute, route } from "../route.ts";
import { jobView, workflowRunView } from "../views/checks.ts";
import { runOf, runsIn, suiteOf } from "./checks.ts";

const logLinkLifeMs = 60_000;

const sign = (hub: Hub, job: string, expires: string) =>
  createHmac("sha256", hub.keys.privateKey).update(`${job} ${expires}`).digest("hex");

function workflowRunOf(call: RepoCall) {
  const suite = suiteOf(call, "run_id");
  return found(suite.app === call.hub.actions && suite);
}

function jobOf(call: RepoCall) {
  const run = runOf(call, "job_id");
  return found(run.suite.app === call.hub.actions && run);
}

export const actionRoutes = [
  repoRoute("GET /actions/runs", "actions:read", "read", (call) => {
    const fits = (name: string, ...values: unknown[]) =>
      !query(call, name) || values.map(String).includes(query(call, name) ?? "");
    const runs = call.repo.suites
      .filter(({ app, sha, id }) => app === call.hub.actions && fits("head_sha", sha) && fits("check_suite_id", id))
      .map((suite) => workflowRunView(call.hub, suite))
      .filter((run) => fits("branch", run.head_branch) && fits("status", run.status, run.conclusion));
    return counted(call, "workflow_runs", runs.reverse(), (run) => run);
  }),
  repoRoute("GET /actions/runs/{run_id}", "actions:read", "read", (call) =>
    workflowRunView(call.hub, workflowRunOf(call)),
  ),
  repoRoute("GET /actions/runs/{run_id}/jobs", "actions:read", "read", (call) =>
    counted(call, "jobs", runsIn(call, workflowRunOf(call)), (run) => jobView(call.hub, run)),
  ),
  repoRoute("GET /actions/jobs/{job_id}", "actions:read", "read", (call) => jobView(call.hub, jobOf(call))),
  repoRoute("GET /actions/jobs/{job_id}/logs", "actions:read", "read", (call) => {
    const { hub, repo } = call;
    const job = jobOf(call);
    found(job.status === "completed");
    const expires = String(hub.nowMs() + logLinkLifeMs);
    const signature = sign(hub, String(job.id), expires);
    return redirect(`${hub.url}/_sim/logs/${fullName(repo)}/${job.id}?expires=${expires}&signature=${signature}`);
  }),
  // Stands for GitHub's storage host. The link is its own credential.
  route("GET /_sim/logs/{owner}/{repo}/{job_id}", (call) => {
    const { hub } = call;
    const expires = query(call, "expires") ?? "";
    if (query(call, "signature") !== sign(hub, param(call, "job_id"), expires) || Number(expires) < hub.nowMs()) {
      throw new Refusal(403, "The link has expired.");
    }
    const { log, startedAt } = jobOf({ ...call, repo: found(hub.repo(param(call, "owner"), param(call, "repo"))) });
    // Actions' logs open with a byte order mark and have a time on each line.
    const lines = log
      .replace(/\n$/, "")
      .split("\n")
      .map((line) => `${startedAt.replace("Z", ".0000000Z")} ${line}\n`);
    return new Reply(200, `\uFEFF${lines.join("")}`, { "content-type": "text/plain" });
  }),
];
