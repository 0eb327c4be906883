import { useState } from "preact/hooks";
import type { TranscriptEntry } from "../../src/server/api-types.ts";
import { post, useAction } from "../lib/api.ts";
import { Problem } from "../parts/notes.tsx";

/** `turn` counts the run's replies so far. `line` is the attempt whose conversation the entry is part of. */
export type Placed = TranscriptEntry & { turn: number; line: number | undefined };

/** Once an attempt is chosen, the run's own entries continue it. */
export function place(entries: TranscriptEntry[]): { placed: Placed[]; chosen: number | undefined } {
  let turn = 0;
  let chosen: number | undefined;
  const placed = entries.map((entry) => {
    if (entry.type === "replied") turn++;
    if (entry.type === "adopted" || entry.type === "turned-back") chosen = entry.chosen;
    return { ...entry, turn, line: entry.track ?? chosen };
  });
  return { placed, chosen };
}

/** A turn's number, and with `runId` the way back to it. */
export function Turn({ turn, runId }: { turn: number; runId: string | false }) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <p class="turn muted">
        Turn {turn}
        {runId && (
          <button type="button" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
            Retry from here
          </button>
        )}
      </p>
      {runId && isOpen && <Rewind turn={turn} runId={runId} onSent={() => setOpen(false)} />}
    </>
  );
}

function Rewind({ turn, runId, onSent }: { turn: number; runId: string; onSent(): void }) {
  const [text, setText] = useState("");
  const { act, busy, problem } = useAction();
  function send(event: Event) {
    event.preventDefault();
    act(() => post(`/api/runs/${runId}/retry`, { fromTurn: turn, text }).then(onSent));
  }
  return (
    <form class="rewind stack" onSubmit={send}>
      <div class="reply">
        <textarea
          rows={1}
          aria-label="A note for the agent"
          placeholder="A note for the agent"
          value={text}
          onInput={({ currentTarget }) => setText(currentTarget.value)}
        />
        <button type="submit" class="primary" disabled={busy}>
          Go back to turn {turn}
        </button>
      </div>
      <p class="muted">The conversation and the files become as they were before this turn. What was pushed stays.</p>
      <Problem text={problem} />
    </form>
  );
}
