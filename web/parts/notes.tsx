import { type ComponentChildren, createContext } from "preact";
import { useContext } from "preact/hooks";
import { Inline } from "./prose.tsx";

export function Empty({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <div class="empty">
      <h3>{title}</h3>
      <p class="muted">{children}</p>
    </div>
  );
}

export function NoRunsYet() {
  return (
    <Empty title="No runs yet">
      Comment <code>@kody implement</code> on an issue in a repository that has Kody installed. The run shows up here
      within seconds.
    </Empty>
  );
}

/** Why Kody does not answer, if the frame says so already. */
export const OutageContext = createContext<string | undefined>(undefined);

export function Problem({ text }: { text: string | undefined }) {
  if (useContext(OutageContext) === text || !text) return null;
  return (
    <p class="notice bad" role="alert">
      <Inline text={text} />
    </p>
  );
}
