import { hasCode, KodyError } from "../errors.ts";
import { checkId, checkRef } from "../git/names.ts";
import { MAX_PACK_BYTES, workTooLarge } from "../git/store.ts";
import type { Sandbox } from "../sandbox/types.ts";
import { type Capture, captureTree, heaviestPaths, unmergedPaths } from "./capture.ts";
import type { Clone } from "./clone.ts";
import { OWN_GIT, type Position } from "./clone-git.ts";
import { filesWithMarkers, openConflicts } from "./conflicts.ts";
import { isOutput } from "./outputs.ts";
import { applyPathPolicy } from "./policy.ts";
import { packSince, restoreIndex } from "./restore.ts";
import { Touches } from "./touches.ts";
import type { Candidate, Checkpoint, Exclusion, RunOptions } from "./types.ts";

/** Git cannot tell by its time whether a file has changed in the second in which it was checked out. */
const RACY_MS = 1000;

/** A commit, or with `tree` a checkpoint. */
export type Start = { branch: string } & Pick<Checkpoint, "parents" | "unsettled" | "excluded"> & { tree?: string };

/** Makes a clone, checks the position out, installs it, and gives the agent's sandbox. */
type OpenClone = (position: Position, onCreated: (clone: Clone) => void) => Promise<Sandbox>;

/** The agent's clone. Its parents are kept here on the host, and only its files are read from the sandbox. */
export class Workspace {
  private readonly options: RunOptions;
  private readonly ready: Promise<{ clone: Clone; sandbox: Sandbox }>;
  private clone: Clone | undefined;
  private closed = false;
  private queue: Promise<unknown> = Promise.resolve();

  /** Where the workspace was when it was last read. Its tree is in the store. */
  private position: Position;
  private unsettled: string[];
  private excluded: Exclusion[];
  /** What an earlier workspace held and no checkpoint could keep. It is still to be named. */
  private lost: Exclusion[];
  private tooLarge: string[] = [];
  /** How many files had been written by name at the last capture. */
  private writtenBefore = 0;
  /** When the checkout's index was made, until it has been refreshed. */
  private indexedAt = Number.POSITIVE_INFINITY;
  private candidateTree: string | undefined;
  /** The last checkpoint, or the start. */
  private saved: Omit<Checkpoint, "pack">;
  /** The pack that leads from `saved` to `position`, if one capture did. */
  private step: Buffer | undefined;
  private readonly touches = new Touches();

  constructor(options: RunOptions, { branch, parents, tree, unsettled = [], excluded = [] }: Start, open: OpenClone) {
    this.options = options;
    this.position = { branch, parents, tree: tree ?? parents[0] ?? "" };
    this.unsettled = parents.length > 1 ? unsettled : [];
    this.excluded = excluded;
    this.lost = excluded.filter(({ cause }) => cause === "large");
    this.saved = this.state();
    this.ready = this.open(open, tree !== undefined);
    // Whoever uses the workspace next is told.
    this.ready.catch(() => {});
  }

  /** The agent's sandbox. It starts in the background as soon as the workspace is opened. */
  async sandbox(): Promise<Sandbox> {
    return (await this.ready).sandbox;
  }

  /**
   * Undefined when nothing changed since the last one. Its objects are in the run's store when it resolves.
   * It may call `onRead` before that, and from then on the files are free to change.
   */
  async checkpoint(onRead?: () => void): Promise<Checkpoint | undefined> {
    // A workspace that never opened holds no work.
    if (!(await this.ready.catch(() => undefined))) return undefined;
    return this.inTurn(async (clone) => {
      // With open conflicts, the checkout's index is still to be read after the files.
      await this.capture(clone, this.unsettled.length === 0 ? onRead : undefined);
      const now = this.state();
      if (JSON.stringify(now) === JSON.stringify(this.saved)) return undefined;
      const pack = this.step ?? (await packSince(this.options, this.saved, now));
      this.saved = now;
      this.step = undefined;
      return { ...now, pack };
    });
  }

  candidate(): Promise<Candidate> {
    return this.inTurn(async (clone) => {
      const { store, config } = this.options;
      const decide = () => applyPathPolicy(store, { ...this.state(), allowPaths: config.allowPaths });
      // The files have seldom changed since the last checkpoint, so its tree is judged while they are read again.
      const [before, early] = [JSON.stringify(this.state()), decide()];
      early.catch(() => {});
      // What was too large may have shrunk since.
      if (this.tooLarge.splice(0).length > 0) this.touches.mark();
      await this.capture(clone);
      const kept = await (JSON.stringify(this.state()) === before ? early : decide());
      this.candidateTree = kept.tree;
      return { ...kept, conflicted: await openConflicts(store, { ...this.state(), tree: kept.tree }) };
    });
  }

