import { useContext, useState } from "preact/hooks";
import type { RunView } from "../../src/server/api-types.ts";
import type { End, RunRecord } from "../../src/store/run-record.ts";
import { boot, post, useAction } from "../lib/api.ts";
import { taskName, taskUrl } from "../lib/format.ts";
import { useTitle, withQuery } from "../lib/router.ts";
import { Diff } from "../parts/diff.tsx";
import { Empty, OutageContext, Problem } from "../parts/notes.tsx";
import { Prose } from "../parts/prose.tsx";
import { Badge, statusNames } from "../parts/status.tsx";
import { Ago } from "../parts/time.tsx";
import { Attempts, comparisonIn } from "./attempts.tsx";
import { Gates, Notices, RefusedHosts, Steps, Usage } from "./details.tsx";
import { Now } from "./doing.tsx";
import { Environment } from "./environment.tsx";
import { Screenshots } from "./images.tsx";
import { Action, Composer, Retries, WaitPanel } from "./replies.tsx";
import { Transcript } from "./transcript.tsx";
import { useRun } from "./use-run.ts";

/** The page has its own places for the patch and the cost. */
const patchOrCost =
  /^<details><summary>The patch<.*\n+(`{3,})diff\n[\s\S]*?\n\1\n[\s\S]*?^<\/details>$|^<sub>.*<\/sub>$/gm;

export function RunPage({ id, tab }: { id: string; tab: string | null }) {
  const { view, transcript, patch, isGone, isOffline } = useRun(id);
  useTitle(view ? `${statusNames[view.run.state]}: ${view.run.request.title}` : "Run");
  const [message, setMessage] = useState("");
  const keepUnsent = (text: string) => setMessage((now) => [now, text].filter(Boolean).join("\n"));
  const outage = useContext(OutageContext);
  const offline = isOffline && !outage && <p class="notice warn">The connection is lost. Trying again…</p>;
  if (isGone) {
    return (
      <Empty title="There is no such run">
        It may be over 90 days old, or in a repository that you cannot write to. <a href="/runs">See all runs</a>.
      </Empty>
    );
  }
  if (!view) return <>{offline}</>;

  const { run } = view;
  const adopted = comparisonIn(transcript);
  const tabs = [
    { name: "", label: "Transcript", count: run.progress.turns },
    ...(adopted ? [{ name: "attempts", label: "Attempts", count: adopted.compared?.attempts.length }] : []),
    { name: "changes", label: "Changes", count: patch.match(/^diff --git /gm)?.length },
    { name: "gates", label: "Gates", count: run.progress.gates?.length },
    ...(run.progress.screenshots
      ? [{ name: "screenshots", label: "Screenshots", count: run.progress.screenshots.length }]
      : []),
    { name: "environment", label: "Environment", count: 0 },
  ];
  const current = tabs.find(({ name }) => name === tab)?.name ?? "";
  return (
    <>
      {offline}
      <Header view={view} />
      {run.wait && <WaitPanel key={view.waitId} view={view} wait={run.wait} onUnsent={keepUnsent} />}
      {run.end && <Outcome end={run.end} />}
      {view.canRetry && <Retries view={view} onUnsent={keepUnsent} />}
      {!run.wait && !run.end && !isOffline && !outage && <Now run={run} />}
      <div key="parts" class="columns">
        <section class="card flush">
          <nav class="tabs" aria-label="Parts of the run">
            {tabs.map(({ name, label, count }) => (
              <a key={name} href={withQuery({ tab: name })} aria-current={name === current}>
                {label} {count ? <span class="count">{count}</span> : null}
              </a>
            ))}
            {run.progress.hasPatch && (
              <a class="push" href={`/api/runs/${run.id}/patch`} download>
                Download patch
              </a>
            )}
          </nav>
          <div class="panel stack">
            {current === "" && <Transcript entries={transcript} view={view} />}
            {current === "attempts" && adopted && <Attempts adopted={adopted} />}
            {current === "changes" && <Changes run={run} patch={patch} />}
            {current === "gates" && <Gates run={run} />}
            {current === "screenshots" && <Screenshots run={run} />}
            {current === "environment" && <Environment run={run} />}
            <Composer
              run={run}
              isOffered={current === "" && !run.end && !run.wait}
              text={message}
              setText={setMessage}
            />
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

function Header({ view: { run, pullUrl } }: { view: RunView }) {
  const { request } = run;
  const { act, busy, problem } = useAction();
  const cancel = () => act(() => post(`/api/runs/${run.id}/cancel`));
  return (
    <>
      <header class="run-head">
        <div>
          <h1>{request.title || request.command}</h1>
          <div class="facts muted">
            <Badge status={run.state} />
            <a href={taskUrl(request)}>{taskName(request)}</a>
            {pullUrl?.startsWith(`${boot.gitHubUrl}/`) && (
              <a href={pullUrl}>Pull request {pullUrl.split("/").at(-1)}</a>
            )}
            <span>
              <code>{request.command}</code> by {request.by}, <Ago at={run.askedAt} />
            </span>
          </div>
        </div>
        {!run.end && (
          <Action class="danger" disabled={busy} onPress={cancel}>
            Cancel run
          </Action>
        )}
      </header>
      <Problem text={problem} />
    </>
  );
}

/** What the thread was told. The headline is only the first line of why a run did not succeed. */
function Outcome({ end: { status, headline, comment } }: { end: End }) {
  const text = status !== "succeeded" && comment ? comment.replace(patchOrCost, "") : headline;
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
