import { useState } from "preact/hooks";
import type { RunView } from "../../src/server/api-types.ts";
import type { RunRecord, Wait } from "../../src/store/run-record.ts";
import { post, useAction } from "../lib/api.ts";
import { Problem } from "../parts/notes.tsx";
import { Inline, Prose } from "../parts/prose.tsx";
import { Span } from "../parts/time.tsx";

interface Form {
  field: string;
  required?: boolean;
  buttons: { label: string; action: string; class: string }[];
}

const forms: Partial<Record<Wait["kind"], Form>> = {
  approval: {
    field: "A reason, if you deny",
    buttons: [
      { label: "Approve", action: "approve", class: "primary" },
      { label: "Deny", action: "deny", class: "danger" },
    ],
  },
  answer: { field: "Your answer", required: true, buttons: [{ label: "Answer", action: "answer", class: "primary" }] },
  takeover: { field: "A note for the agent", buttons: [{ label: "Hand back", action: "answer", class: "primary" }] },
};

/** The line that says how to reply in the thread, which the heading and the form stand in for. */
const howToReply =
  /^.* Reply `@kody approve` or `@kody deny <reason>`\.\n|\nTo answer, reply with `@kody <your answer>`\.$/;

/** What a parked run waits for, as its thread shows it. A reply names this very wait, and counts for no other. */
export function WaitPanel({ view: { run, waitId, artifact }, wait }: { view: RunView; wait: Wait }) {
  const [text, setText] = useState("");
  const { act, busy, problem } = useAction();
  const form = forms[wait.kind];
  return (
    <section class="card stack waiting" aria-label="What the run waits for">
      <div class="heading">
        <h2>
          <Inline text={`Waiting for ${wait.label}`} />
        </h2>
        <span class="muted push">
          gives up in <Span to={wait.until} />
        </span>
      </div>
      {wait.comment && <Prose text={wait.comment.replace(howToReply, "")} />}
      {artifact && <pre>{artifact}</pre>}
      {form && (
        <div class="reply long">
          <textarea
            rows={1}
            aria-label={form.field}
            placeholder={form.field}
            value={text}
            onInput={(event) => setText(event.currentTarget.value)}
          />
          {form.buttons.map(({ label, action, class: kind }) => (
            <button
              key={action}
              type="button"
              class={kind}
              disabled={busy || (form.required && !text.trim())}
              onClick={() => act(() => post(`/api/runs/${run.id}/${action}`, { waitId, text }))}
            >
              {label}
            </button>
          ))}
        </div>
      )}
      <Problem text={problem} />
    </section>
  );
}

/** It stays mounted while it is not shown, so that a half-written message outlasts a look at the diff. */
export function Composer({ run, isShown }: { run: RunRecord; isShown: boolean }) {
  const [text, setText] = useState("");
  const { act, busy, problem } = useAction();
  const canSend = !busy && text.trim() !== "";

  function send(event: Event) {
    event.preventDefault();
    if (canSend) act(() => post(`/api/runs/${run.id}/messages`, { text }).then(() => setText("")));
  }

  if (!isShown) return null;
  return (
    <>
      <form class="reply" onSubmit={send}>
        <textarea
          rows={1}
          aria-label="Message to the agent"
          placeholder="Tell the agent something"
          value={text}
          onInput={(event) => setText(event.currentTarget.value)}
          onKeyDown={(event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && send(event)}
        />
        <button type="submit" disabled={!canSend}>
          Send
        </button>
      </form>
      <Problem text={problem} />
    </>
  );
}