  /**
   * Checks out a commit from the mirror or the run's store, and drops uncommitted work. After a commit of the
   * candidate itself the files stay as they are, so that what was held back is still there to be named.
   */
  moveTo(commit: string): Promise<void> {
    return this.inTurn(async (clone) => {
      const position = { ...this.position, parents: [commit], tree: await this.options.store.treeOf(commit) };
      if (position.tree === this.candidateTree && commit !== this.position.parents[0])
        return this.moveHead(clone, commit);
      await this.mending(clone, async () => {
        // A new index has no flags and no file times, so git writes every file anew. New files go before that, for
        // their attributes, and again after it, under the commit's own ignore rules.
        const clean = "git clean -ffdq || true";
        await clone.checkOut(position, { before: [`rm -f ${OWN_GIT}/index; git read-tree ${position.tree}`, clean] });
        await clone.script([clean]);
      });
      this.position = position;
      this.unsettled = [];
      this.excluded = this.lost = this.excluded.filter(({ cause }) => cause === "large");
      this.indexedAt = Date.now();
      this.step = undefined;
    });
  }

  /** Starts a merge and leaves it uncommitted. `prefer` settles conflicting hunks only. */
  merge(commit: string, prefer?: "ours" | "theirs"): Promise<{ conflicted: string[] }> {
    return this.inTurn(async (clone) => {
      const { store } = this.options;
      const [head = "", merging] = this.position.parents;
      if (merging !== undefined && merging !== commit)
        throw new KodyError("git", "Another merge is still in progress.");
      if (merging === undefined && (await store.isAncestor(commit, head))) return { conflicted: [] };
      await this.capture(clone);
      if (merging === undefined) await this.startMerge(clone, commit, prefer);
      return { conflicted: await openConflicts(store, this.state()) };
    });
  }

  /** Ends its processes and removes its files. */
  async close(): Promise<void> {
    this.closed = true;
    await this.clone?.remove();
  }

  private state(): Omit<Checkpoint, "pack"> {
    const { position, unsettled, excluded } = this;
    return { parents: position.parents, tree: position.tree, unsettled, ...(excluded.length > 0 && { excluded }) };
  }

  private async open(openClone: OpenClone, isRestored: boolean): Promise<{ clone: Clone; sandbox: Sandbox }> {
    const { store } = this.options;
    const start = this.position;
    checkRef(`refs/heads/${start.branch}`);
    for (const id of [...start.parents, start.tree]) checkId(id);
    this.position = { ...start, tree: await store.treeOf(start.tree) };
    this.saved = this.state();
    const sandbox = await openClone(this.position, (clone) => {
      this.clone = clone;
      if (this.closed) clone.remove().catch(() => {});
    });
    const { clone } = this;
    if (!clone || this.closed) throw new KodyError("sandbox", "The workspace is closed.");
    if (isRestored) {
      await clone.script(await restoreIndex(store, this.state()));
      // An older checkpoint does not say what git's rules exclude.
      this.touches.mark();
    }
    this.indexedAt = Date.now();
    return { clone, sandbox: this.touches.watch(sandbox) };
  }

  private inTurn<T>(work: (clone: Clone) => Promise<T>): Promise<T> {
    const result = this.queue.then(async () => work((await this.ready).clone));
    this.queue = result.catch(() => {});
    return result;
  }

  /** Brings `position` up to date with the files, and their objects into the store. */
  private async capture(clone: Clone, onRead?: () => void): Promise<void> {
    if (!this.touches.take()) return;
    const { store } = this.options;
    const before = this.position;
    try {
      const { tree, pack, excluded, isBusy } = await this.readWithinLimit(clone, onRead);
      if (isBusy) this.touches.mark();
      if (tree !== before.tree) {
        await store.importPack(pack);
        const isOneStep = before.tree === this.saved.tree && before.parents === this.saved.parents;
        this.step = isOneStep ? pack : undefined;
        this.position = { ...before, tree };
      }
      if (this.lost.length > 0) {
        const [old, now] = await Promise.all([store.entries(before.tree), store.entries(tree)]);
        const isBack = (path: string) =>
          old.get(path)?.id !== now.get(path)?.id || excluded.some((other) => other.path === path);
        this.lost = this.lost.filter(({ path }) => !isBack(path));
      }
      this.excluded = [
        ...excluded.map(({ path, cause }): Exclusion => {
          return { path, cause: cause === "ignored" && isOutput(path, clone.outputs) ? "output" : cause };
        }),
        ...this.lost,
      ];
    } catch (error) {
      this.touches.mark();
      throw error;
    }
    if (this.unsettled.length === 0) return;
    // Changing a file settles its conflict, and so does staging it.
    const [unmerged, old, now] = await Promise.all([
      unmergedPaths(clone),
      store.entries(before.tree),
      store.entries(this.position.tree),
    ]);
    this.unsettled = this.unsettled.filter(
      (path) => old.get(path)?.id === now.get(path)?.id && (unmerged?.has(path) ?? true),
    );
  }

