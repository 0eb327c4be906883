import type { Overview } from "../../src/server/api-types.ts";
import type { RunStatus } from "../../src/store/run-record.ts";
import { boot, useFresh } from "../lib/api.ts";
import { whole } from "../lib/format.ts";
import { numberIn, useTitle } from "../lib/router.ts";
import { Empty, NoRunsYet, Problem } from "../parts/notes.tsx";
import { RunRows } from "../parts/run-rows.tsx";
import { Mark, statusNames } from "../parts/status.tsx";
import { Models, Workers } from "./health.tsx";
import { InstallOffer } from "./install.tsx";
import { Trends } from "./trends.tsx";

export function OverviewPage({ query }: { query: URLSearchParams }) {
  const days = numberIn(query, "days", 30) ?? 30;
  const { data, problem } = useFresh<Overview>(`/api/overview?days=${days}`);
  useTitle(data?.running.total ? `${data.running.total} running` : "Overview");
  if (!data) return <Problem text={problem} />;

  const { running, queued, parked, failed, pending, waiting, workers, alerts } = data;
  const slots = workers.reduce((sum, worker) => sum + worker.slots, 0);
  const needing = parked.runs.filter((run) => run.needsPerson);
  const live = [...needing, ...running.runs, ...queued.runs, ...parked.runs.slice(needing.length)];
  const listed = live.length + pending.commands.length;
  const unlisted = parked.total + running.total + queued.total + pending.total - listed;
  const parkedNote =
    waiting > 0 ? `${whole(waiting)} for a person` : parked.total > 0 ? "for CI or a model" : "nothing waits";
  return (
    <>
      <h1 class="unseen">Overview</h1>
      {boot.viewer?.isAdmin && <InstallOffer />}
      <div class="tiles">
        <Tile status="running" total={running.total} note={slots > 0 ? `room for ${slots} at once` : "no worker"} />
        <Tile status="queued" total={queued.total + pending.total} note="waiting for a turn" />
        <Tile status="parked" total={parked.total} note={parkedNote} />
        <Tile status="failed" total={failed.total} note={`in the last ${days} days`} days={days} />
      </div>
      <div class="columns">
        <div class="stack">
          <section class="card flush">
            <h2>Under way</h2>
            <RunRows runs={live} pending={pending.commands} />
            {listed === 0 && alerts.length > 0 && (
              <Empty title="Nothing is under way">
                New commands may have to wait until what is said above is mended.
              </Empty>
            )}
            {listed === 0 && alerts.length === 0 && (data.hasRuns ? <AllQuiet /> : <NoRunsYet />)}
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
          <Workers
            workers={workers}
            lost={data.lostWorkers}
            isIdle={alerts.some(({ part }) => part === "runs" || part === "intake")}
          />
        </div>
      </div>
      {data.hasRuns && <Trends overview={data} days={days} />}
    </>
  );
}

function Tile({ status, total, note, days }: { status: RunStatus; total: number; note: string; days?: number }) {
  return (
    <a class={`card tile ${total === 0 ? "idle" : ""}`} href={`/runs?status=${status}${days ? `&days=${days}` : ""}`}>
      <span class="name">
        <span aria-hidden="true">
          <Mark status={status} />
        </span>
        {statusNames[status]}
      </span>
      <span class="figure">{whole(total)}</span>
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
