import type { ShownRun } from "../../src/server/api-types.ts";
import type { Doing } from "../../src/store/run-record.ts";
import { Fold } from "../parts/fold.tsx";
import { Inline } from "../parts/prose.tsx";
import { Mark } from "../parts/status.tsx";
import { Span } from "../parts/time.tsx";
import { useFollowing } from "./use-following.ts";

/** What a worker is doing for the run. Once that worker is gone, none of it is going on. */
export function doingOf({ state, progress }: ShownRun): Doing[] {
  // An install or a gate comes first, since a tool call may only be waiting for it.
  return state === "running" ? (progress.doing ?? []).toSorted((a, b) => Number(!a.kind) - Number(!b.kind)) : [];
}

export function Now({ run }: { run: ShownRun }) {
  const doing = doingOf(run);
  if (doing.length === 0) {
    return (
      <p class={`notice ${run.state === "interrupted" ? "warn" : ""}`}>
        <Inline text={run.standing} />
      </p>
    );
  }
  return (
    <section class="card now" aria-label="What the run is doing">
      <DoingList doing={doing} />
    </section>
  );
}

export function DoingList({ doing }: { doing: Doing[] }) {
  return (
    <>
      {doing.map(({ text, since, output, end }) => {
        const status = end ? (end.passed ? "done" : "failed") : "running";
        const summary = (
          <>
            <Mark status={status} label={{ done: "Passed", failed: "Failed", running: "Under way" }[status]} />
            <span class="clipped">{text}</span>
            <span class="muted push">
              <Span from={since} to={end?.at} />
            </span>
          </>
        );
        const key = `${since} ${text} ${status}`;
        return output ? (
          <Fold key={key} summary={summary} startsOpen={status !== "done"}>
            {() => <Output text={output} />}
          </Fold>
        ) : (
          <div key={key} class="unfolding">
            {summary}
          </div>
        );
      })}
    </>
  );
}

function Output({ text }: { text: string }) {
  return <pre {...useFollowing<HTMLPreElement>()}>{text}</pre>;
}
