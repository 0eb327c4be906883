import type { ShownRun } from "../../src/server/api-types.ts";
import type { StepProgress } from "../../src/store/run-record.ts";

type State = ShownRun["state"];

const tick = "M5.2 8.3l2 2 3.7-4.3";
const dash = "M5.5 8h5";

/** Each has a shape of its own, so that none depends on colour. */
const marks: Record<State | StepProgress["status"] | "pull", { tone: string; path?: string }> = {
  queued: { tone: "dashed" },
  pending: { tone: "dashed" },
  running: { tone: "busy", path: "M8 1.5A6.5 6.5 0 0 1 14.5 8" },
  interrupted: { tone: "warn", path: "M8 4.8v3.7M8 11.1v.1" },
  pull: { tone: "good", path: "M8 7.9v.2" },
  parked: { tone: "warn", path: "M6.4 5.7v4.6M9.6 5.7v4.6" },
  succeeded: { tone: "good", path: tick },
  done: { tone: "good", path: tick },
  failed: { tone: "bad", path: "M5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4" },
  cancelled: { tone: "", path: "M3.6 12.4l8.8-8.8" },
  superseded: { tone: "", path: dash },
  skipped: { tone: "", path: dash },
};

export const statusNames: Record<State, string> = {
  running: "Running",
  interrupted: "Interrupted",
  queued: "Queued",
  parked: "Parked",
  succeeded: "Succeeded",
  failed: "Failed",
  cancelled: "Cancelled",
  superseded: "Superseded",
};

export function Mark({ status, label = status }: { status: keyof typeof marks; label?: string }) {
  const { tone, path } = marks[status];
  return (
    <svg class={`mark ${tone}`} viewBox="0 0 16 16" role="img" aria-label={label}>
      <circle cx="8" cy="8" r="6.5" />
      <path d={path} />
    </svg>
  );
}

export function Badge({ status }: { status: State }) {
  return (
    <span class={`badge ${marks[status].tone}`} role="status">
      <span aria-hidden="true">
        <Mark status={status} />
      </span>
      {statusNames[status]}
    </span>
  );
}
