import type { ComponentChildren } from "preact";
import type { ModelHealth } from "../../src/server/api-types.ts";
import type { WorkerInfo } from "../../src/store/workers.ts";
import { boot } from "../lib/api.ts";
import { counted } from "../lib/format.ts";
import { Mark } from "../parts/status.tsx";
import { Ago, Span } from "../parts/time.tsx";

export function Models({ models }: { models: ModelHealth[] }) {
  return (
    <section class="card stack">
      <h2>Models</h2>
      {models.length === 0 && (
        <p class="muted">
          None yet. Kody's operator names one under <a href="/settings">Settings</a>.
        </p>
      )}
      {models.map((model) => (
        <Model key={model.name} {...model} />
      ))}
    </section>
  );
}

/** A model's health is its latest answer. */
function Model({ name, refusal, cooldown, lastReplyAt }: ModelHealth) {
  const item = (mark: ComponentChildren, note: ComponentChildren) => (
    <div class="item">
      {mark}
      <span>{name}</span>
      <span class="muted">{note}</span>
    </div>
  );
  if (refusal)
    return item(
      <Mark status="failed" label="Broken" />,
      <>
        {refusal.reason} <Ago at={refusal.at} /> ·{" "}
        {boot.viewer?.isAdmin ? <a href="/settings">needs a fix</a> : "needs a fix"}
      </>,
    );
  if (cooldown && !cooldown.needsFix)
    return item(
      <Mark status="parked" label="Cooling down" />,
      <>
        {cooldown.reason} · back in <Span to={cooldown.until} />
      </>,
    );
  if (lastReplyAt)
    return item(
      <Mark status="done" label="Ready" />,
      <>
        answered <Ago at={lastReplyAt} />
      </>,
    );
  return item(<Mark status="pending" label="Ready" />, "not used lately");
}

/** `isIdle`: a queue is paused, so a worker that is alive is not therefore at work. */
export function Workers({ workers, lost, isIdle }: { workers: WorkerInfo[]; lost: WorkerInfo[]; isIdle: boolean }) {
  return (
    <section class="card stack">
      <h2>Workers</h2>
      {workers.length + lost.length === 0 && <p class="muted">None is running.</p>}
      {workers.map(({ name, slots, since }) => (
        <div class="item" key={`${name} ${since}`}>
          {isIdle ? <Mark status="parked" label="Held by a paused queue" /> : <Mark status="done" label="Alive" />}
          <span>{name}</span>
          <span class="muted">
            {counted(slots, "slot")} · started <Ago at={since} />
          </span>
        </div>
      ))}
      {lost.map(({ name, since }) => (
        <div class="item" key={`${name} ${since}`}>
          <Mark status="failed" label="Lost" />
          <span>{name}</span>
          <span class="muted">stopped answering</span>
        </div>
      ))}
    </section>
  );
}
