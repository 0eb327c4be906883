import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";

interface Props {
  summary: ComponentChildren;
  /** Called only while it is open, which keeps a page with thousands of them quick. */
  children(): ComponentChildren;
  class?: string;
  startsOpen?: boolean;
}

export function Fold({ summary, children, class: kind = "", startsOpen = false }: Props) {
  const [open, setOpen] = useState(startsOpen);
  return (
    <details class={`fold ${kind}`} open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{summary}</summary>
      {open && <div class="folded">{children()}</div>}
    </details>
  );
}
