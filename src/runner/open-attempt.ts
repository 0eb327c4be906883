import type { Logger } from "pino";
import { grantsFor } from "../config/server-config.ts";
import { dollars } from "../figures.ts";
import { fullName } from "../github/schemas.ts";
import { defaultBranchTip } from "../profile/catalog.ts";
import { runLink, type WorkerServices } from "../services/services.ts";
import type { Lease } from "../store/lease.ts";
import { type RunRecord, taskOf } from "../store/run-record.ts";
import { ProgressTracker } from "../thread/progress.ts";
import { syncThread } from "../thread/sync.ts";
import { Meter } from "../work/agent/meter.ts";
import { Checkout } from "../work/checkout.ts";
import type { Attempt } from "./attempt.ts";
import { Journal, journalEntrySchema } from "./journal.ts";
import type { Mailbox } from "./mailbox.ts";
import type { Supervisor } from "./supervise.ts";

/** A run that starts this soon after its command needs no second look at the default branch. */
const FRESH_MS = 2000;
const SAVE_PATCH_EVERY_MS = 2000;

interface Options {
  services: WorkerServices;
  run: RunRecord;
  lease: Lease;
  mailbox: Mailbox;
  supervisor: Supervisor;
  /** Ends the run's processes. It fires a moment after the run's own signal, so that a checkpoint can finish. */
  teardown: AbortSignal;
  log: Logger;
}

/** Rebuilds all that a run had from its journal. */
export async function openAttempt({
  services,
  run,
  lease,
  mailbox,
  supervisor,
  teardown,
  log,
}: Options): Promise<Attempt> {
  const { id, request, createdAt } = run;
  const { store } = services;
  const { signal } = supervisor;
  const [earlier, spentToday] = await Promise.all([
    store.runs.journal(id, journalEntrySchema),
    store.spend.today(request.repo.id),
    mailbox.catchUp(run.mailCount),
  ]);
  const journal = new Journal(earlier, lease, supervisor.abort);

  async function beforeWrite(): Promise<void> {
    await journal.flush();
    await lease.check();
    signal.throwIfAborted();
  }

  const plainApi = services.github.forRepo(request.repo);
  const mirror = services.mirrors.open(request.repo.id, plainApi.remote);
  const [pinned] = journal.all("pinned");
  const commit =
    pinned?.commit ?? (Date.now() - createdAt < FRESH_MS ? request.commit : await defaultBranchTip(plainApi));
  if (!pinned) journal.append({ type: "pinned", commit });
  const catalog = await services.catalogs.at(request.repo.id, mirror, commit);
  const grants = grantsFor(services.settings.serverConfig, fullName(request.repo));

  const progress = new ProgressTracker(run.progress, {
    log,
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

  for (const retry of mailbox
    .all("retry")
    .filter(({ id }) => !journal.all("retried").some(({ mail }) => mail === id))) {
    if (retry.from) journal.append({ type: "rewound", scope: "", step: retry.from });
    journal.append({ type: "retried", mail: retry.id, metered: { ...run.progress.metered } });
  }

  const asked = mailbox.all("retry").findLast((retry) => retry.budget)?.budget ?? request.budget;
  const wanted = { run: asked ?? catalog.config.budgets.run, day: catalog.config.budgets.day };
  const budgets = {
    run: Math.min(wanted.run, grants.budgets.run ?? wanted.run),
    day: Math.min(wanted.day, grants.budgets.day ?? wanted.day),
  };
  if (asked && budgets.run < asked) progress.notice(`The operator caps a run's budget at ${dollars(budgets.run)}.`);
  const baseline = journal.all("retried").at(-1)?.metered ?? { usd: 0, tokens: 0 };
  const meter = new Meter({
    spend: store.spend,
    repoId: request.repo.id,
    budgets,
    progress: run.progress,
    baseline,
    spentToday,
  });

  const checkout: Checkout = new Checkout({
    runId: id,
    mirror,
    journal,
    config: catalog.config,
    trustedCommit: commit,
    beforeWrite,
    packs: () => store.runs.packs(id),
    notice: (text) => progress.notice(text),
    onCheckpoint: () =>
      progress.later("patch", SAVE_PATCH_EVERY_MS, async () => void (await keepPatch(attempt, lease))),
    openRunSandboxes: (objects, project) =>
      services.workspaces.open({
        runId: id,
        repoId: request.repo.id,
        mirror,
        store: objects,
        trustedCommit: commit,
        project,
        config: catalog.config,
        hosts: grants.hosts,
        trustedHosts: grants.githubToken ? [new URL(services.settings.apiUrl).host] : [],
        mounts: grants.mounts,
        secrets: grants.secrets,
        signal: teardown,
        onRefusedHost: (host) => progress.refusedHost(host),
        onActivity: (text) => progress.activity(text),
      }),
  });

  const api = plainApi.guardedBy(beforeWrite);
  const attempt = {
    id,
    request,
    createdAt,
    services,
    log,
    signal,
    beforeWrite,
    api,
    catalog,
    grants,
    journal,
    mailbox,
    progress,
    meter,
    checkout,
    runLink: runLink(services, id),
  };
  return attempt;
}

/** Stores the run's changes where any process can serve them. What a read-only run scribbles is not work. */
export async function keepPatch({ checkout, progress, services }: Attempt, lease: Lease): Promise<string> {
  const patch = checkout.isWritable ? services.redact(await checkout.patch()) : "";
  if (patch || (checkout.isWritable && checkout.place?.tree)) {
    await lease.savePatch(patch);
    progress.current.hasPatch = patch !== "";
  }
  return patch;
}
