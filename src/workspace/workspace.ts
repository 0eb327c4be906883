import { hasCode, KodyError } from "../errors.ts";
import { checkId, checkRef } from "../git/names.ts";
import type { Sandbox } from "../sandbox/types.ts";
import { captureTree, unmergedPaths } from "./capture.ts";
import { filesWithMarkers, undoneChanges } from "./conflicts.ts";
import { applyPathPolicy } from "./policy.ts";
import { quote } from "./shell.ts";
import { Touches } from "./touches.ts";
import type { Candidate, Checkpoint, RunSandboxes, Workspace, WorkspaceOptions } from "./types.ts";
import type { View } from "./view.ts";
import { initCheckoutGit, OWN_GIT, type Position, SEEN_INDEX, stageEverything, withCheckoutIndex } from "./view-git.ts";
import type { Views } from "./views.ts";

type Start = Parameters<RunSandboxes["openWorkspace"]>[0];

/** The agent's checkout. Its parents are kept here on the host, and only its files are read from the sandbox. */
export class AgentWorkspace implements Workspace {
  private readonly views: Views;
  private readonly options: WorkspaceOptions;
  private readonly ready: Promise<{ view: View; sandbox: Sandbox }>;
  private view: View | undefined;
  private closed = false;
  private queue: Promise<unknown> = Promise.resolve();

  /** Where the workspace was when it was last read. Its tree is in the store. */
  private position: Position;
  private unsettled: string[];
  private unreadable: string[] = [];
  /** The last checkpoint, or the start. */
  private saved: Omit<Checkpoint, "pack">;
  /** The pack that leads from `saved` to `position`, if one capture did. */
  private step: Buffer | undefined;
  private readonly touches = new Touches();

  constructor(views: Views, options: WorkspaceOptions, { branch, parents, tree, unsettled = [] }: Start) {
    this.views = views;
    this.options = options;
    this.position = { branch, parents, tree: tree ?? parents[0] ?? "" };
    this.unsettled = parents.length > 1 ? unsettled : [];
    this.saved = { parents, tree: this.position.tree, unsettled: this.unsettled };
    this.ready = this.open(tree !== undefined);
    // Whoever uses the workspace next is told.
    this.ready.catch(() => {});
  }

  async sandbox(): Promise<Sandbox> {
    return (await this.ready).sandbox;
  }

  async checkpoint(onRead?: () => void): Promise<Checkpoint | undefined> {
    // A workspace that never opened holds no work.
    if (!(await this.ready.catch(() => undefined))) return undefined;
    return this.inTurn(async (view) => {
      // With open conflicts, the checkout's index is still to be read after the files.
      await this.capture(view, this.unsettled.length === 0 ? onRead : undefined);
      const now = { parents: this.position.parents, tree: this.position.tree, unsettled: this.unsettled };
      if (JSON.stringify(now) === JSON.stringify(this.saved)) return undefined;
      const pack = this.step ?? (await this.exportUnsaved());
      this.saved = now;
      this.step = undefined;
      return { ...now, pack };
    });
  }

  candidate(): Promise<Candidate> {
    return this.inTurn(async (view) => {
      const { store, config } = this.options;
      const decide = async ({ parents, tree }: Position) =>
        applyPathPolicy(store, { parents, tree, outputs: view.outputs, allowPaths: config.allowPaths });
      // The files have seldom changed since the last checkpoint, so its tree is judged while they are read again.
      const before = this.position;
      const early = decide(before);
      early.catch(() => {});
      await this.capture(view);
      const kept = await (this.position === before ? early : decide(this.position));
      const unreadable = this.unreadable.map((path) => ({ path, reason: "git could not read it" }));
      return { ...kept, heldBack: [...kept.heldBack, ...unreadable], conflicted: await this.conflicted(kept.tree) };
    });
  }

  moveTo(commit: string): Promise<void> {
    return this.inTurn(async (view) => {
      const position = { ...this.position, parents: [commit], tree: await this.options.store.treeOf(commit) };
      // New files are staged first, so that the checkout removes them.
      await this.mending(view, () => view.checkOut(position, { before: [stageEverything] }));
      this.position = position;
      this.unsettled = [];
      this.step = undefined;
    });
  }

