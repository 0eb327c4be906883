import { dollars, duration } from "../../src/figures.ts";
import type { RunRecord } from "../../src/store/run-record.ts";
import { taskName } from "../lib/format.ts";
import { Inline } from "./prose.tsx";
import { Mark, needsPerson, standing, statusNames } from "./status.tsx";
import { Ago } from "./time.tsx";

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
  const { request, status, startedAt, endedAt, progress } = run;
  const figures = [
    startedAt && endedAt && duration(endedAt - startedAt),
    progress.usage.usd && dollars(progress.usage.usd),
  ];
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
      <span class={`standing clipped ${needsPerson(run) ? "asking" : ""}`}>
        <Inline text={standing(run)} inert />
      </span>
      <span class="figures muted">{figures.filter(Boolean).join(" · ")}</span>
    </a>
  );
}
