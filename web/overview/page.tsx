import type { Overview, RunGroup } from "../../src/server/api-types.ts";
import type { RunStatus } from "../../src/store/run-record.ts";
import { useFresh } from "../lib/api.ts";
import { whole } from "../lib/format.ts";
import { useTitle } from "../lib/router.ts";
import { Empty, NoRunsYet, Problem } from "../parts/notes.tsx";
import { RunRows } from "../parts/run-rows.tsx";
import { Mark, needsPerson, statusNames } from "../parts/status.tsx";
import { Models, Workers } from "./health.tsx";
import { Trends } from "./trends.tsx";

const waitNames = {
  answer: "an answer",
  approval: "approval",
  takeover: "a person",
  signal: "a signal",
  ci: "CI",
  review: "a review",
  cooldown: "a model",
};

export function OverviewPage({ days }: { days: number }) {
  const { data, problem } = useFresh<Overview>(`/api/overview?days=${days}`);
  useTitle(data?.running.total ? `${data.running.total} running` : "Overview");
  if (!data) return <Problem text={problem} />;

  const { running, queued, parked, failed, workers } = data;
  const slots = workers.reduce((sum, worker) => sum + worker.slots, 0);
  const waits = new Set(parked.runs.flatMap(({ wait }) => (wait ? waitNames[wait.kind] : [])));
  const live = [...running.runs, ...parked.runs, ...queued.runs].sort(
    (a, b) => Number(needsPerson(b)) - Number(needsPerson(a)),
  );
  const unlisted = parked.total + running.total + queued.total - live.length;
  return (
    <>
      <h1 class="unseen">Overview</h1>
      <Problem text={problem && `${problem} These figures may be out of date.`} />
      <div class="tiles">
        <Tile
          status="running"
          group={running}
          note={slots > 0 ? `room for ${slots} at once` : "no worker is running"}
        />
        <Tile status="queued" group={queued} note="waiting for a turn" />
        <Tile status="parked" group={parked} note={waits.size > 0 ? `on ${[...waits].join(", ")}` : "nothing waits"} />
        <Tile status="failed" group={failed} note={`in the last ${days} days`} />
      </div>
      <div class="columns">
        <div class="stack">
          <section class="card flush">
            <h2>Under way</h2>
            <RunRows runs={live} />
            {live.length === 0 && (data.hasRuns ? <AllQuiet /> : <NoRunsYet />)}
            {unlisted > 0 && <p class="muted aside">And {whole(unlisted)} more. Each count above opens its list.</p>}
          </section>
          {failed.runs.length > 0 && (
            <section class="card flush">
              <h2>Latest failures</h2>
              <RunRows runs={failed.runs} />
            </section>
          )}
        </div>
        <div class="stack">
          <Models models={data.models} />
          <Workers workers={workers} />
        </div>
      </div>
      {data.hasRuns && <Trends overview={data} days={days} />}
    </>
  );
}

function Tile({ status, group, note }: { status: RunStatus; group: RunGroup; note: string }) {
  return (
    <a class={`card tile ${group.total === 0 ? "idle" : ""}`} href={`/runs?status=${status}`}>
      <span class="name">
        <span aria-hidden="true">
          <Mark status={status} />
        </span>
        {statusNames[status]}
      </span>
      <span class="figure">{whole(group.total)}</span>
      <span class="muted clipped">{note}</span>
    </a>
  );
}

function AllQuiet() {
  return (
    <Empty title="All quiet">
      Comment <code>@kody implement</code> on an issue to start a run, or look at <a href="/runs">earlier runs</a>.
    </Empty>
  );
}
