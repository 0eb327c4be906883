import { useEffect, useState } from "preact/hooks";
import type { Health } from "../src/server/health/types.ts";
import { post, useAction } from "./lib/api.ts";
import { counted } from "./lib/format.ts";
import { useTitle } from "./lib/router.ts";
import { Empty, Problem } from "./parts/notes.tsx";
import { Inline } from "./parts/prose.tsx";
import { Mark } from "./parts/status.tsx";
import { Ago } from "./parts/time.tsx";

const marks = { ok: ["done", "Fine"], note: ["interrupted", "Note"], fail: ["failed", "Failed"] } as const;

/** What `kody doctor` finds. Each look costs a request to each model, so it is never repeated unasked. */
export function HealthPage() {
  const [health, setHealth] = useState<Health>();
  const { act, busy, problem } = useAction();
  function check() {
    setHealth(undefined);
    act(() => post<Health>("/api/health").then(setHealth));
  }
  useEffect(check, []);
  useTitle("Health");
  const failures = health?.groups.flatMap(({ checks }) => checks).filter(({ level }) => level === "fail") ?? [];
  return (
    <>
      <div class="heading centred">
        <h1>Health</h1>
        <button type="button" class="push" onClick={check} disabled={busy}>
          Check again
        </button>
      </div>
      <Problem text={problem} />
      {busy && (
        <div class="card flush" role="status">
          <Empty title="Checking…">Each process checks itself, and each worker has the models make a tool call.</Empty>
        </div>
      )}
      {health && (
        <p class={`notice ${failures.length > 0 ? "bad" : "good"}`} role="status">
          {failures.length > 0
            ? `${counted(failures.length, "check")} failed: ${[...new Set(failures.map(({ name }) => name))].join(", ")}.`
            : "Kody has all that it needs."}{" "}
          Checked <Ago at={health.at} />.
        </p>
      )}
      {health?.groups.map(({ title, checks }) => (
        <section key={title} class="card flush" aria-label={title}>
          <h2>{title}</h2>
          <ul class="checks">
            {checks.map(({ name, level, text, fix }) => (
              <li key={name + text}>
                <Mark status={marks[level][0]} label={marks[level][1]} />
                <strong>{name}</strong>
                <div>
                  <p>
                    <Inline text={text} />
                  </p>
                  {fix && (
                    <p class="muted">
                      <Inline text={fix} />
                    </p>
                  )}
                </div>
              </li>
            ))}
          </ul>
        </section>
      ))}
    </>
  );
}
