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
import { type JournalEntry, REVIEW_TRACK } from "../runner/entries.ts";
import type { Compared } from "../thread/wording/attempts.ts";
import { deliveryWords } from "../thread/wording/delivery.ts";
import type { Clones } from "../workspace/index.ts";
import type { Project, RunOptions } from "../workspace/types.ts";
import { Listings } from "./baseline/listings.ts";
import { Checkout } from "./checkout.ts";
import { Compactor, checkpointOf } from "./compact.ts";
import { GateRuns } from "./gate-runs.ts";
import { RunImages } from "./images/index.ts";
import { keepOutline } from "./outline.ts";
import { grantedSubmodules } from "./submodules.ts";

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
  /** Absent unless the operator grants any. */
  readonly submodules: RunOptions["submodules"];
  readonly gates = new GateRuns(this);
  readonly listings = new Listings(this);
  readonly images: RunImages;
  /** What the journal held when this attempt began. */
  private readonly earlier: JournalEntry[];
  private readonly opened: {
    store?: Promise<RunStore>;
    project?: Promise<Project>;
    provision?: Promise<Provision>;
    clones?: Promise<Clones>;
  };
  private readonly tracks = new Map<number, Work>();
  private readonly compactor: Compactor;
  private isDistrusted = false;
  private closed = false;

  /** The work of a track has a checkout of its own, and shares the objects and the clones of the `whole` run's. */
  constructor(
    readonly attempt: Attempt,
    private readonly whole?: Work,
  ) {
    const { services, request, journal, progress } = attempt;
    this.mirror = attempt.mirror;
    this.grants = grantsFor(services.settings.serverConfig, fullName(request.repo));
    this.submodules = grantedSubmodules(services, request.repo, {
      mirror: this.mirror,
      trustedCommit: attempt.catalog.commit,
    });
    this.earlier = [...journal.stored];
    this.opened = whole?.opened ?? {};
    this.images = whole?.images ?? new RunImages(attempt);
    this.compactor = new Compactor(attempt, () => this.store());
    this.checkout = new Checkout(this, () =>
      progress.later("patch", SAVE_PATCH_EVERY_MS, async () => {
        await (whole ?? this).keepPatch();
        await (whole ?? this).compact("working");
      }),
    );
  }

  onTrack(track: number): Work {
    const { attempt, tracks } = this;
    const work = tracks.get(track) ?? new Work({ ...attempt, journal: attempt.journal.onTrack(track) }, this);
    tracks.set(track, work);
    return work;
  }

  /** While no attempt is chosen, the first that has changed a file stands for the run. */
  get leadingTrack(): number | undefined {
    const open = this.attempt.journal.standing.openTracks.filter((track) => track !== REVIEW_TRACK);
    const hasChanged = (track: number) => {
      const { tree, edits = [] } = this.onTrack(track).checkout.state ?? {};
      return tree !== this.checkout.state?.tree || edits.length > 0;
    };
    return open.find(hasChanged) ?? open[0];
  }

  /** Goes on with the conversation and the files of one track. */
  async adopt(chosen: number, compared?: Compared): Promise<void> {
    const { journal, progress } = this.attempt;
    await Promise.all([...this.tracks.values()].map(({ checkout }) => checkout.rest()));
    journal.append({ type: "adopted", chosen, compared });
    this.checkout.reload();
    progress.current.gates = undefined;
    await this.keepPatch();
  }

  /** Journals the files that no checkpoint holds yet. */
  async save(): Promise<void> {
    await Promise.all([this, ...this.tracks.values()].map(({ checkout }) => checkout.checkpoints.settle()));
  }

  store(): Promise<RunStore> {
    this.opened.store ??= this.restoreObjects();
    return this.opened.store;
  }

  project(): Promise<Project> {
    const { commit, config } = this.attempt.catalog;
    this.opened.project ??= this.mirror.ensure(commit).then(async () => {
      const project = await detectProject(this.mirror, { trustedCommit: commit, config, secrets: this.grants.secrets });
      keepOutline(this.attempt.services, this.attempt.request.repo.id, this.attempt.catalog, project);
      const nothing = { install: [], warmUp: [], setup: undefined, build: undefined, gates: [] };
      return this.show(this.isBare ? { ...project, ...nothing } : project);
    });
    return this.opened.project;
  }

  /** Whether the run does without the project's install and gates, as one must that is to work them out. */
  get isBare(): boolean {
    const profile = this.attempt.catalog.profiles.get(this.attempt.request.command);
    return profile !== undefined && hasTrait(profile, "installsNothing");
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
    if (this.whole) return this.whole.clones();
    this.opened.clones ??= Promise.all([this.store(), this.project()]).then(([store, project]) =>
      this.attempt.services.workspaces.open(this.cloneOptions(store, project), this.provision()),
    );
    return this.opened.clones;
  }

  /** For a step that is about to check out an outsider's code, or to show their text. */
  distrust(): void {
    this.isDistrusted = true;
    this.whole?.distrust();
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
      submodules: this.submodules,
      onMissingInLfs: (missing) => progress.notice(deliveryWords.missingInLfs(missing)),
      onEmptySubmodules: (paths) => progress.notice(deliveryWords.emptySubmodules(paths)),
    };
  }

  /** Stores the run's changes where any process can serve them. What a read-only run scribbles is not work. */
  async keepPatch(): Promise<string> {
    const { attempt, leadingTrack } = this;
    const { checkout } = leadingTrack === undefined ? this : this.onTrack(leadingTrack);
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
    for (const { checkout } of [this, ...this.tracks.values()]) checkout.checkpoints.dropPending();
    for (const opened of [this.opened.clones, this.opened.store]) await (await opened?.catch(() => {}))?.close();
  }

  /** A pack builds on the remote's commits and on the packs before it, so they come back in the journal's order. */
  private async restoreObjects(): Promise<RunStore> {
    const { id, catalog, services } = this.attempt;
    if (this.closed) throw new KodyError("internal", "The run's files are closed.");
    await this.mirror.ensure(catalog.commit);
    const store = await this.mirror.openStore(id);
    try {
      const packs = this.earlier.some(checkpointOf) ? await services.store.runs.packs(id) : [];
      for (const entry of this.earlier) {
        if ("commit" in entry && entry.type !== "pinned") await this.mirror.ensure(entry.commit);
        if (entry.type === "checkout" && entry.base) await this.mirror.ensure(entry.base.tip);
        const pack = checkpointOf(entry) && packs.shift();
        if (pack) await store.importPack(pack);
      }
      return store;
    } catch (error) {
      await store.close();
      throw error;
    }
  }
}