  merge(commit: string, prefer?: "ours" | "theirs"): Promise<{ conflicted: string[] }> {
    return this.inTurn(async (view) => {
      const { store } = this.options;
      const [head = "", merging] = this.position.parents;
      if (merging !== undefined && merging !== commit)
        throw new KodyError("git", "Another merge is still in progress.");
      if (merging === undefined && (await store.isAncestor(commit, head))) return { conflicted: [] };
      await this.capture(view);
      if (merging === undefined) await this.startMerge(view, commit, prefer);
      return { conflicted: await this.conflicted(this.position.tree) };
    });
  }

  async close(): Promise<void> {
    this.closed = true;
    if (this.view) await this.views.discard(this.view);
  }

  private async open(isRestored: boolean): Promise<{ view: View; sandbox: Sandbox }> {
    const { views, options } = this;
    const start = this.position;
    checkRef(`refs/heads/${start.branch}`);
    for (const id of [...start.parents, start.tree]) checkId(id);
    const [plan, access, tree] = await Promise.all([
      views.plan(start.tree),
      views.access("registries"),
      options.store.treeOf(start.tree),
    ]);
    if (this.closed) throw new KodyError("sandbox", "The workspace is closed.");
    const view = views.create(plan);
    this.view = view;
    this.position = { ...start, tree };
    this.saved = { ...this.saved, tree };

    const install = plan.isWarm ? undefined : plan.setup;
    const hasStaleBuild = plan.isWarm && !!plan.snapshot?.built.length && plan.snapshot.tree !== tree;
    const build = hasStaleBuild ? options.project.build : undefined;
    await view.enter(install ? await views.access("install") : access);
    await view.checkOut(start, {
      before: views.copyLayers(plan, { built: true }),
      after: [...(isRestored ? await this.restoreIndex() : []), `: >${SEEN_INDEX}`],
    });
    // Either may fail on a branch that the agent is here to repair. The gates run them again and report it.
    if (install) await views.run(view, "install", "setup", install);
    if (build) await views.run(view, "registries", "build", build);
    if (install || build) {
      await view.findOutputs(start);
      // What they did to tracked files, such as rewriting a lockfile, is not the agent's work.
      await view.script([`git read-tree -u --reset ${tree}`, await view.ignoreOutputs(start)]);
    }
    return { view, sandbox: this.touches.watch(await view.enter(access)) };
  }

  /** Shell that shows restored work as the agent left it: not staged, or in a merge with its open conflicts. */
  private async restoreIndex(): Promise<string[]> {
    const { parents, tree } = this.position;
    if (parents.length === 1) return [`${withCheckoutIndex} read-tree --reset ${parents[0]}`];
    const [own, ...sides] = await Promise.all([tree, ...parents].map(this.options.store.entries));
    const rows = this.unsettled.flatMap((path) => [
      `0 ${"0".repeat(40)} 0\t${path}`,
      ...[sides[0]?.get(path) ?? own?.get(path), sides[1]?.get(path)].flatMap((entry, side) =>
        entry ? [`${entry.mode} ${entry.id} ${side + 2}\t${path}`] : [],
      ),
    ]);
    if (rows.length === 0) return [];
    return [`printf '%s\\0' ${rows.map(quote).join(" ")} | ${withCheckoutIndex} update-index -z --index-info`];
  }

  private inTurn<T>(work: (view: View) => Promise<T>): Promise<T> {
    const result = this.queue.then(async () => work((await this.ready).view));
    this.queue = result.catch(() => {});
    return result;
  }

