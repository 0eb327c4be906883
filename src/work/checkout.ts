import { sandboxTools } from "../agent/tools/index.ts";
import type { RepoConfig } from "../config/repo-config.ts";
import { hasCode, KodyError } from "../errors.ts";
import type { Mirror, RunStore } from "../git/types.ts";
import type { EntryBody, EntryOf, Journal } from "../runner/journal.ts";
import { type Place, placeAfter } from "../runner/place.ts";
import { detectProject } from "../workspace/index.ts";
import type { Candidate, Checkpoint, Project, RunSandboxes, Workspace } from "../workspace/types.ts";

const PATCH_LIMIT = 20_000_000;
const SAVE_EDITS_AFTER_MS = 25;

interface Options {
  runId: string;
  mirror: Mirror;
  journal: Journal;
  config: RepoConfig;
  trustedCommit: string;
  packs(): Promise<Buffer[]>;
  openRunSandboxes(store: RunStore, project: Project): RunSandboxes;
  beforeWrite(): Promise<void>;
  onCheckpoint(): void;
  notice(text: string): void;
}

const placeEntries = ["checkout", "checkout-closed", "checkpoint", "agent", "fetched", "pushed"] as const;

/** The run's code: its branch, its workspace and its git objects, each opened on first use and rebuilt on resume. */
export class Checkout {
  readonly mirror: Mirror;
  private readonly journal: Journal;
  private readonly earlier: EntryOf<(typeof placeEntries)[number]>[];
  private current: Place | undefined;
  private opened: {
    store?: Promise<RunStore>;
    project?: Promise<Project>;
    sandboxes?: Promise<RunSandboxes>;
    workspace?: Promise<Workspace>;
  } = {};
  private closed = false;
  private reading: Promise<unknown> = Promise.resolve();
  /** While a checkpoint is being taken: resolves once it no longer needs the files. */
  private filesRead: Promise<unknown> | undefined;
  private saveTimer: NodeJS.Timeout | undefined;

  constructor(private readonly options: Options) {
    this.mirror = options.mirror;
    this.journal = options.journal;
    this.earlier = this.journal.all(...placeEntries);
    for (const entry of this.earlier) this.follow(entry);
  }

  get place(): Readonly<Place> | undefined {
    return this.current;
  }

  get isWritable(): boolean {
    return this.current?.remote !== undefined;
  }

  /** Checks out a commit of the remote's. Only with `remote`, the branch's present tip, can the run push. */
  open(checkout: { branch: string; commit: string; remote?: string | null }): void {
    this.record({ type: "checkout", ...checkout });
    this.dropWorkspace();
  }

  /** Leaves the work behind, so that the next profile of a flow starts clean. */
  leave(): void {
    if (this.current) this.record({ type: "checkout-closed" });
    this.dropWorkspace();
  }

  store(): Promise<RunStore> {
    this.opened.store ??= this.restoreObjects();
    return this.opened.store;
  }

  project(): Promise<Project> {
    const { trustedCommit, config } = this.options;
    this.opened.project ??= this.mirror
      .ensure(trustedCommit)
      .then(() => detectProject(this.mirror, trustedCommit, config));
    return this.opened.project;
  }

  sandboxes(): Promise<RunSandboxes> {
    this.opened.sandboxes ??= Promise.all([this.store(), this.project()]).then(([store, project]) =>
      this.options.openRunSandboxes(store, project),
    );
    return this.opened.sandboxes;
  }

  workspace(): Promise<Workspace> {
    this.opened.workspace ??= this.restoreFiles(this.need());
    return this.opened.workspace;
  }

  /**
   * Journals a turn that may have changed files, with what it takes to get them back. Plain edits can be applied
   * again, so their checkpoint waits a moment, and several in quick succession share one.
   * Resolves once another worker could go on from the turn.
   */
  recordTurn(turn: Extract<EntryBody, { type: "agent" }>): Promise<void> {
    if (this.isWritable) this.opened.sandboxes?.then((sandboxes) => sandboxes.prepareGates()).catch(() => {});
    this.record(turn.edits ? turn : { type: "checkpointing" });
    const recoverable = this.journal.flush();
    const saveEdits = () => this.journal.appendWith({ type: "checkpoint" }, this.checkpoint());
    if (turn.edits) this.saveTimer = setTimeout(saveEdits, SAVE_EDITS_AFTER_MS);
    else this.journal.appendWith(turn, this.checkpoint());
    return recoverable;
  }

  /** Resolves when no checkpoint is reading the files, and none is about to. */
  async atRest(): Promise<void> {
    clearTimeout(this.saveTimer);
    await this.reading;
  }

  /**
   * Resolves when a command may start: it is on record, and no checkpoint needs the files. One that is still being
   * packed holds the journal up, and then this note of the call goes ahead of it.
   */
  async beforeCommand(note: Extract<EntryBody, { type: "started" }>): Promise<void> {
    clearTimeout(this.saveTimer);
    await Promise.all([this.filesRead, this.filesRead ? this.journal.appendAhead(note) : this.journal.flush()]);
  }

  /** Journals a checkpoint, if anything changed since the last one. */
  async save(): Promise<void> {
    const hadEdits = this.hasUnsavedEdits;
    const taken = await this.checkpoint();
    if (taken.pack || hadEdits) this.journal.appendWith({ type: "checkpoint" }, Promise.resolve(taken));
  }

  get hasUnsavedEdits(): boolean {
    return (this.current?.edits.length ?? 0) > 0;
  }