  /** Reads the files, and again without the heaviest if they are more than a checkpoint may hold. */
  private async readWithinLimit(clone: Clone, onRead?: () => void): Promise<Capture> {
    const { parents, tree } = this.position;
    const tracked = await Promise.all(parents.map(this.options.store.entries));
    const written = [...this.touches.written].filter((path) => !tracked.some((entries) => entries.has(path)));
    const refresh = Date.now() - this.indexedAt > RACY_MS;
    if (refresh) this.indexedAt = Number.POSITIVE_INFINITY;
    // Git's index shows no change to an ignored file that is new, nor to one that was left out.
    const isIndexEnough = this.excluded.length === 0 && written.length === this.writtenBefore;
    this.writtenBefore = written.length;
    const read = (withoutIndex: boolean) =>
      captureTree(clone, {
        parents,
        tree,
        written,
        tooLarge: this.tooLarge,
        withoutIndex,
        refresh,
        isIndexEnough,
        onRead,
      });
    const readOrOverflow = () =>
      this.mending(clone, () => read(false))
        .catch((error) => (hasCode(error, "sandbox") ? this.mending(clone, () => read(true)) : Promise.reject(error)))
        .then(
          (capture) => (capture.pack.length > MAX_PACK_BYTES ? undefined : capture),
          (error) => (hasCode(error, "limit") ? undefined : Promise.reject(error)),
        );

    const whole = await readOrOverflow();
    if (whole) return whole;
    this.tooLarge.push(...(await heaviestPaths(clone, this.position, tracked[0] ?? new Map())));
    const rest = await readOrOverflow();
    if (!rest) throw workTooLarge();
    return rest;
  }

  /** Kody's git folder lies within the agent's reach. If work on it fails, it is made anew for a second try. */
  private async mending<T>(clone: Clone, work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      if (!hasCode(error, "sandbox")) throw error;
      await clone.script([
        `chmod -R u+rwX ${OWN_GIT} || true; find ${OWN_GIT} -mindepth 1 -delete`,
        clone.initOwnGit(),
        `git read-tree ${this.position.tree}`,
        `{ ${await clone.ignoreOutputs(this.position)}; } || true`,
      ]);
      return work();
    }
  }

  private async moveHead(clone: Clone, commit: string): Promise<void> {
    this.position = { ...this.position, parents: [commit] };
    this.unsettled = [];
    this.step = undefined;
    const script = [
      await clone.initCheckoutGit(this.position),
      ...(await restoreIndex(this.options.store, this.state())),
    ];
    await this.mending(clone, () => clone.script(script));
  }

  private async startMerge(clone: Clone, commit: string, prefer: "ours" | "theirs" | undefined): Promise<void> {
    const { store } = this.options;
    const { parents, tree } = this.position;
    const position = { ...this.position, parents: [...parents, commit] };
    if ((await store.mergeBase(parents[0] ?? "", commit)) === undefined) {
      throw new KodyError("git", `${commit.slice(0, 7)} shares no history with this branch, so it cannot be merged.`);
    }
    await clone.fetchLfs(commit);
    await clone.script([
      // Uncommitted work takes part in the merge through a commit that goes no further.
      `ours=$(git commit-tree ${tree} -p ${parents[0]} -m ours); echo $ours >${OWN_GIT}/HEAD`,
      `git merge -q --no-commit --no-ff ${prefer ? `-X ${prefer}` : ""} ${commit} >&2 || [ -f ${OWN_GIT}/MERGE_HEAD ]`,
      `rm -f ${OWN_GIT}/MERGE_* ${OWN_GIT}/AUTO_MERGE`,
      await clone.initCheckoutGit(position),
    ]);
    this.position = position;
    this.step = undefined;
    this.touches.mark();
    await this.capture(clone);
    const marked = new Set(await filesWithMarkers(store, this.position.tree, position.parents));
    this.unsettled = [...((await unmergedPaths(clone)) ?? [])].filter((path) => !marked.has(path));
  }
}
