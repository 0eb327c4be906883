import type { ComponentChildren } from "preact";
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

export function Problem({ text }: { text: string | undefined }) {
  if (!text) return null;
  return (
    <p class="notice bad" role="alert">
      <Inline text={text} />
    </p>
  );
}
