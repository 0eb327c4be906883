import { type ComponentChildren, createContext } from "preact";
import { useContext, useEffect, useId, useRef, useState } from "preact/hooks";
import type { SavedSettings } from "../../src/server/settings/types.ts";
import { ApiError, post } from "../lib/api.ts";
import { counted } from "../lib/format.ts";

/** What has been typed and not yet saved, by the name of its field. */
export type Draft = Record<string, string>;

interface Fault {
  field: string | undefined;
  text: string;
  /** Kody's answer never came. */
  isInDoubt: boolean;
}

/** A problem that the page sees by itself, before it asks the server. */
export const fieldError = (field: string, text: string) => new ApiError(text, 400, field);

export function useDraft() {
  const [draft, setDraft] = useState<Draft>({});
  const set = (name: string, value: string | undefined) =>
    setDraft(({ [name]: _, ...others }) => (value === undefined ? others : { ...others, [name]: value }));
  return { draft, set, clear: () => setDraft({}) };
}

const FormContext = createContext({
  draft: {} as Draft,
  set(_name: string, _value?: string) {},
  fault: undefined as Fault | undefined,
});

interface FormProps {
  title: string;
  about: ComponentChildren;
  state: ReturnType<typeof useDraft>;
  path: string;
  body(): object;
  /** The field on this form that stands for a value of the request. */
  fieldFor?(path: string): string;
  button?: [idle: string, busy: string];
  onSaved(saved: SavedSettings): void;
  /** Beside the button. */
  more?: ComponentChildren;
  children: ComponentChildren;
}

/** A refusal keeps all that was typed, and stands at the field that it is about. */
export function Form(props: FormProps) {
  const { title, state, button = ["Save", "Saving…"], fieldFor = String } = props;
  const [status, setStatus] = useState<{ isBusy?: true; fault?: Fault; done?: string }>({});
  const form = useRef<HTMLFormElement>(null);
  const { isBusy, fault, done } = status;
  const inputOf = (field = "") => form.current?.querySelector<HTMLElement>(`[name="${CSS.escape(field)}"]`);
  useEffect(() => inputOf(fault?.field)?.focus(), [fault]);

  async function submit(event: Event) {
    event.preventDefault();
    if (isBusy) return;
    setStatus({ isBusy: true });
    try {
      const saved = await post<SavedSettings>(props.path, props.body());
      props.onSaved(saved);
      state.clear();
      setStatus({ done: summary(saved) });
    } catch (error) {
      const { message, field, status } = error as ApiError;
      const own = field && fieldFor(field);
      setStatus({
        fault: { text: message, isInDoubt: [0, 502, 504].includes(status), field: inputOf(own) ? own : undefined },
      });
    }
  }

  return (
    <form class="card stack settings" aria-label={title} ref={form} onSubmit={submit} noValidate>
      <h2>{title}</h2>
      <p class="muted">{props.about}</p>
      <fieldset class="stack" disabled={isBusy}>
        <FormContext value={{ ...state, fault }}>{props.children}</FormContext>
      </fieldset>
      {fault && !fault.field && (
        <p class="notice bad" role="alert">
          {fault.text}
        </p>
      )}
      <div class="heading centred">
        <button type="submit" class="primary" disabled={isBusy}>
          {button[isBusy ? 1 : 0]}
        </button>
        <span role="status" class={fault ? "toned bad" : "toned good"}>
          {fault
            ? fault.isInDoubt
              ? "It may not have been saved. Saving again does no harm."
              : "Nothing was saved."
            : Object.keys(state.draft).length === 0 && done}
        </span>
        {props.more}
      </div>
    </form>
  );
}

function summary({ changes, tested }: SavedSettings): string {
  const answered = tested.length > 0 ? `${counted(tested.length, "model")} answered. ` : "";
  return answered + (changes.length > 0 ? "Saved, with no need to restart." : "Nothing has changed.");
}

interface FieldProps {
  name: string;
  label: string;
  /** What is stored. */
  value?: string | undefined;
  help?: ComponentChildren;
  placeholder?: string | undefined;
  /** What settles it, so that it cannot be changed here. */
  fixedBy?: string | false | undefined;
  kind?: "password" | "lines" | "dollars";
  options?: Record<string, string>;
}

export function Field({ name, label, value = "", help, placeholder, fixedBy, kind, options }: FieldProps) {
  const { draft, set, fault } = useContext(FormContext);
  const id = useId();
  const problem = fault?.field === name && fault.text;
  const shared = {
    id,
    name,
    value: draft[name] ?? value,
    disabled: Boolean(fixedBy),
    "aria-invalid": Boolean(problem),
    "aria-describedby": `${id}-note`,
    onInput({ currentTarget }: Event) {
      const typed = (currentTarget as HTMLInputElement).value;
      set(name, typed === value ? undefined : typed);
    },
  };
  const forText = { ...shared, placeholder, spellcheck: false, autocapitalize: "off", autocomplete: "off" } as const;
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {options ? (
        <select {...shared}>
          {Object.entries(options).map(([key, text]) => (
            <option key={key} value={key}>
              {text}
            </option>
          ))}
        </select>
      ) : kind === "lines" ? (
        <textarea {...forText} rows={2} />
      ) : kind === "password" ? (
        // With `off`, browsers still fill in the admin token.
        <input {...forText} type="password" autocomplete="new-password" />
      ) : (
        <input {...forText} type="text" inputMode={kind === "dollars" ? "decimal" : "text"} />
      )}
      <span id={`${id}-note`} class={problem ? "toned bad" : "muted"} role={problem ? "alert" : undefined}>
        {problem || (fixedBy ? <FixedBy source={fixedBy} /> : help)}
      </span>
    </div>
  );
}

export function FixedBy({ source }: { source: string }) {
  return (
    <>
      Fixed by <code>{source}</code>
    </>
  );
}

/** A box that puts `name` in the draft while it is ticked. */
export function Tick({ name, children }: { name: string; children: ComponentChildren }) {
  const { draft, set } = useContext(FormContext);
  return (
    <label class="check">
      <input type="checkbox" checked={name in draft} onChange={() => set(name, name in draft ? undefined : "")} />
      <span>{children}</span>
    </label>
  );
}
