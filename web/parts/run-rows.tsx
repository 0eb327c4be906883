import type { RunRecord } from "../../src/store/run-record.ts";
import { costOf, taskName } from "../lib/format.ts";
import { Inline } from "./prose.tsx";
import { Mark, standing, statusNames } from "./status.tsx";
import { Ago, Span } from "./time.tsx";

export function RunRows({ runs }: { runs: RunRecord[] }) {
  return (
    <ul class="runs">
      {runs.map((run) => (
        <li key={run.id}>
          <RunRow run={run} />
        </li>
      ))}
    </ul>
  );
}

function RunRow({ run }: { run: RunRecord }) {
  const { request, status, startedAt, endedAt } = run;
  return (
    <a class="run-row" href={`/runs/${run.id}`}>
      <Mark status={status} label={statusNames[status]} />
      <span class="title clipped">{request.title || request.command}</span>
      <span class="when muted">
        <Ago at={run.createdAt} />
      </span>
      <span class="about muted clipped">
        {taskName(request)} · {request.command} · {request.by}
      </span>
      <span class={`standing clipped ${status}`}>
        <Inline text={standing(run)} inert />
      </span>
      <span class="figures muted">
        {startedAt && <Span from={startedAt} to={endedAt} />}
        {run.progress.turns > 0 && run.progress.usage.usd !== null && ` · ${costOf(run)}`}
      </span>
    </a>
  );
}
