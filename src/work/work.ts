import { z } from "zod";
import { type Grants, grantsFor } from "../config/server-config.ts";
import { unlessAborted } from "../deadline.ts";
import { describeEnvironment } from "../environment/describe.ts";
import { detectProject } from "../environment/detect.ts";
import type { Provision } from "../environment/provision/types.ts";
import { asProvided } from "../environment/toolchains.ts";
import { KodyError } from "../errors.ts";
import type { Mirror, RunStore } from "../git/types.ts";
import { fullName } from "../github/schemas.ts";
import { hasTrait } from "../profile/plan.ts";
import type { Attempt } from "../runner/attempt.ts";
import type { JournalEntry } from "../runner/journal.ts";
import { deliveryWords } from "../thread/wording/delivery.ts";
import type { Clones } from "../workspace/index.ts";
import type { Project, RunOptions } from "../workspace/types.ts";
import { Checkout } from "./checkout.ts";
import { Compactor } from "./compact.ts";
import { GateRuns } from "./gate-runs.ts";
import { RunImages } from "./images/index.ts";

const MAX_ROWS_SHOWN = 100;
const SAVE_PATCH_EVERY_MS = 2000;
/** What a finished step has given if it took in an outsider's text, or loaded their pull request. */
const outsidersSchema = z.union([
  z.object({ outsideText: z.literal(true) }),
  z.object({ pr: z.object({ isOutside: z.literal(true) }) }),
]);

/** One run's code: its git objects, its checkout and its clones, each opened on first use and rebuilt on resume. */
export class Work {
  readonly mirror: Mirror;
  readonly grants: Grants;
  readonly checkout: Checkout;
  readonly gates = new GateRuns(this);
  readonly images: RunImages;
  /** What the journal held when this attempt began. */
  private readonly earlier: JournalEntry[];
  private readonly opened: {
    store?: Promise<RunStore>;
    project?: Promise<Project>;
    provision?: Promise<Provision>;
    clones?: Promise<Clones>;
  } = {};
  private readonly compactor: Compactor;
  private isDistrusted = false;
  private closed = false;

  constructor(readonly attempt: Attempt) {
    const { services, request, journal, progress } = attempt;
    this.mirror = attempt.mirror;
    this.grants = grantsFor(services.settings.serverConfig, fullName(request.repo));
    this.earlier = journal.all("checkout", "checkout-closed", "checkpoint", "agent", "fetched", "pushed");
    this.images = new RunImages(attempt);
    this.compactor = new Compactor(attempt, () => this.store());
    this.checkout = new Checkout(this, this.earlier, () =>
      progress.later("patch", SAVE_PATCH_EVERY_MS, async () => {
        await this.keepPatch();
        await this.compact("working");
      }),
    );
  }

  store(): Promise<RunStore> {
    this.opened.store ??= this.restoreObjects();
    return this.opened.store;
  }

  project(): Promise<Project> {
    const { commit, config } = this.attempt.catalog;
    this.opened.project ??= this.mirror.ensure(commit).then(async () => {
      const project = await detectProject(this.mirror, { trustedCommit: commit, config, secrets: this.grants.secrets });
      const profile = this.attempt.catalog.profiles.get(this.attempt.request.command);
      const isBare = profile && hasTrait(profile, "installsNothing");
      return this.show(isBare ? { ...project, install: [], setup: undefined, build: undefined, gates: [] } : project);
    });
    return this.opened.project;
  }

  /** The project as its sandboxes have it. This waits for toolchains that must be installed. */
  async provided(): Promise<{ project: Project; provision: Provision }> {
    const provision = await unlessAborted(this.provision(), this.attempt.teardown);
    return { project: this.show(asProvided(await this.project(), provision)), provision };
  }

  private provision(): Promise<Provision> {
    const { services, progress } = this.attempt;
    this.opened.provision ??= this.project().then((project) =>
      services.workspaces.provide(project, (text) => progress.activity(text)),
    );
    return this.opened.provision;
  }

  private show(project: Project): Project {
    const rows = describeEnvironment(project).slice(0, MAX_ROWS_SHOWN);
    this.attempt.progress.current.environment = rows.map((row) => ({ ...row, value: row.value.slice(0, 500) }));
    return project;
  }

