import { mkdir, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { unlessAborted } from "../deadline.ts";
import { prepares } from "../environment/affected.ts";
import type { Provision } from "../environment/provision/types.ts";
import { KodyError } from "../errors.ts";
import { uniqueName } from "../git/folders.ts";
import type { NetworkOptions, Sandbox, SandboxHost } from "../sandbox/types.ts";
import { type Access, Clone } from "./clone.ts";
import { type Position, TRUST_INDEX } from "./clone-git.ts";
import { preparationFailure, runCommand } from "./commands.ts";
import { byJob, commitToCheck, quickestFirst } from "./gates.ts";
import { type Housekeeping, USES_INSTALL_CACHE } from "./housekeeping.ts";
import { copyFromCache, type InstallPlan, installAndBuild, layersFor, planInstall } from "./install.ts";
import type { InstallCache, InstallCaches } from "./install-cache/index.ts";
import type { Lanes } from "./lanes.ts";
import type { Gate, GateOptions, GateResult, Revision, RunOptions, Watcher } from "./types.ts";
import { type Start, Workspace } from "./workspace.ts";

/** A sandbox takes memory, so the one that was started ahead for the gates ends if they are not asked for soon. */
const SPARE_IDLE_MS = 1000;
/** Results that are this near are worth the wait, as the agent would spend a turn to get them. */
const GRACE_MS = 3000;
const ENOUGH = new Error("The other jobs' results are not needed.");
const UNWATCHED: Watcher = { print() {}, end() {} };

interface Services {
  host: SandboxHost;
  provision: Promise<Provision>;
  installCaches: InstallCaches;
  housekeeping: Housekeeping;
  lanes: Lanes;
}

type Plan = InstallPlan & { provision: Provision };
type Reach = "registries" | "install" | "trusted";

/** The clones in which one run executes a repository's code: the agent's workspace, and fresh ones for all else. */
export class Clones {
  private readonly services: Services;
  private readonly options: RunOptions;
  private readonly folder: string;
  private readonly open = new Set<Clone>();
  private readonly accesses = new Map<Reach, Promise<Access>>();
  private readonly closing = new AbortController();
  /** Aborts when the run does, or when its clones are closed. */
  private readonly signal: AbortSignal;
  private loading: Promise<InstallCache | undefined> | undefined;
  /** The workspace's branch, which the gates are on too. */
  private branch: string;
  /** A clone of the default branch in which none of the repository's code has run. */
  private spare: Promise<Clone | undefined> | undefined;
  private spareTimer: NodeJS.Timeout | undefined;

  constructor(services: Services, options: RunOptions, folder: string) {
    this.services = services;
    this.options = options;
    this.folder = folder;
    this.branch = options.defaultBranch;
    this.signal = AbortSignal.any([options.signal, this.closing.signal]);
  }

  /** Opens the agent's workspace at a commit, or at a checkpoint whose objects are in the run's store. */
  openWorkspace(start: Start): Workspace {
    this.branch = start.branch;
    return new Workspace(this.options, start, async (position, onCreated) => {
      const [plan, access] = await Promise.all([this.plan(position.tree), this.access("registries")]);
      const clone = this.create(plan);
      onCreated(clone);
      const install = plan.usesCache ? undefined : plan.setup;
      const hasStaleBuild = plan.usesCache && !!plan.cache?.built.length && plan.cache.tree !== position.tree;
      const build = hasStaleBuild ? this.options.project.build : undefined;
      await clone.enter(install ? await this.access("install") : access);
      await clone.checkOut(position, { before: copyFromCache(plan, { built: true }) });
      // Either may fail on a branch that the agent is here to repair. The gates run them again and report it.
      if (install) await this.run(clone, "install", { name: "setup", command: install });
      if (build) await this.run(clone, "registries", { name: "build", command: build });
      if (install || build) await clone.ignoreNewFiles();
      return clone.enter(access);
    });
  }

  /** Those of the worker's cores that no run's gates are using. */
  get freeCores(): number {
    return this.services.lanes.free;
  }

  /** A hint that a clone will be asked for: the install is found, or made, in the background. */
  prepareInstall(): void {
    // Whoever makes the first clone is told.
    this.installCache().catch(() => {});
  }

  /** A hint that gates will be asked for: their clone is checked out in the background. */
  prepareGates(): void {
    // If this fails, the gates start a clone of their own and report why.
    if (this.options.project.gates.length > 0) this.spare ??= this.prepareSpare().catch(() => undefined);
  }

  /**
   * Runs gates (the project's, unless others are given) on a commit of `tree`, each job in a fresh clone that is
   * installed and built first. An install or build that fails is the last result, and ends the other jobs.
   */
  async runGates(
    work: Revision,
    gates = this.options.project.gates,
    { isUrgent, signal: own = this.signal, isHidden = false }: GateOptions = {},
  ): Promise<GateResult[]> {
    const { project, store } = this.options;
    if (gates.length === 0 && !project.setup && !project.build) return [];
    const [plan, commit] = await Promise.all([this.plan(work.tree), commitToCheck(store, work)]);
    const position = { branch: this.branch, parents: [commit], tree: work.tree };
    const over = new AbortController();
    const signal = AbortSignal.any([this.signal, over.signal, own]);
    const how = { signal, isHidden };
    const results = new Map<Gate, GateResult>();
    // Every job installs and builds in the same way, so that is reported once.
    let prepared: GateResult[] = [];

    const runJob = async (job: Gate[]) => {
      signal.throwIfAborted();
      const clone = (plan.isLikeDefaultBranch && !isHidden && (await this.takeSpare())) || this.create(plan);
      try {
        const steps = await this.prepare(clone, plan, position, "registries", how);
        signal.throwIfAborted();
        prepared = steps;
        if (steps.some(({ passed }) => !passed)) return over.abort(ENOUGH);
        for (const gate of job) {
          const result = await this.run(clone, "registries", gate, how);
          results.set(gate, result);
          if (isUrgent?.(result)) setTimeout(() => over.abort(ENOUGH), GRACE_MS).unref();
          if (!result.passed && prepares(gate)) return;
        }
      } finally {
        // The results need not wait for this. Closing the run's clones does, and tries again.
        clone.remove().catch(() => {});
      }
    };
    const jobs = byJob(gates);
    await this.services.lanes.runAll(quickestFirst(jobs), (job) => runJob(job).catch((error) => over.abort(error)));
    if (over.signal.aborted && over.signal.reason !== ENOUGH) throw over.signal.reason;
    const ran = jobs.flat().flatMap((gate) => results.get(gate) ?? []);
    return prepared.every(({ passed }) => passed) ? [...prepared, ...ran] : [...ran, ...prepared];
  }

  /** Lends a fresh, installed clone of a commit that no agent has touched. Only `trusted` ones get the secrets. */
  async withClone<T>(
    { commit, trusted }: { commit: string; trusted: boolean },
    use: (sandbox: Sandbox) => Promise<T>,
  ): Promise<T> {
    const reach = trusted ? "trusted" : "registries";
    const tree = await this.options.store.treeOf(commit);
    const plan = await this.plan(tree);
    const clone = this.create(plan);
    try {
      const results = await this.prepare(clone, plan, { branch: this.branch, parents: [commit], tree }, reach);
      const failed = results.find(({ passed }) => !passed);
      if (failed) throw preparationFailure(failed, commit.slice(0, 7), this.options.secrets);
      return await use(await clone.enter(await this.access(reach)));
    } finally {
      await clone.remove();
    }
  }

  /** Ends everything that it opened. */
  async close(): Promise<void> {
    clearTimeout(this.spareTimer);
    this.closing.abort(new KodyError("sandbox", "The workspace is closed."));
    await Promise.all([...this.open].map((clone) => clone.close()));
    this.open.clear();
    await Promise.allSettled([
      this.loading,
      ...[...this.accesses.values()].map(async (access) => (await access).network.close()),
    ]);
    await this.services.housekeeping.discard(this.folder);
  }

  private provision(): Promise<Provision> {
    return unlessAborted(this.services.provision, this.signal);
  }

  private async plan(tree: string): Promise<Plan> {
    return { ...(await planInstall(this.options, await this.installCache(), tree)), provision: await this.provision() };
  }

  /** A new clone, which holds the plan's dependencies and no checkout yet. */
  private create(plan: Plan): Clone {
    this.signal.throwIfAborted();
    const { host, housekeeping } = this.services;
    const folder = join(this.folder, uniqueName());
    const clone = new Clone({
      host,
      provision: plan.provision,
      folder,
      source: this.options,
      layers: layersFor(plan),
      outputs: plan.usesCache ? plan.cache?.outputs : [],
      discard: async () => {
        if (this.open.delete(clone)) await housekeeping.discard(folder);
      },
    });
    this.open.add(clone);
    return clone;
  }

  /** Checks a tree out in a clone in which nothing has run yet, and leaves it as an install and a build would. */
  private async prepare(
    clone: Clone,
    plan: InstallPlan,
    position: Position,
    reach: Reach,
    how?: GateOptions,
  ): Promise<GateResult[]> {
    await clone.enter(await this.access(reach));
    const copies = copyFromCache(plan, { built: position.tree === plan.cache?.tree });
    await clone.checkOut(position, { before: [TRUST_INDEX, ...copies] });
    return installAndBuild(clone, plan, this.options.project, (step) =>
      this.run(clone, step.name === "setup" && reach !== "trusted" ? "install" : reach, step, how),
    );
  }

  /** Runs an install, a build or a gate. Its untracked output stays, and tracked files are put back after it. */
  private async run(clone: Clone, reach: Reach, step: Gate, how: GateOptions = {}): Promise<GateResult> {
    const { signal = this.signal, isHidden } = how;
    const activities: Record<string, string> = { setup: "Installing dependencies", build: "Building" };
    const preparing = activities[step.name];
    const activity = preparing ?? `Running the ${step.name} gate`;
    const watcher = isHidden ? UNWATCHED : this.watch(preparing ? "install" : "gate", activity);
    let result: GateResult | undefined;
    try {
      result = await runCommand(await clone.enter(await this.access(reach)), step, signal, watcher.print);
    } finally {
      watcher.end(result?.passed ?? false);
    }
    const rewrote = await clone.restoreTrackedFiles();
    return rewrote.length > 0 ? { ...result, rewrote } : result;
  }

  private watch(kind: "install" | "gate", activity: string): Watcher {
    if (this.options.watch) return this.options.watch(kind, activity);
    this.options.onActivity(activity);
    return UNWATCHED;
  }

  private async prepareSpare(): Promise<Clone> {
    const { trustedCommit, mirror } = this.options;
    const tree = await mirror.treeOf(trustedCommit);
    const clone = this.create(await this.plan(tree));
    await clone.enter(await this.access("registries"));
    await clone.checkOut({ branch: this.branch, parents: [trustedCommit], tree });
    this.spareTimer = setTimeout(() => clone.stop().catch(() => {}), SPARE_IDLE_MS).unref();
    return clone;
  }

  private async takeSpare(): Promise<Clone | undefined> {
    const pending = this.spare;
    this.spare = undefined;
    const clone = await pending;
    if (clone) clearTimeout(this.spareTimer);
    return clone;
  }

  private access(reach: Reach): Promise<Access> {
    const access = this.accesses.get(reach) ?? this.openAccess(reach);
    this.accesses.set(reach, access);
    return access;
  }

  private async openAccess(reach: Reach): Promise<Access> {
    const { hosts, trustedHosts = [], config, secrets, registries, onRefusedHost } = this.options;
    const reached = reach === "install" ? ((await this.installCache())?.hosts ?? []) : [];
    const options: NetworkOptions = {
      hosts: reach === "trusted" ? [...hosts, ...trustedHosts] : hosts,
      publicHosts: config.network.hosts,
      downloadHosts: reached,
      allowPublic: reach === "trusted",
      publishes: reach === "trusted",
      registries: {
        urls: Object.keys(registries ?? {}),
        logins: () => (registries && this.options.mayLogIn?.() ? registries : {}),
        onRefusedWrite: this.options.onRefusedWrite,
      },
      onRefused: onRefusedHost,
    };
    this.signal.throwIfAborted();
    return { network: await this.services.host.openNetwork(options), ...(reach === "trusted" && { secrets }) };
  }

  private installCache(): Promise<InstallCache | undefined> {
    this.loading ??= (async () => {
      const pending = this.services.installCaches.get(this.options, await this.provision(), () =>
        this.watch("install", "Installing dependencies"),
      );
      const cache = await unlessAborted(pending, this.signal);
      if (!cache) return undefined;
      await mkdir(this.folder, { recursive: true });
      await writeFile(join(this.folder, USES_INSTALL_CACHE), basename(cache.folder));
      if (cache.emptySubmodules.length > 0) this.options.onEmptySubmodules?.(cache.emptySubmodules);
      return cache;
    })();
    return this.loading;
  }
}
