import { mkdir, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { unlessAborted } from "../deadline.ts";
import { detectProject } from "../environment/detect.ts";
import { KodyError } from "../errors.ts";
import { uniqueName } from "../git/folders.ts";
import type { NetworkOptions, SandboxHost } from "../sandbox/types.ts";
import { runCommand } from "./commands.ts";
import { type Housekeeping, USES_SNAPSHOT } from "./housekeeping.ts";
import { setupKey } from "./setup-key.ts";
import { quote } from "./shell.ts";
import { layerPath } from "./snapshot-build.ts";
import type { Snapshot, Snapshots } from "./snapshots.ts";
import type { GateResult, WorkspaceOptions } from "./types.ts";
import { type Access, View } from "./view.ts";
import type { Position } from "./view-git.ts";

const COPIED_LAYERS = "/kody/layers";

export interface Services {
  host: SandboxHost;
  snapshots: Snapshots;
  housekeeping: Housekeeping;
}

/** How a tree gets its dependencies. */
interface Plan {
  snapshot: Snapshot | undefined;
  /** Whether the tree has the snapshot's key. If not, it takes only the caches, and installs for itself. */
  isWarm: boolean;
  setup: string | undefined;
}

type Reach = "registries" | "install" | "trusted";

/** Opens, installs and removes the views of one run. */
export class Views {
  private readonly services: Services;
  private readonly options: WorkspaceOptions;
  private readonly folder: string;
  private readonly open = new Set<View>();
  private readonly accesses = new Map<Reach, Promise<Access>>();
  private readonly closing = new AbortController();
  private loading: Promise<Snapshot | undefined> | undefined;
  /** Aborts when the run does, or when its views are closed. */
  readonly signal: AbortSignal;

  constructor(services: Services, options: WorkspaceOptions, folder: string) {
    this.services = services;
    this.options = options;
    this.folder = folder;
    this.signal = AbortSignal.any([options.signal, this.closing.signal]);
  }

  async plan(tree: string): Promise<Plan> {
    const { mirror, store, trustedCommit, project, config } = this.options;
    const [snapshot, trusted, entries] = await Promise.all([
      this.snapshot(),
      mirror.entries(trustedCommit),
      store.entries(tree),
    ]);
    const isWarm = entries === trusted || setupKey(entries, project.setup) === setupKey(trusted, project.setup);
    return { snapshot, isWarm, setup: isWarm ? project.setup : (await detectProject(store, tree, config)).setup };
  }

  /** A new view, which holds the plan's dependencies and no checkout yet. */
  create({ snapshot, isWarm }: Plan): View {
    this.signal.throwIfAborted();
    const { mirror, store, mounts } = this.options;
    const hasCopies = snapshot && isWarm && (snapshot.hasNested || snapshot.built.length > 0);
    const layers = snapshot && {
      files: isWarm ? layerPath(snapshot.folder, "files") : undefined,
      home: layerPath(snapshot.folder, "caches"),
      extra: hasCopies
        ? [{ mode: "read" as const, source: layerPath(snapshot.folder, ""), target: COPIED_LAYERS }]
        : [],
    };
    const folder = join(this.folder, uniqueName());
    const view = new View({ host: this.services.host, folder, mirror, store, mounts, ...(layers && { layers }) });
    if (snapshot && isWarm) view.outputs = snapshot.outputs;
    this.open.add(view);
    return view;
  }

  /** Shell that brings in the snapshot's layers that are copied. It goes before a checkout, so tracked files win. */
  copyLayers({ snapshot, isWarm }: Plan, { built }: { built: boolean }): string[] {
    if (!snapshot || !isWarm) return [];
    const layers = [
      ...(snapshot.hasNested ? ["nested"] : []),
      ...(built && snapshot.built.length > 0 ? ["built"] : []),
    ];
    return layers.map((layer) => `cp -a --reflink=auto --no-preserve=ownership ${COPIED_LAYERS}/${layer}/. .`);
  }

  /**
   * Checks a tree out in a view in which nothing has run yet, then installs and builds as far as is needed for
   * nothing in it to come from other sources. Gives what it ran; only the last can have failed.
   */
  async prepareFresh(view: View, plan: Plan, position: Position, reach: Reach = "registries"): Promise<GateResult[]> {
    const { build, setupIsConfigured } = this.options.project;
    const { snapshot, isWarm, setup } = plan;
    const isCurrent = position.tree === snapshot?.tree;
    await view.enter(await this.access(reach));
    await view.checkOut(position, { before: this.copyLayers(plan, { built: isCurrent }) });

    const runBuild = async () =>
      build ? [{ ...(await this.run(view, reach, "build", build)), rewrote: await view.modifiedPaths() }] : [];
    const stale = snapshot && isWarm && !isCurrent && snapshot.readSources ? snapshot.built : undefined;
    // The config's own set-up may have copied sources to where dependencies lie, as `pip install .` does.
    let needsInstall = !isWarm || (stale !== undefined && (setupIsConfigured || (!build && stale.length > 0)));
    if (!needsInstall) {
      const results = await runBuild();
      // The build stands in for set-up, unless set-up made something that it does not.
      needsInstall = !!stale?.length && !(results.every(({ passed }) => passed) && (await holdsAll(view, stale)));
      if (!needsInstall) return results;
    }
    if (setup === undefined) return runBuild();
    const installed = await this.run(view, reach === "trusted" ? reach : "install", "setup", setup);
    return installed.passed ? [installed, ...(await runBuild())] : [installed];
  }

  async run(view: View, reach: Reach, name: "setup" | "build", command: string): Promise<GateResult> {
    this.options.onActivity(name === "setup" ? "Installing dependencies" : "Building");
    return runCommand(await view.enter(await this.access(reach)), { name, command }, this.signal);
  }

  access(reach: Reach): Promise<Access> {
    const access = this.accesses.get(reach) ?? this.openAccess(reach);
    this.accesses.set(reach, access);
    return access;
  }

  /** Ends the view's processes. Its files go in the background. */
  async discard(view: View): Promise<void> {
    await view.close();
    if (this.open.delete(view)) await this.services.housekeeping.discard(view.folder);
  }

  async close(): Promise<void> {
    this.closing.abort(new KodyError("sandbox", "The workspace is closed."));
    await Promise.all([...this.open].map((view) => view.close()));
    this.open.clear();
    await Promise.allSettled([
      this.loading,
      ...[...this.accesses.values()].map(async (access) => (await access).network.close()),
    ]);
    await this.services.housekeeping.discard(this.folder);
  }

  private async openAccess(reach: Reach): Promise<Access> {
    const { hosts, trustedHosts = [], config, secrets, onRefusedHost } = this.options;
    const reached = reach === "install" ? ((await this.snapshot())?.hosts ?? []) : [];
    const options: NetworkOptions = {
      hosts: reach === "trusted" ? [...hosts, ...trustedHosts] : hosts,
      publicHosts: [...config.network.hosts, ...reached],
      allowPublic: reach === "trusted",
      onRefused: onRefusedHost,
    };
    this.signal.throwIfAborted();
    return { network: await this.services.host.openNetwork(options), ...(reach === "trusted" && { secrets }) };
  }

  private snapshot(): Promise<Snapshot | undefined> {
    this.loading ??= (async () => {
      const pending = this.services.snapshots.get(this.options, () =>
        this.options.onActivity("Installing dependencies"),
      );
      const snapshot = await unlessAborted(pending, this.signal);
      if (!snapshot) return undefined;
      await mkdir(this.folder, { recursive: true });
      await writeFile(join(this.folder, USES_SNAPSHOT), basename(snapshot.folder));
      return snapshot;
    })();
    return this.loading;
  }
}

async function holdsAll(view: View, paths: string[]): Promise<boolean> {
  const { stdout } = await view.script([`for path in ${paths.map(quote).join(" ")}; do [ -e "$path" ] || echo; done`]);
  return stdout.length === 0;
}
