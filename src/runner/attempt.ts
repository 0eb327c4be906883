import type { Mirror } from "../git/types.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { type Catalog, defaultBranchTip } from "../profile/catalog.ts";
import { describeForRun } from "../profile/contents.ts";
import { reachedBy } from "../profile/reach.ts";
import type { WorkerServices } from "../services/services.ts";
import { catalogAt, sharedSourceFor } from "../services/shared-source.ts";
import type { Lease } from "../store/lease.ts";
import { type RunRecord, type RunRequest, taskOf } from "../store/run-record.ts";
import { ProgressTracker } from "../thread/progress.ts";
import { syncThread } from "../thread/sync.ts";
import { rewindWords } from "../thread/wording/attempts.ts";
import { runWords } from "../thread/wording/endings.ts";
import { Journal, journalEntrySchema } from "./journal.ts";
import type { Mailbox } from "./mailbox.ts";
import type { Supervisor } from "./supervise.ts";

/** A run that starts this soon after its command needs no second look at the default branch. */
const FRESH_MS = 2000;
/** For this long, what dispatch found out about who can see the repositories is not asked again. */
const VISIBILITY_HOLDS_MS = 60_000;
const SHOWN = { rows: 100, length: 300 };

/** One worker's turn at a run. */
export interface Attempt {
  id: string;
  request: RunRequest;
  /** When the command was taken in. */
  createdAt: number;
  /** Whether the command came only a moment ago, so that nothing needs a second look. */
  isFresh: boolean;
  services: WorkerServices;
  /** Aborts on `cancel`, on a deploy and when the lease is lost. */
  signal: AbortSignal;
  /** Ends the run's processes. It fires a moment after `signal`, so that a checkpoint can finish. */
  teardown: AbortSignal;
  /** Stores the journal so far and checks the lease. It comes before anything that the outside world can see. */
  beforeWrite(): Promise<void>;
  savePatch(patch: string): Promise<void>;
  /** False if it would crowd Redis. */
  saveImage(id: string, bytes: Buffer): Promise<boolean>;
  replacePacks(packs: Buffer[]): Promise<void>;
  /** While this says yes, work in flight is cut off. */
  interruptWhen(wanted: () => boolean): void;
  /** Its writes call `beforeWrite`. */
  github: RepoApi;
  mirror: Mirror;
  catalog: Catalog;
  journal: Journal;
  mailbox: Mailbox;
  progress: ProgressTracker;
}

interface Claim {
  run: RunRecord;
  lease: Lease;
  mailbox: Mailbox;
  supervisor: Supervisor;
  teardown: AbortSignal;
}

/** Rebuilds all that a run had from its journal. */
export async function openAttempt(services: WorkerServices, claim: Claim): Promise<Attempt> {
  const { run, lease, mailbox, supervisor, teardown } = claim;
  const { id, request, createdAt } = run;
  const { store } = services;
  const { signal, interruptWhen } = supervisor;
  const [earlier] = await Promise.all([store.runs.journal(id, journalEntrySchema), mailbox.catchUp(run.mailCount)]);
  const journal = Journal.open(earlier, lease, supervisor.abort);

  async function beforeWrite(): Promise<void> {
    await journal.flush();
    await lease.check();
    signal.throwIfAborted();
  }

  const plainApi = services.github.forRepo(request.repo);
  const mirror = services.mirrors.open(request.repo.id, plainApi.remote);
  for (const retry of mailbox.all("retry")) {
    if (journal.all("retried").some(({ mail }) => mail === retry.id)) continue;
    if (retry.from) journal.append({ type: "rewound", scope: "", step: retry.from });
    if (retry.rewind) {
      journal.append({ type: "turned-back", ...retry.rewind });
      run.progress.notices.push(rewindWords.wentBack(retry.rewind));
    }
    journal.append({ type: "retried", mail: retry.id, metered: { ...run.progress.metered } });
  }
  // What made a person say `retry` may be a fix to the config, so each retry takes the default branch as it is then.
  const latest = journal.all("pinned", "retried").at(-1);
  const isFresh = !latest && services.now() - createdAt < FRESH_MS;
  async function pin() {
    const isRecent = !latest && services.now() - createdAt < VISIBILITY_HOLDS_MS;
    const [commit, shared] = await Promise.all([
      isFresh ? request.commit : defaultBranchTip(plainApi),
      sharedSourceFor(services, plainApi, isRecent ? "checked" : "stored"),
    ]);
    journal.append({ type: "pinned", commit, shared });
    return { commit, shared };
  }
  const pinned = latest?.type === "pinned" ? latest : await pin();
  const catalog = await catalogAt(services, plainApi, pinned.commit, pinned.shared);
  run.progress.config = showConfig(catalog, request.command);

  run.progress.notices = run.progress.notices.filter((notice) => !notice.startsWith(runWords.heldUp("")));
  const progress = new ProgressTracker(run.progress, {
    log: services.log,
    alive: supervisor.alive,
    save: () => lease.saveProgress(run.progress),
    async show(parts, { optional }) {
      if (optional && !(await store.writeBudget.hasSpare(request.repo.installationId))) return;
      await syncThread(
        services,
        plainApi.guardedBy(() => lease.check()),
        taskOf(request),
        parts,
      );
    },
  });

  return {
    ...{ id, request, createdAt, isFresh, services, signal, teardown, interruptWhen, beforeWrite },
    ...{ mirror, catalog, journal, mailbox, progress },
    github: plainApi.guardedBy(beforeWrite),
    savePatch: (patch) => lease.savePatch(patch),
    saveImage: (id, bytes) => lease.saveImage(id, bytes),
    replacePacks: (packs) => lease.replacePacks(packs),
  };
}

function showConfig(catalog: Catalog, command: string): RunRecord["progress"]["config"] {
  const profile = catalog.profiles.get(command);
  return describeForRun(catalog, profile ? reachedBy(profile, catalog.profiles) : [])
    .slice(0, SHOWN.rows)
    .map((row) => ({ ...row, name: row.name.slice(0, SHOWN.length), value: row.value.slice(0, SHOWN.length) }));
}

/** The takeover that the run has not yet come back from. */
export function pendingTakeover({ mailbox, journal }: Pick<Attempt, "mailbox" | "journal">) {
  const last = mailbox.takeovers().at(-1);
  return last && !journal.all("handed-back").some(({ mail }) => mail === last.id) ? last : undefined;
}
