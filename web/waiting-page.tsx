import type { OpenPulls, RunList } from "../src/server/api-types.ts";
import { boot, useFresh } from "./lib/api.ts";
import { numberIn, useTitle } from "./lib/router.ts";
import { Empty, Problem } from "./parts/notes.tsx";
import { Pager } from "./parts/pager.tsx";
import { PullRow, RunRow } from "./parts/run-rows.tsx";

const PER_PAGE = 25;

/** All that Kody cannot finish without this person: runs first, since they give up in the end, then pull requests. */
export function WaitingPage({ query }: { query: URLSearchParams }) {
  const page = numberIn(query, "page") ?? 1;
  const runs = useFresh<RunList>(`/api/runs?status=waiting&limit=${PER_PAGE}&page=${page}`);
  // The pull requests begin on the last page of runs.
  const lastOfRuns = Math.max(runs.data?.pages ?? 1, 1);
  const open = useFresh<OpenPulls>(`/api/open-pulls?limit=${PER_PAGE}&page=${Math.max(page - lastOfRuns, 0) + 1}`);
  const pulls = page >= lastOfRuns ? (open.data?.pulls ?? []) : [];
  const pages = lastOfRuns + Math.max(Math.ceil((open.data?.total ?? 0) / PER_PAGE) - 1, 0);
  useTitle("Waiting for you");
  return (
    <>
      <div class="heading">
        <h1>Waiting for you</h1>
        <span class="muted">
          {boot.viewer?.isAdmin
            ? "Runs that need a person, then Kody's open pull requests"
            : "Runs that need a person, yours first, then the open pull requests that you asked for"}
        </span>
      </div>
      <Problem text={runs.problem ?? open.problem} />
      {runs.data && open.data && (
        <div class="card flush">
          <ul class="runs">
            {runs.data.runs.map((run) => (
              <RunRow key={run.id} run={run} />
            ))}
            {pulls.map((pull) => (
              <PullRow key={`${pull.repo}#${pull.number}`} {...pull} />
            ))}
          </ul>
          {runs.data.total + open.data.total === 0 && (
            <Empty title="Nothing waits for you">Questions, approvals and pull requests to review appear here.</Empty>
          )}
        </div>
      )}
      {runs.data && open.data && <Pager page={page} pages={pages} />}
    </>
  );
}
