import type { AgentEntry } from "../agent/types.ts";
import type { RepoRef } from "../github/schemas.ts";
import type { EnvironmentOutline } from "../store/repositories.ts";
import type { RunRecord, RunStatus } from "../store/run-record.ts";
import type { WorkerInfo } from "../store/workers.ts";
import type { Compared } from "../thread/wording/attempts.ts";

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

/** A run, with what only the service as a whole knows about it. */
export interface ShownRun extends RunRecord {
  /** Its status, unless the worker that was running it has stopped answering. */
  state: RunStatus | "interrupted";
  /** One line of Markdown on where it stands. */
  standing: string;
  /** Its place among all runs that wait for a slot, from 1. */
  position: number | undefined;
  /** When its command was given. Its age and its length count from here. */
  askedAt: number;
  needsPerson: boolean;
}

/** A command that Kody has received, and has not yet made a run of. */
export interface PendingCommand {
  id: string;
  repo: RepoRef;
  task: number;
  title: string;
  by: string;
  askedAt: number;
  /** Why, if a worker has tried. */
  heldUp: string | undefined;
}

/** A part of the service that is down, and what waits for it, in Markdown. */
export interface Alert {
  part: "workers" | "intake" | "runs" | "github";
  text: string;
}

/** What the frame of every page shows. */
export interface Status {
  alerts: Alert[];
  /** How many runs wait for a person. */
  waiting: number;
  /** The monthly caps that are nearly or wholly spent, in Markdown. */
  capWarning: string | undefined;
}

export interface RunList {
  runs: ShownRun[];
  /** Only in the whole list of queued runs. */
  pending: PendingCommand[];
  total: number;
  page: number;
  pages: number;
  /** What the viewer can filter by. */
  choices: { repos: string[]; commands: string[]; people: string[] };
}

export interface RunGroup {
  total: number;
  /** The first few. */
  runs: ShownRun[];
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

/** A monthly cap in dollars, and what is spent of it. */
export interface Cap {
  scope: "installation" | "repository" | "person";
  name: string;
  usd: number;
  cap: number;
  /** At 80% or more. */
  isNear: boolean;
}

export interface MonthSpend {
  /** As `2027-01`. */
  month: string;
  /** Those that can be asked for, newest first. */
  months: string[];
  usd: number;
  /** The part of `usd` that rests on an assumed price. */
  assumedUsd: number;
  tokens: number;
  days: Pick<Day, "start" | "usd">[];
  /** Each most first. A name that version 0.1 did not record is "". */
  byRepo: Spender[];
  byPerson: Spender[];
  byModel: Spender[];
  byCommand: Spender[];
  /** Only for the current month, and whatever the filters. */
  caps: Cap[];
}

export interface ModelHealth {
  name: string;
  lastReplyAt: number | undefined;
  /** Its latest answer, if that was a refusal which only a person can mend. */
  refusal: { at: number; reason: string } | undefined;
  /** `needsFix`: waiting will not mend it. */
  cooldown: { until: number; reason: string; needsFix: boolean } | undefined;
}

export interface Overview extends Omit<Status, "capWarning"> {
  hasRuns: boolean;
  running: RunGroup;
  queued: RunGroup;
  parked: RunGroup;
  failed: RunGroup;
  pending: { total: number; commands: PendingCommand[] };
  workers: WorkerInfo[];
  /** Those that have lately fallen silent without stopping. */
  lostWorkers: WorkerInfo[];
  models: ModelHealth[];
  days: Day[];
  medianMsToPull: number | undefined;
  /** Most first. */
  spend: { byRepo: Spender[]; byModel: Spender[] };
}

/** What became of the pull requests that Kody opened in a period. Each is in one of the five counts after `opened`. */
export interface Fates {
  name: string;
  opened: number;
  open: number;
  /** As Kody wrote them. */
  merged: number;
  /** Merged, with commits that people added. */
  amended: number;
  closed: number;
  reverted: number;
  medianMsToMerge: number | undefined;
  /** What all of them cost, and that sum over those that were merged and not reverted. */
  usd: number;
  usdPerMerged: number | undefined;
  /** How many used a model whose price is assumed. */
  assumed: number;
  /** Of Kody's reviews, on anyone's pull requests. */
  findings: { raised: number; fixed: number; dismissed: number };
}

export interface Results {
  all: Fates;
  byRepo: Fates[];
  byModel: Fates[];
}

export interface OpenPulls {
  total: number;
  /** The newest few. */
  pulls: { repo: string; number: number; title: string; by: string; openedAt: number }[];
}

export interface ShownRepository {
  name: string;
  isPrivate: boolean;
  environment: EnvironmentOutline | undefined;
  baseline:
    | {
        commit: string;
        gates: { name: string; result: "passes" | "fails" | "times out" }[];
        broken?: { command: string; said: string } | undefined;
        isUninstallable?: true | undefined;
      }
    | undefined;
  /** Why no baseline will be taken. */
  noBaseline: string | undefined;
  lastRun: (Pick<ShownRun, "id" | "state" | "askedAt"> & { command: string; task: number; title: string }) | undefined;
}

export interface RepositoryList {
  repositories: ShownRepository[];
  total: number;
  page: number;
  pages: number;
}

/** One way to go on with a run that has ended. `from` and `fresh` are what to send to its `retry`. */
export interface Retry {
  label: string;
  effect: string;
  from?: string;
  fresh?: true;
  /** Whether an agent would read a `text` that is sent with it. */
  takesNote: boolean;
}

export interface RunView {
  run: ShownRun;
  pullUrl: string | undefined;
  /** Names the wait as it is shown here. An approval, a denial or an answer must carry it. */
  waitId: string | undefined;
  /** The plan or other artifact that the wait refers to by a link. */
  artifact: string | undefined;
  /** What people have said to the agent, heard yet or not. */
  messages: { id: string; by: string; text: string }[];
  canRetry: boolean;
  /** Whether `retry` takes a `fromTurn`. */
  canRewind: boolean;
  /** Best first. */
  retries: Retry[];
}

/** `scope` names the child of a flow whose agent this is, and `track` the attempt. */
export type TranscriptEntry = { at: number; scope: string; track?: number | undefined } & (
  | AgentEntry
  | { type: "retried" }
  | { type: "turned-back"; to: number; chosen: number | undefined }
  | { type: "adopted"; chosen: number; compared?: Compared | undefined; why: string | undefined }
);

/** The events of `/api/runs/:id/events`. */
export interface RunEvents {
  run: RunView;
  /** Entries that follow those already sent. */
  transcript: TranscriptEntry[];
  patch: string;
  /** The viewer may no longer see the run. The stream ends. */
  gone: true;
}
