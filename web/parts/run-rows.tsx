import type { ComponentChildren } from "preact";
import { dollars, duration } from "../../src/figures.ts";
import type { OpenPulls, PendingCommand, ShownRun } from "../../src/server/api-types.ts";
import { boot } from "../lib/api.ts";
import { taskName, taskUrl } from "../lib/format.ts";
import { Inline } from "./prose.tsx";
import { Mark, statusNames } from "./status.tsx";
import { Ago } from "./time.tsx";

interface RowProps {
  href: string;
  mark: ComponentChildren;
  title: string;
  at: number;
  about: string[];
  /** Markdown. */
  standing: string;
  stands: boolean;
  figures?: string;
}

/** `stands` makes the row stand out, for what needs a person. */
function Row({ href, mark, title, at, about, standing, stands, figures }: RowProps) {
  return (
    <li>
      <a class="run-row" href={href}>
        {mark}
        <span class="title clipped">{title}</span>
        <span class="when muted">
          <Ago at={at} />
        </span>
        <span class="about muted clipped">{about.join(" · ")}</span>
        <span class={`standing clipped ${stands ? "asking" : ""}`}>
          <Inline text={standing} inert />
        </span>
        <span class="figures muted">{figures}</span>
      </a>
    </li>
  );
}

export function RunRow({ run }: { run: ShownRun }) {
  const { request, state, askedAt, endedAt, progress } = run;
  const figures = [endedAt && duration(endedAt - askedAt), progress.metered.usd > 0 && dollars(progress.metered.usd)];
  return (
    <Row
      href={`/runs/${run.id}`}
      mark={<Mark status={state} label={statusNames[state]} />}
      title={request.title || request.command}
      at={askedAt}
      about={[taskName(request), request.command, request.by]}
      standing={run.standing}
      stands={run.needsPerson || state === "interrupted"}
      figures={figures.filter(Boolean).join(" · ")}
    />
  );
}

export function RunRows({ runs, pending = [] }: { runs: ShownRun[]; pending?: PendingCommand[] }) {
  return (
    <ul class="runs">
      {runs.map((run) => (
        <RunRow key={run.id} run={run} />
      ))}
      {pending.map((command) => (
        <Row
          key={command.id}
          href={taskUrl(command)}
          mark={<Mark status="queued" label="Received" />}
          title={command.title}
          at={command.askedAt}
          about={[taskName(command), command.by]}
          standing={
            command.heldUp ? `Held up, and will try again: ${command.heldUp}` : "Received, and not yet taken in"
          }
          stands={false}
        />
      ))}
    </ul>
  );
}

export function PullRow({ repo, number, title, by, openedAt }: OpenPulls["pulls"][number]) {
  return (
    <Row
      href={`${boot.gitHubUrl}/${repo}/pull/${number}`}
      mark={<Mark status="pull" label="Pull request" />}
      title={title}
      at={openedAt}
      about={[`${repo}#${number}`, "pull request", by]}
      standing="Waiting to be merged or closed"
      stands={false}
    />
  );
}
