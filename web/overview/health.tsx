import type { ModelHealth } from "../../src/server/api-types.ts";
import type { WorkerInfo } from "../../src/store/workers.ts";
import { counted } from "../lib/format.ts";
import { Mark } from "../parts/status.tsx";
import { Ago, Span } from "../parts/time.tsx";

export function Models({ models }: { models: ModelHealth[] }) {
  return (
    <section class="card stack">
      <h2>Models</h2>
      {models.length === 0 && (
        <p class="muted">
          None yet. Set <code>KODY_MODEL</code> to a <code>provider/model</code>, with that provider's key.
        </p>
      )}
      {models.map((model) => (
        <Model key={model.name} {...model} />
      ))}
    </section>
  );
}

function Model({ name, cooldown, lastReplyAt }: ModelHealth) {
  return (
    <div class="item">
      {cooldown ? (
        <Mark status={cooldown.needsFix ? "failed" : "parked"} label={cooldown.needsFix ? "Broken" : "Cooling down"} />
      ) : (
        <Mark status={lastReplyAt ? "done" : "pending"} label="Ready" />
      )}
      <span>{name}</span>
      <span class="muted">
        {cooldown && (
          <>
            {cooldown.reason} · {cooldown.needsFix ? "needs a fix, skipped for" : "back in"}{" "}
            <Span to={cooldown.until} />
          </>
        )}
        {!cooldown &&
          (lastReplyAt ? (
            <>
              answered <Ago at={lastReplyAt} />
            </>
          ) : (
            "not used lately"
          ))}
      </span>
    </div>
  );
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
