import type { AgentEntry } from "../agent/types.ts";
import type { RunRecord } from "../store/run-record.ts";
import type { WorkerInfo } from "../store/workers.ts";

// What the server sends to the pages under web/.

/** Comes with the page itself. */
export interface Boot {
  viewer: { login: string; isAdmin: boolean } | undefined;
  csrfToken: string;
  gitHubUrl: string;
  /** Where signing in with GitHub starts, if the App has OAuth credentials. */
  gitHubSignIn: string | undefined;
}

export type SignInProblem = "link" | "expired" | "declined" | "no-access" | "github";

export interface RunList {
  runs: RunRecord[];
  total: number;
  page: number;
  pages: number;
  /** What the viewer can filter by. */
  choices: { repos: string[]; commands: string[]; people: string[] };
}

export interface RunGroup {
  total: number;
  /** The newest few. */
  runs: RunRecord[];
}

export interface Day {
  /** Its first millisecond, in UTC. */
  start: number;
  succeeded: number;
  failed: number;
  /** Cancelled or superseded. */
  stopped: number;
  pulls: number;
  medianMsToPull: number | undefined;
  usd: number;
}

export interface Spender {
  name: string;
  tokens: number;
  /** Undefined where no price is known. */
  usd: number | undefined;
}

export interface ModelHealth {
  name: string;
  lastReplyAt: number | undefined;
  /** `needsFix`: waiting will not mend it. */
  cooldown: { until: number; reason: string; needsFix: boolean } | undefined;
}

export interface Overview {
  hasRuns: boolean;
  running: RunGroup;
  queued: RunGroup;
  parked: RunGroup;
  failed: RunGroup;
  workers: WorkerInfo[];
  models: ModelHealth[];
  days: Day[];
  medianMsToPull: number | undefined;
  /** Most first. */
  spend: { byRepo: Spender[]; byModel: Spender[] };
}

export interface RunView {
  run: RunRecord;
  /** Names the wait as it is shown here. An approval, a denial or an answer must carry it. */
  waitId: string | undefined;
  /** The plan or other artifact that the wait refers to by a link. */
  artifact: string | undefined;
  /** What people have said to the agent, heard yet or not. */
  messages: { id: string; by: string; text: string }[];
  canRetry: boolean;
}

/** `scope` names the child of a flow whose agent this is. */
export type TranscriptEntry = { at: number; scope: string } & (AgentEntry | { type: "retried" });

/** The events of `/api/runs/:id/events`. */
export interface RunEvents {
  run: RunView;
  /** Entries that follow those already sent. */
  transcript: TranscriptEntry[];
  patch: string;
  /** The viewer may no longer see the run. The stream ends. */
  gone: true;
}
