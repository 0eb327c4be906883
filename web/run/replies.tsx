import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Retry, RunView } from "../../src/server/api-types.ts";
import type { RunRecord, Wait } from "../../src/store/run-record.ts";
import { post, useAction } from "../lib/api.ts";
import { navigate } from "../lib/router.ts";
import { Problem } from "../parts/notes.tsx";
import { Inline, Prose } from "../parts/prose.tsx";
import { Span } from "../parts/time.tsx";

/** A click this soon after a button appears was meant for whatever stood there before. */
const ARMED_AFTER_MS = 500;

/** A button that acts on the run. The second click of a double click never presses one. */
export function Action(props: {
  class?: string;
  disabled?: boolean | undefined;
  onPress(): void;
  children: ComponentChildren;
}) {
  const [isArmed, setArmed] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setArmed(true), ARMED_AFTER_MS);
    return () => clearTimeout(timer);
  }, []);
  return (
    <button
      type="button"
      class={props.class}
      disabled={props.disabled}
      aria-disabled={!isArmed}
      onClick={({ detail }) => isArmed && detail < 2 && props.onPress()}
    >
      {props.children}
    </button>
  );
}

/** Text for a form that may go at any moment. What was not sent is then handed on, and not lost. */
function useDraft(onUnsent: (text: string) => void) {
  const [text, setText] = useState("");
  const unsent = useRef("");
  useEffect(() => () => onUnsent(unsent.current), []);
  return {
    text,
    field: {
      rows: 1,
      value: text,
      onInput({ currentTarget }: { currentTarget: HTMLTextAreaElement }) {
        unsent.current = currentTarget.value;
        setText(currentTarget.value);
      },
    },
    /** The form may go before the answer to its request comes. */
    async send<T>(request: () => Promise<T>): Promise<T> {
      unsent.current = "";
      return request().catch((error) => {
        unsent.current = text;
        throw error;
      });
    },
  };
}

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

interface Replying {
  view: RunView;
  onUnsent(text: string): void;
}

/** What a parked run waits for, as its thread shows it. A reply names this very wait, and counts for no other. */
export function WaitPanel({ view: { run, waitId, artifact }, wait, onUnsent }: Replying & { wait: Wait }) {
  const { text, field, send } = useDraft(onUnsent);
  const { act, busy, problem } = useAction();
  const form = forms[wait.kind];
  return (
    <section class="card stack waiting" aria-label="What the run waits for">
      <div class="heading">
        <h2>
          <Inline text={run.standing} />
        </h2>
        <span class="muted push">
          gives up in <Span to={wait.until} />
        </span>
      </div>
      {wait.comment && <Prose text={wait.comment.replace(howToReply, "")} />}
      {artifact && (
        <div class="artifact">
          <Prose text={artifact} />
        </div>
      )}
      {form && (
        <div class="reply long">
          <textarea aria-label={form.field} placeholder={form.field} {...field} />
          {form.buttons.map(({ label, action, class: kind }) => (
            <Action
              key={action}
              class={kind}
              disabled={busy || (form.required && !text.trim())}
              onPress={() => act(() => send(() => post(`/api/runs/${run.id}/${action}`, { waitId, text })))}
            >
              {label}
            </Action>
          ))}
        </div>
      )}
      <Problem text={problem} />
    </section>
  );
}

export function Retries({ view: { run, retries }, onUnsent }: Replying) {
  const { text, field, send } = useDraft(onUnsent);
  const { act, busy, problem } = useAction();
  const label = "What to do differently, if anything";

  async function retry({ from, fresh, takesNote }: Retry) {
    const body = { from, fresh, text: takesNote ? text : "" };
    const { id } = await send(() => post<{ id: string }>(`/api/runs/${run.id}/retry`, body));
    if (id !== run.id) navigate(`/runs/${id}`);
  }

  return (
    <section class="card stack" aria-label="What to do next">
      {retries.some(({ takesNote }) => takesNote) && (
        <div class="reply">
          <textarea aria-label={label} placeholder={label} {...field} />
        </div>
      )}
      <div class="retries">
        {retries.map((choice, at) => (
          <div key={choice.label}>
            <Action class={at === 0 ? "primary" : ""} disabled={busy} onPress={() => act(() => retry(choice))}>
              {choice.label}
            </Action>
            <span class="muted">{choice.effect}</span>
          </div>
        ))}
      </div>
      <Problem text={problem} />
    </section>
  );
}

interface Draft {
  text: string;
  setText(change: (text: string) => string): void;
}

/** While it holds text or the focus it stays, whatever the run does. */
export function Composer({ run, isOffered, text, setText }: Draft & { run: RunRecord; isOffered: boolean }) {
  const [hasFocus, setFocus] = useState(false);
  const { act, busy, problem } = useAction();
  const canSend = !busy && !run.end && text.trim() !== "";

  function send(event: Event) {
    event.preventDefault();
    // More may be typed while this is on its way.
    const dropSent = () => setText((now) => (now.startsWith(text) ? now.slice(text.length) : now));
    if (canSend) act(() => post(`/api/runs/${run.id}/messages`, { text }).then(dropSent));
  }

  if (!isOffered && !hasFocus && !text) return null;
  return (
    <>
      <form class="reply" onSubmit={send}>
        <textarea
          rows={1}
          aria-label="Message to the agent"
          placeholder="Tell the agent something"
          value={text}
          onInput={({ currentTarget: { value } }) => setText(() => value)}
          onFocus={() => setFocus(true)}
          onBlur={() => setFocus(false)}
          onKeyDown={(event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && send(event)}
        />
        <button type="submit" disabled={!canSend}>
          Send
        </button>
      </form>
      {run.end && text && <p class="muted">The run has ended, so this was not sent.</p>}
      {run.wait?.kind === "answer" && text && (
        <p class="muted">The agent has asked a question above. This does not answer it.</p>
      )}
      <Problem text={problem} />
    </>
  );
}