  clones(): Promise<Clones> {
    this.opened.clones ??= Promise.all([this.store(), this.project()]).then(([store, project]) =>
      this.attempt.services.workspaces.open(this.cloneOptions(store, project), this.provision()),
    );
    return this.opened.clones;
  }

  /** For a step that is about to check out an outsider's code. */
  distrust(): void {
    this.isDistrusted = true;
  }

  /** Whether an outsider wrote the code, or text that the agent was shown. */
  private isOutsiders(): boolean {
    const gave = this.attempt.journal.all("step").map((step) => step.gave);
    return this.isDistrusted || gave.some((facts) => outsidersSchema.safeParse(facts).success);
  }

  /** Clones in another environment than the run's own, with no secrets. The caller closes them. */
  async openApart(project: Project): Promise<Clones> {
    return this.attempt.services.workspaces.open({ ...this.cloneOptions(await this.store(), project), secrets: {} });
  }

  private cloneOptions(store: RunStore, project: Project): RunOptions {
    const { id, request, services, catalog, progress, teardown } = this.attempt;
    const { hosts, mounts, secrets, registries, githubToken } = this.grants;
    return {
      runId: id,
      repoId: request.repo.id,
      mirror: this.mirror,
      store,
      defaultBranch: request.repo.defaultBranch,
      trustedCommit: catalog.commit,
      branches: () => this.checkout.remoteBranches(),
      project,
      config: catalog.config,
      hosts,
      trustedHosts: githubToken ? [new URL(services.settings.apiUrl).host] : [],
      mounts,
      secrets,
      registries,
      mayLogIn: () => !this.isOutsiders(),
      onRefusedWrite: (registry) => progress.notice(deliveryWords.refusedWrite(registry)),
      signal: teardown,
      onRefusedHost: (host) => progress.refusedHost(host),
      onActivity: (text) => progress.activity(text),
      watch: (kind, text) => progress.watch(kind, text),
      onEmptySubmodules: (paths) => progress.notice(deliveryWords.emptySubmodules(paths)),
    };
  }

  /** Stores the run's changes where any process can serve them. What a read-only run scribbles is not work. */
  async keepPatch(): Promise<string> {
    const { checkout, attempt } = this;
    if (!checkout.isWritable || !checkout.state?.tree) return "";
    const patch = await checkout.patch(this.firstStartOn(checkout.state.branch));
    await attempt.savePatch(attempt.services.redact(patch, { knownOnly: true }));
    attempt.progress.current.hasPatch = patch !== "";
    return attempt.services.redact(patch);
  }

  /** Each child of a flow checks the branch out anew. The run's change begins with the first that pushed to it. */
  private firstStartOn(branch: string): string | undefined {
    let start: string | undefined;
    for (const entry of this.attempt.journal.all("checkout", "pushed")) {
      if (entry.type === "checkout") start = entry.branch === branch ? entry.commit : undefined;
      else if (start) return start;
    }
    return undefined;
  }

  /** If this fails, the checkpoints stay as they are. */
  async compact(when: "working" | "stopped"): Promise<void> {
    await this.compactor
      .compact(when)
      .catch((err) => this.attempt.services.log.warn({ err }, "could not compact a run's checkpoints"));
  }

  /** Ends the run's processes, then removes its objects. */
  async close(): Promise<void> {
    this.closed = true;
    this.checkout.checkpoints.dropPending();
    for (const opened of [this.opened.clones, this.opened.store]) await (await opened?.catch(() => {}))?.close();
  }

  /** A pack builds on the remote's commits and on the packs before it, so they come back in the journal's order. */
  private async restoreObjects(): Promise<RunStore> {
    const { id, catalog, services } = this.attempt;
    if (this.closed) throw new KodyError("internal", "The run's files are closed.");
    await this.mirror.ensure(catalog.commit);
    const store = await this.mirror.openStore(id);
    try {
      const packs = this.earlier.length > 0 ? await services.store.runs.packs(id) : [];
      for (const entry of this.earlier) {
        if ("commit" in entry) await this.mirror.ensure(entry.commit);
        if (entry.type === "checkout" && entry.base) await this.mirror.ensure(entry.base.tip);
        const pack = "checkpoint" in entry && entry.checkpoint?.packBytes && packs.shift();
        if (pack) await store.importPack(pack);
      }
      return store;
    } catch (error) {
      await store.close();
      throw error;
    }
  }
}