  async candidate(): Promise<Candidate> {
    const workspace = await this.workspace();
    await this.save();
    return workspace.candidate();
  }

  /** Continues on top of a commit that the host made. */
  async moveTo(commit: string): Promise<void> {
    await (await this.workspace()).moveTo(commit);
    await this.save();
  }

  /** The work is about to contain this commit of the remote's, so a worker that resumes it must fetch that too. */
  async buildOn(commit: string): Promise<void> {
    await this.mirror.ensure(commit);
    this.record({ type: "fetched", commit, remote: false });
  }

  /** Starts a merge of one of the remote's commits, and leaves it uncommitted. */
  async merge(commit: string, prefer?: "ours" | "theirs"): Promise<{ conflicted: string[] }> {
    await this.buildOn(commit);
    const result = await (await this.workspace()).merge(commit, prefer);
    await this.save();
    return result;
  }

  /** The work now contains this newer tip of the branch, so a push may replace it. */
  sawTip(commit: string): void {
    this.record({ type: "fetched", commit, remote: true });
  }

  /** A fast-forward from the tip that Kody last saw, and from no other. */
  async push(commit: string): Promise<void> {
    const { branch, remote } = this.need();
    if (remote === undefined) throw new KodyError("profile", "This command is read-only, and cannot push.");
    const store = await this.store();
    await this.options.beforeWrite();
    await store.push({ branch, commit, expected: remote });
    this.pushed(commit);
  }

  pushed(commit: string): void {
    this.record({ type: "pushed", commit });
    // If anything more is done in this run, it is done on top of that commit.
    this.dropWorkspace();
  }

  /** All that the run changed, up to its last checkpoint. */
  async patch(): Promise<string> {
    if (!this.current?.tree) return "";
    const { start, tree } = this.current;
    const patch = await (await this.store()).diff(start, tree);
    return patch.length > PATCH_LIMIT ? `${patch.slice(0, PATCH_LIMIT)}\n[cut at ${PATCH_LIMIT} characters]\n` : patch;
  }

  /** Ends the run's processes, then removes its objects. */
  async close(): Promise<void> {
    this.closed = true;
    clearTimeout(this.saveTimer);
    await this.opened.sandboxes?.then(
      (sandboxes) => sandboxes.close(),
      () => {},
    );
    await this.opened.store?.then(
      (store) => store.close(),
      () => {},
    );
  }

  /** Takes a checkpoint, as the fields and the pack that a journal entry carries. */
  private checkpoint(): Promise<{ fields: object; pack?: Buffer }> {
    let onRead = () => {};
    const filesRead = new Promise<void>((resolve) => {
      onRead = resolve;
    });
    const taking = this.atRest().then(async () => {
      const startedAt = Date.now();
      const workspace = await (this.hasUnsavedEdits ? this.workspace() : this.opened.workspace);
      const { pack, ...position } = (await workspace?.checkpoint(onRead)) ?? {};
      const checkpoint = pack && {
        ...(position as Omit<Checkpoint, "pack">),
        packBytes: pack.length,
        ms: Date.now() - startedAt,
      };
      this.follow({ type: "checkpoint", saved: true, checkpoint });
      if (checkpoint) this.options.onCheckpoint();
      return { fields: { saved: true, checkpoint }, pack };
    });
    this.filesRead = filesRead;
    this.reading = taking
      .catch(() => {})
      .then(() => {
        onRead();
        if (this.filesRead === filesRead) this.filesRead = undefined;
      });
    return taking.catch((error) => {
      // The agent may yet delete what is too large. If it does not, the run fails before its gates.
      if (!hasCode(error, "limit")) throw error;
      this.options.notice(`A checkpoint was skipped: ${error.message}`);
      return { fields: {} };
    });
  }

  private async restoreFiles({ start, branch, parents, tree, unsettled, edits }: Place): Promise<Workspace> {
    const [sandboxes] = await Promise.all([this.sandboxes(), this.mirror.ensure(start)]);
    const workspace = sandboxes.openWorkspace({ branch, parents, tree, unsettled });
    const tools = sandboxTools(() => workspace.sandbox(), ["write", "edit"]);
    for (const { name, arguments: input } of edits) {
      // An edit of an ignored file fails, since no checkpoint keeps such a file.
      await tools
        .find(({ spec }) => spec.name === name)
        ?.run(input, new AbortController().signal)
        .catch((error) => {
          if (!hasCode(error, "input")) throw error;
        });
    }
    return workspace;
  }

  private need(): Place {
    if (!this.current) throw new KodyError("profile", "No step has checked out any code yet.");
    return this.current;
  }

  private dropWorkspace(): void {
    clearTimeout(this.saveTimer);
    this.opened.workspace?.then((workspace) => workspace.close()).catch(() => {});
    this.opened.workspace = undefined;
  }

  private record(entry: EntryBody): void {
    this.journal.append(entry);
    this.follow(entry);
  }

  private follow(entry: EntryBody): void {
    this.current = placeAfter(this.current, entry);
  }

  /** A pack builds on the remote's commits and on the packs before it, so they come back in the journal's order. */
  private async restoreObjects(): Promise<RunStore> {
    if (this.closed) throw new KodyError("internal", "The run's files are closed.");
    await this.mirror.ensure(this.options.trustedCommit);
    const store = await this.mirror.openStore(this.options.runId);
    try {
      const packs = this.earlier.length > 0 ? await this.options.packs() : [];
      for (const entry of this.earlier) {
        if ("commit" in entry) await this.mirror.ensure(entry.commit);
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
