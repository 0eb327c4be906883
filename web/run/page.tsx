import type { RunView } from "../../src/server/api-types.ts";
import type { RunRecord } from "../../src/store/run-record.ts";
import { post, useAction } from "../lib/api.ts";
import { taskName, taskUrl } from "../lib/format.ts";
import { navigate, useTitle, withQuery } from "../lib/router.ts";
import { Diff } from "../parts/diff.tsx";
import { Empty, Problem } from "../parts/notes.tsx";
import { Inline, Prose } from "../parts/prose.tsx";
import { Badge, standing, statusNames } from "../parts/status.tsx";
import { Ago } from "../parts/time.tsx";
import { Gates, Notices, RefusedHosts, Steps, Usage } from "./details.tsx";
import { Environment } from "./environment.tsx";
import { Composer, WaitPanel } from "./replies.tsx";
import { Transcript } from "./transcript.tsx";
import { useRun } from "./use-run.ts";

/** How a comment ends. The page has its own places for these. */
const patchOrCost = /^<details><summary>The patch<|^<sub>.*<\/sub>(?!\n)$/m;

export function RunPage({ id, tab }: { id: string; tab: string | null }) {
  const { view, transcript, patch, isGone, isOffline } = useRun(id);
  useTitle(view ? `${statusNames[view.run.status]}: ${view.run.request.title}` : "Run");
  const offline = isOffline && <p class="notice warn">The connection is lost. Trying again…</p>;
  if (isGone) {
    return (
      <Empty title="There is no such run">
        It may be over 90 days old, or in a repository that you cannot write to. <a href="/runs">See all runs</a>.
      </Empty>
    );
  }
  if (!view) return <>{offline}</>;

  const { run } = view;
  const tabs = [
    { name: "", label: "Transcript", count: run.progress.turns },
    { name: "changes", label: "Changes", count: patch.match(/^diff --git /gm)?.length },
    { name: "gates", label: "Gates", count: run.progress.gates?.length },
    { name: "environment", label: "Environment", count: 0 },
  ];
  const current = tabs.find(({ name }) => name === tab)?.name ?? "";
  return (
    <>
      {offline}
      <Header view={view} />
      {run.wait ? <WaitPanel key={view.waitId} view={view} wait={run.wait} /> : <Outcome run={run} />}
      <div class="columns">
        <section class="card flush">
          <nav class="tabs" aria-label="Parts of the run">
            {tabs.map(({ name, label, count }) => (
              <a key={name} href={withQuery({ tab: name })} aria-current={name === current}>
                {label} {count ? <span class="count">{count}</span> : null}
              </a>
            ))}
          </nav>
          <div class="panel stack">
            {current === "" && <Transcript entries={transcript} view={view} />}
            <Composer run={run} isShown={current === "" && !run.end && !run.wait} />
            {current === "changes" && <Changes run={run} patch={patch} />}
            {current === "gates" && <Gates run={run} />}
            {current === "environment" && <Environment run={run} />}
          </div>
        </section>
        <aside class="stack">
          <Steps run={run} />
          <Usage run={run} />
          <Notices run={run} />
          <RefusedHosts run={run} />
        </aside>
      </div>
    </>
  );
}

function Header({ view: { run, canRetry } }: { view: RunView }) {
  const { request } = run;
  const { act, busy, problem } = useAction();
  const cancel = () => act(() => post(`/api/runs/${run.id}/cancel`));
  const retry = () =>
    act(async () => {
      const { id } = await post<{ id: string }>(`/api/runs/${run.id}/retry`);
      if (id !== run.id) navigate(`/runs/${id}`);
    });
  return (
    <>
      <header class="run-head">
        <div>
          <h1>{request.title || request.command}</h1>
          <div class="facts muted">
            <Badge status={run.status} />
            <a href={taskUrl(request)}>{taskName(request)}</a>
            <span>
              <code>{request.command}</code> by {request.by}, <Ago at={run.createdAt} />
            </span>
          </div>
        </div>
        <div class="buttons">
          {run.progress.hasPatch && (
            <a class="button" href={`/api/runs/${run.id}/patch`} download>
              Download patch
            </a>
          )}
          {canRetry && (
            <button type="button" class="primary" disabled={busy} onClick={retry}>
              Retry
            </button>
          )}
          {!run.end && (
            <button type="button" class="danger" disabled={busy} onClick={cancel}>
              Cancel run
            </button>
          )}
        </div>
      </header>
      <Problem text={problem} />
    </>
  );
}

function Outcome({ run }: { run: RunRecord }) {
  if (!run.end) {
    return (
      <p class="notice clipped">
        <Inline text={standing(run)} />
      </p>
    );
  }
  const { status, headline, comment, stoppedBy } = run.end;
  // The headline of a run that stopped short has only the first line of why. Its comment has all of that.
  const text = stoppedBy && comment ? comment.split(patchOrCost)[0] : headline;
  const tone = { succeeded: "good", failed: "bad", cancelled: "faint", superseded: "faint" }[status];
  return (
    <div class={`notice ${tone}`}>
      <Prose text={text || `${statusNames[status]}.`} />
    </div>
  );
}

function Changes({ run, patch }: { run: RunRecord; patch: string }) {
  if (patch) return <Diff patch={patch} />;
  if (!run.end) return <Empty title="No changes yet">They appear here as the agent edits files.</Empty>;
  return (
    <Empty title="No changes to show">
      {run.progress.hasPatch ? "A run's patch is kept for 14 days." : "This run left no change of its own."}
    </Empty>
  );
}
