import { cost, duration, tokens } from "../../src/figures.ts";
import type { ShownRun } from "../../src/server/api-types.ts";
import type { RunRecord, StepProgress } from "../../src/store/run-record.ts";
import { whole } from "../lib/format.ts";
import { Fold } from "../parts/fold.tsx";
import { Empty } from "../parts/notes.tsx";
import { Inline } from "../parts/prose.tsx";
import { Mark } from "../parts/status.tsx";
import { Span, useNow } from "../parts/time.tsx";
import { DoingList, doingOf } from "./doing.tsx";

/** The same steps as the state comment's checklist, by the same names. */
export function Steps({ run }: { run: ShownRun }) {
  const now = useNow(run.end ? 0 : 1000);
  const end = run.endedAt ?? now;
  const start = run.startedAt ?? end;
  const lengthOf = ({ startedAt, endedAt = end }: StepProgress) => (startedAt ? Math.max(0, endedAt - startedAt) : 0);
  const share = (ms: number) => `${Math.min(100, Math.max(0, (ms / Math.max(1, end - start)) * 100))}%`;
  const steps = run.progress.steps.filter(({ label, status }) => label && status !== "skipped");
  if (steps.length === 0) return null;
  return (
    <section class="card stack">
      <h2>Steps</h2>
      <ol class="steps">
        {steps.map((step) => (
          <li key={step.id} class={step.status}>
            <Mark status={step.status === "running" ? run.state : step.status} />
            <span class="clipped">{step.label}</span>
            {step.startedAt && (
              <>
                <span class="muted">{duration(lengthOf(step))}</span>
                <span class={`track ${step.status === "failed" ? "bad" : ""}`}>
                  <span style={{ left: share(step.startedAt - start), width: share(lengthOf(step)) }} />
                </span>
              </>
            )}
          </li>
        ))}
      </ol>
    </section>
  );
}

export function Usage({ run }: { run: ShownRun }) {
  const { usage, turns, models } = run.progress;
  const cachedShare = usage.input > 0 && ` (${Math.round((usage.cached / usage.input) * 100)}% cached)`;
  return (
    <section class="card stack">
      <h2>Usage</h2>
      <dl>
        <dt>Cost</dt>
        <dd>{usage.input > 0 ? cost(run.progress) : "–"}</dd>
        <dt>Time</dt>
        <dd>
          <Span from={run.askedAt} to={run.endedAt} />
        </dd>
        <dt>Turns</dt>
        <dd>{whole(turns)}</dd>
        <dt>Tokens in</dt>
        <dd>
          {tokens(usage.input)}
          {cachedShare}
        </dd>
        <dt>Tokens out</dt>
        <dd>{tokens(usage.output)}</dd>
        <dt>Model</dt>
        <dd>{models.at(-1) ?? "–"}</dd>
      </dl>
    </section>
  );
}

export function Notices({ run: { progress } }: { run: RunRecord }) {
  if (progress.notices.length === 0) return null;
  return (
    <section class="card stack">
      <h2>Notices</h2>
      {progress.notices.map((text) => (
        <p key={text}>
          <Inline text={text} />
        </p>
      ))}
    </section>
  );
}

export function RefusedHosts({ run: { progress } }: { run: RunRecord }) {
  if (progress.refusedHosts.length === 0) return null;
  return (
    <section class="card stack">
      <h2>Refused hosts</h2>
      <p class="facts">
        {progress.refusedHosts.map((host) => (
          <code key={host}>{host}</code>
        ))}
      </p>
      <p class="muted">
        If the work needs one, add it to <code>network.hosts</code> in kody.config.json.
      </p>
    </section>
  );
}

export function Gates({ run }: { run: ShownRun }) {
  const { gates } = run.progress;
  const round = doingOf(run).filter(({ kind }) => kind === "gate");
  if (round.length > 0) return <DoingList doing={round} />;
  if (!gates) {
    return (
      <Empty title={run.end ? "No gates ran" : "The gates have not run yet"}>
        Kody runs the project's checks on a clean copy of a change before it pushes.
      </Empty>
    );
  }
  if (gates.length === 0) {
    return (
      <Empty title="No gates found">
        Nothing checked this change. Name the project's checks under <code>gates</code> in kody.config.json.
      </Empty>
    );
  }
  return (
    <div>
      {gates.map(({ name, command, passed, ms, output }) => (
        <Fold
          key={`${name} ${passed}`}
          startsOpen={!passed}
          summary={
            <>
              <Mark status={passed ? "done" : "failed"} label={passed ? "Passed" : "Failed"} />
              <strong>{name}</strong>
              <span class="target clipped">{command}</span>
              <span class="muted push">{duration(ms)}</span>
            </>
          }
        >
          {() => <pre>{output || "It printed nothing."}</pre>}
        </Fold>
      ))}
    </div>
  );
}
