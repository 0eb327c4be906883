import type { Logger } from "pino";
import type { Grants } from "../config/server-config.ts";
import type { RepoApi } from "../github/repo-api.ts";
import type { Catalog } from "../profile/catalog.ts";
import type { WorkerServices } from "../services/services.ts";
import type { RunRequest } from "../store/run-record.ts";
import type { ProgressTracker } from "../thread/progress.ts";
import type { Meter } from "../work/agent/meter.ts";
import type { Checkout } from "../work/checkout.ts";
import type { Journal } from "./journal.ts";
import type { Mailbox } from "./mailbox.ts";

/** One worker's turn at a run. */
export interface Attempt {
  id: string;
  request: RunRequest;
  /** When the command was taken in. */
  createdAt: number;
  services: WorkerServices;
  log: Logger;
  /** Aborts on `cancel`, on a deploy and when the lease is lost. */
  signal: AbortSignal;
  /** Stores the journal so far and checks the lease. It comes before anything that the outside world can see. */
  beforeWrite(): Promise<void>;
  /** Its writes call `beforeWrite`. */
  api: RepoApi;
  catalog: Catalog;
  grants: Grants;
  journal: Journal;
  mailbox: Mailbox;
  progress: ProgressTracker;
  meter: Meter;
  checkout: Checkout;
  /** Markdown. */
  runLink: string;
}

/** Where in a run something happens. */
export interface Position {
  scope: string;
  step: string;
}

/** Names something that a step says or waits for. A step that is done over after a rewind gets new names. */
export function keyAt({ journal }: Attempt, { scope, step }: Position, key: string): string {
  return `${journal.all("rewound").length}/${scope}${step}/${key}`;
}

/** The takeover that the run has not yet come back from. */
export function pendingTakeover({ mailbox, journal }: Pick<Attempt, "mailbox" | "journal">) {
  const last = mailbox.takeovers().at(-1);
  return last && !journal.all("handed-back").some(({ mail }) => mail === last.id) ? last : undefined;
}
