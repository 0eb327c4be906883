import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { ToolCall, ToolResult } from "../../src/models/types.ts";
import type { RunView, TranscriptEntry } from "../../src/server/api-types.ts";
import type { StepProgress } from "../../src/store/run-record.ts";
import { Fold } from "../parts/fold.tsx";
import { Empty } from "../parts/notes.tsx";
import { Images } from "./images.tsx";
import { type Placed, place, Turn } from "./turns.tsx";
import { useFollowing } from "./use-following.ts";

/** The track of the model that compares the attempts. */
const REVIEW = 0;
/** A longer message to the agent is folded. */
const SHORT_MESSAGE = 400;
/** The argument that says most about a call, by preference. */
const telling = ["command", "pattern", "path", "url", "question", "summary"];

export function Transcript({ entries, view }: { entries: TranscriptEntry[]; view: RunView }) {
  const { run, messages, canRewind } = view;
  const { steps } = run.progress;
  const { placed, chosen } = useMemo(() => place(entries), [entries]);
  const lines = [...new Set(placed.flatMap(({ track }) => track ?? []))].sort(
    (a, b) => Number(a === REVIEW) - Number(b === REVIEW) || a - b,
  );
  const [picked, pick] = useState<number>();
  const line = picked ?? chosen ?? lines[0];
  const rows = useMemo(() => {
    const shown = placed.filter((entry) => entry.line === undefined || entry.line === line);
    return toRows(run.id, shown, steps, canRewind && line !== REVIEW);
  }, [placed, steps.length, line, canRewind]);
  const heard = new Set(entries.map((entry) => entry.type === "told" && entry.key));
  const unheard = messages.filter(({ id }) => !heard.has(id) && !run.progress.heard.includes(id));
  const following = useFollowing<HTMLDivElement>();
  // Once it scrolls in a box of its own it stays there, or the reader would lose their place when the run stops.
  const [isBoxed, setBoxed] = useState(false);
  if (!isBoxed && !run.end && !run.wait) setBoxed(true);

  if (rows.length + unheard.length === 0) {
    if (!run.end) return <Empty title="No turns yet">What the agent says and does appears here as it happens.</Empty>;
    return (
      <Empty title="No transcript">
        {run.progress.turns > 0 ? "A run's transcript is kept for 14 days." : "This run used no model."}
      </Empty>
    );
  }
  return (
    <>
      {lines.length > 0 && (
        <nav class="attempt-picker" aria-label="Attempts">
          {lines.map((each) => (
            <button key={each} type="button" aria-pressed={each === line} onClick={() => pick(each)}>
              {each === REVIEW ? "Comparison" : `Attempt ${each}${each === chosen ? ", chosen" : ""}`}
            </button>
          ))}
        </nav>
      )}
      <div key={line} class={`transcript ${isBoxed ? "live" : ""}`} {...following}>
        {rows}
        {unheard.map(({ id, by, text }) => (
          <p key={id} class="told">
            <span class="muted">
              {by}, {run.end ? "too late for the agent to hear" : "for the agent's next turn"}:
            </span>
            {`\n${text}`}
          </p>
        ))}
      </div>
    </>
  );
}

function toRows(runId: string, entries: Placed[], steps: StepProgress[], canRewind: boolean): ComponentChildren[] {
  const last = { model: "", scope: "" };
  const divider = (text: string) => <p class="divider muted">{text}</p>;

  function rowsOf(entry: Placed, at: number): ComponentChildren[] {
    switch (entry.type) {
      case "ran":
        return [];
      case "retried":
        return [divider("Retried")];
      case "turned-back":
        return [divider(`Went back to before turn ${entry.to}`)];
      case "adopted":
        return [divider("The run goes on with this attempt")];
      case "restarted":
        return [note("New conversation", entry.reason, entry.text)];
      case "told":
        if (entry.images) return [<p class="told">{entry.text}</p>, <Images runId={runId} images={entry.images} />];
        if (entry.key === "prompt") return [note("Prompt", "", entry.text)];
        if (entry.aside || entry.text.length > SHORT_MESSAGE)
          return [note("Told", entry.text.slice(0, 200), entry.text)];
        return [<p class="told">{entry.text}</p>];
      case "replied": {
        const { model, message } = entry;
        const change = model !== last.model && divider(last.model ? `Switched from ${last.model} to ${model}` : model);
        last.model = model;
        // Not every provider's call ids are unique beyond one turn.
        const next = entries[at + 1]?.type === "retried" ? entries[at + 2] : entries[at + 1];
        const results = next?.type === "ran" ? next.results : [];
        const calls = message.calls.map((call) => (
          <Call key={call.id} runId={runId} call={call} result={results.find(({ id }) => id === call.id)} />
        ));
        const turn = <Turn turn={entry.turn} runId={canRewind && runId} />;
        return [change, turn, message.text.trim() && <p class="said">{message.text.trim()}</p>, calls];
      }
    }
  }

  return entries.flatMap((entry, at) => {
    const label = entry.scope !== last.scope && steps.find(({ id }) => entry.scope.startsWith(`${id}/`))?.label;
    const child = label && divider(label);
    last.scope = entry.scope;
    return entry.type === "ran" ? [] : <div key={at}>{[child, ...rowsOf(entry, at)]}</div>;
  });
}

function note(name: string, gist: string, text: string) {
  const summary = (
    <>
      <strong>{name}</strong>
      <span class="muted clipped">{gist}</span>
    </>
  );
  return <Fold summary={summary}>{() => <pre>{text}</pre>}</Fold>;
}

function Call({ runId, call, result }: { runId: string; call: ToolCall; result: ToolResult | undefined }) {
  const given = Object.entries(call.arguments);
  const gist = [...telling.map((name) => call.arguments[name]), ...Object.values(call.arguments)].find(
    (value) => typeof value === "string",
  );
  const summary = (
    <>
      <strong>{call.name}</strong>
      <span class="target clipped">{gist?.slice(0, 200)}</span>
      {result?.isError && <span class="toned bad push">failed</span>}
    </>
  );
  return (
    <Fold summary={summary}>
      {() => (
        <>
          {given.map(([name, value]) => (
            <Field key={name} name={name} text={typeof value === "string" ? value : JSON.stringify(value, null, 2)} />
          ))}
          {call.broken && <Field name="unreadable arguments" text={call.broken} />}
          {result && <Field name={result.isError ? "error" : "output"} text={result.output} />}
          <Images runId={runId} images={result?.images} />
        </>
      )}
    </Fold>
  );
}

function Field({ name, text }: { name: string; text: string }) {
  return (
    <div>
      <span class="field muted">{name}</span>
      <pre>{text}</pre>
    </div>
  );
}