  /** Brings `position` up to date with the files, and their objects into the store. */
  private async capture(view: View, onRead?: () => void): Promise<void> {
    const written = this.touches.take();
    if (!written) return;
    const { store } = this.options;
    const before = this.position;
    try {
      const { tree, pack, unreadable, isBusy } = await this.mending(view, () =>
        captureTree(view, before, { written, onRead }),
      );
      this.unreadable = unreadable;
      if (isBusy) this.touches.mark();
      if (tree !== before.tree) {
        await store.importPack(pack);
        const isOneStep = before.tree === this.saved.tree && before.parents === this.saved.parents;
        this.step = isOneStep ? pack : undefined;
        this.position = { ...before, tree };
      }
    } catch (error) {
      this.touches.mark();
      // Kody's index may hold what was refused, and the agent may yet ignore or remove it.
      if (hasCode(error, "limit")) await view.script([`git read-tree --reset ${before.tree}`]);
      throw error;
    }
    if (this.unsettled.length === 0) return;
    // Changing a file settles its conflict, and so does staging it.
    const [unmerged, old, now] = await Promise.all([
      unmergedPaths(view),
      store.entries(before.tree),
      store.entries(this.position.tree),
    ]);
    this.unsettled = this.unsettled.filter(
      (path) => old.get(path)?.id === now.get(path)?.id && (unmerged?.has(path) ?? true),
    );
  }

  /** Kody's git folder lies within the agent's reach. If work on it fails, it is made anew for a second try. */
  private async mending<T>(view: View, work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      if (!hasCode(error, "sandbox")) throw error;
      await view.script([
        `chmod -R u+rwX ${OWN_GIT} || true; find ${OWN_GIT} -mindepth 1 -delete`,
        view.initOwnGit(),
        `git read-tree ${this.position.tree}`,
        `{ ${await view.ignoreOutputs(this.position)}; } || true`,
      ]);
      return work();
    }
  }

  private async startMerge(view: View, commit: string, prefer: "ours" | "theirs" | undefined): Promise<void> {
    const { store } = this.options;
    const { parents, tree } = this.position;
    const position = { ...this.position, parents: [...parents, commit] };
    if ((await store.mergeBase(parents[0] ?? "", commit)) === undefined) {
      throw new KodyError("git", `${commit.slice(0, 7)} shares no history with this branch, so it cannot be merged.`);
    }
    await view.script([
      // Uncommitted work takes part in the merge through a commit that goes no further.
      `ours=$(git commit-tree ${tree} -p ${parents[0]} -m ours); echo $ours >${OWN_GIT}/HEAD`,
      `git merge -q --no-commit --no-ff ${prefer ? `-X ${prefer}` : ""} ${commit} >&2 || [ -f ${OWN_GIT}/MERGE_HEAD ]`,
      `rm -f ${OWN_GIT}/MERGE_* ${OWN_GIT}/AUTO_MERGE`,
      initCheckoutGit(position),
      await view.ignoreOutputs(position),
    ]);
    this.position = position;
    this.step = undefined;
    this.touches.mark();
    await this.capture(view);
    const marked = new Set(await filesWithMarkers(store, this.position.tree, position.parents));
    this.unsettled = [...((await unmergedPaths(view)) ?? [])].filter((path) => !marked.has(path));
  }

  private async conflicted(tree: string): Promise<string[]> {
    const { parents } = this.position;
    if (parents.length < 2) return [];
    const { store } = this.options;
    const found = await Promise.all([filesWithMarkers(store, tree, parents), undoneChanges(store, tree, parents)]);
    return [...new Set([...found.flat(), ...this.unsettled])].sort();
  }

  /** All that a worker with the earlier checkpoints lacks, with any commits that the host made and has not pushed. */
  private async exportUnsaved(): Promise<Buffer> {
    const { store, mirror } = this.options;
    const { parents, tree } = this.position;
    const known = [...this.saved.parents];
    const ancestry = new Set(parents);
    for (const commit of ancestry) {
      if (known.includes(commit)) continue;
      if (await mirror.has(commit)) known.push(commit);
      else
        for (const parent of (await store.run(["rev-parse", `${commit}^@`])).match(/\w+/g) ?? []) ancestry.add(parent);
    }
    const knownTrees = await Promise.all(known.map(store.treeOf));
    return store.exportPack([...parents, tree], [...known, ...knownTrees, this.saved.tree]);
  }
}
