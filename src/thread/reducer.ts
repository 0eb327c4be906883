import { cut } from "../github/safe-text.ts";
import type { Phase } from "../store/run-record.ts";
import type { Action, TaskState } from "./task-state.ts";

const historyLength = 20;
const noteLength = 120;

/** How a run ended. The status is given, because an action's name cannot tell: `REVIEW_FAIL` is a finished review. */
export interface Outcome {
  profile: string;
  action: Action;
  status: "succeeded" | "failed" | "cancelled";
  phase?: Phase;
}

/** The state after one finished run. */
export function reduce(state: TaskState, { profile, action, status, phase = "idle" }: Outcome): TaskState {
  const { core, executables, history } = state;
  const attempts = Object.hasOwn(core.attempts, profile) ? (core.attempts[profile] ?? 0) : 0;
  const note = noteOn(action);
  const entry = { timestamp: action.timestamp, executable: profile, action: action.type, ...(note && { note }) };
  return {
    ...state,
    core: {
      ...core,
      status,
      // A cancelled run did not reach its profile's phase.
      phase: ({ succeeded: phase, failed: "failed", cancelled: "idle" } as const)[status],
      currentExecutable: profile,
      lastOutcome: action,
      attempts: { ...core.attempts, [profile]: attempts + 1 },
    },
    executables: { ...executables, [profile]: { ...executables[profile], lastAction: action } },
    history: [...history, entry].slice(-historyLength),
  };
}

function noteOn({ payload: { prUrl, reason, commitMessage } }: Action): string | undefined {
  if (isText(prUrl)) return prUrl;
  const note = [reason, commitMessage].find(isText);
  return note && cut(note, noteLength);
}

function isText(value: unknown): value is string {
  return typeof value === "string" && value !== "";
}
