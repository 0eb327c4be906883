import type { Logger } from "pino";
import type { Settings } from "../config/settings.ts";
import type { Mirrors } from "../git/types.ts";
import type { GitHubApp } from "../github/app.ts";
import type { Redact } from "../github/safe-text.ts";
import type { RepoRef } from "../github/schemas.ts";
import type { ModelCatalog } from "../models/index.ts";
import type { Catalogs } from "../profile/catalog.ts";
import type { SandboxHost } from "../sandbox/types.ts";
import type { Store } from "../store/index.ts";
import type { RunRecord, TaskId } from "../store/run-record.ts";
import type { Workspaces } from "../workspace/index.ts";
import type { Event } from "./events.ts";
import type { LiveSettings } from "./live-settings.ts";

/** What the queues do for the layers below them. Each call is safe to repeat. */
export interface Scheduler {
  /** Stores an event for dispatch, unless its identity is known. */
  accept(event: Event): Promise<void>;
  /** Gives the run whose turn it is a job. */
  advance(task: TaskId): Promise<void>;
  /** Sets a parked run's timer. */
  wakeLater(run: RunRecord): Promise<void>;
  /** Has the commands that were put off looked at when this time comes. */
  releaseAt(dueAt: number): Promise<void>;
  /** Makes these the repository's only schedules: cron fields by command. */
  setSchedules(repoId: number, schedules: { repo: RepoRef; command: string; cron: string }[]): Promise<void>;
}

/** What every process has. */
export interface Services {
  /** Its `environment` and `serverConfig` change while Kody runs, so keep no copy of them. */
  settings: Settings;
  liveSettings: LiveSettings;
  log: Logger;
  store: Store;
  scheduler: Scheduler;
  github: GitHubApp;
  models: ModelCatalog;
  redact: Redact;
  /** The clock by which waits run out. */
  now(): number;
}

/** What only a worker has: the means to read and run repositories' code. */
export interface WorkerServices extends Services {
  catalogs: Catalogs;
  mirrors: Mirrors;
  sandboxHost: SandboxHost;
  workspaces: Workspaces;
}

export function runUrl({ settings }: Services, runId: string): string | undefined {
  return settings.publicUrl && `${settings.publicUrl}/runs/${runId}`;
}

/** Markdown that leads a reader to a run's full log and patch. */
export function runLink(services: Services, runId: string): string {
  const url = runUrl(services, runId);
  return url ? `[run ${runId}](${url})` : `\`/runs/${runId}\` on Kody's server`;
}
