import type { RepoConfig } from "../config/repo-config.ts";
import { hasCode, KodyError } from "../errors.ts";
import type { Mirror, RunStore } from "../git/types.ts";
import { detectProject } from "../workspace/index.ts";
import type { Candidate, Project, Workshop, Workspace } from "../workspace/types.ts";
import type { EntryBody, EntryOf, Journal } from "./journal.ts";

const PATCH_LIMIT = 20_000_000;

/** Where the run's work stands, as the journal has it. */
interface Place {
  branch: string;
  /** The commit that was checked out. */
  start: string;
  /** The branch's tip when Kody last saw it: null if it did not exist, undefined if the run may not push. */
  remote: string | null | undefined;
  parents: string[];
  /** Undefined until a file changes. */
  tree: string | undefined;
  /** Conflicts of a merge in progress that leave no markers. */
  unsettled?: string[] | undefined;
}

interface Options {
  runId: string;
  mirror: Mirror;
  journal: Journal;
  config: RepoConfig;
  trustedCommit: string;
  packs(): Promise<Buffer[]>;
  openWorkshop(store: RunStore, project: Project): Workshop;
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
    workshop?: Promise<Workshop>;
    workspace?: Promise<Workspace>;
  } = {};
  private closed = false;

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

  workshop(): Promise<Workshop> {
    this.opened.workshop ??= Promise.all([this.store(), this.project()]).then(([store, project]) =>
      this.options.openWorkshop(store, project),
    );
    return this.opened.workshop;
  }

  workspace(): Promise<Workspace> {
    const { branch, parents, tree, unsettled, start } = this.need();
    this.opened.workspace ??= Promise.all([this.workshop(), this.mirror.ensure(start)]).then(([workshop]) =>
      workshop.openWorkspace({ branch, parents, tree, unsettled }),
    );
    return this.opened.workspace;
  }

  /** Takes a checkpoint, as the fields and the pack that a journal entry carries. */
  async checkpoint(): Promise<{ fields: object; pack?: Buffer }> {
    const startedAt = Date.now();
    const taken = await (await this.opened.workspace)?.checkpoint().catch((error) => {
      // The agent may yet delete what is too large. If it does not, the run fails before its gates.
      if (!hasCode(error, "limit")) throw error;
      this.options.notice(`A checkpoint was skipped: ${error.message}`);
    });
    if (!taken) return { fields: {} };
    const { pack, ...position } = taken;
    const checkpoint = { ...position, hasPack: pack.length > 0, ms: Date.now() - startedAt };
    this.follow({ type: "checkpoint", checkpoint });
    this.options.onCheckpoint();
    if (this.isWritable) (await this.workshop()).prepareGates();
    return { fields: { checkpoint }, pack };
  }

  /** Journals what changed outside the agent's turns. */
  async save(): Promise<void> {
    await this.journal.flush();
    const taken = await this.checkpoint();
    if ("checkpoint" in taken.fields) this.journal.appendWith({ type: "checkpoint" }, Promise.resolve(taken));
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

  /** Ends the run's processes. Its objects stay readable until `close`. */
  async stop(): Promise<void> {
    await this.opened.workshop?.then(
      (workshop) => workshop.close(),
      () => {},
    );
  }

  async close(): Promise<void> {
    this.closed = true;
    await this.stop();
    await this.opened.store?.then(
      (store) => store.close(),
      () => {},
    );
  }

  private need(): Place {
    if (!this.current) throw new KodyError("profile", "No step has checked out any code yet.");
    return this.current;
  }

  private dropWorkspace(): void {
    this.opened.workspace?.then((workspace) => workspace.close()).catch(() => {});
    this.opened.workspace = undefined;
  }

  private record(entry: EntryBody): void {
    this.journal.append(entry);
    this.follow(entry);
  }

  private follow(entry: EntryBody): void {
    const place = this.current;
    if (entry.type === "checkout") {
      this.current = {
        branch: entry.branch,
        start: entry.commit,
        remote: entry.remote,
        parents: [entry.commit],
        tree: undefined,
      };
    } else if (entry.type === "checkout-closed" || !place) {
      this.current = undefined;
    } else if (entry.type === "pushed") {
      this.current = { ...place, remote: entry.commit, parents: [entry.commit] };
    } else if (entry.type === "fetched" && entry.remote) {
      this.current = { ...place, remote: entry.commit };
    } else if ("checkpoint" in entry && entry.checkpoint) {
      const { parents, tree, unsettled } = entry.checkpoint;
      this.current = { ...place, parents, tree, unsettled };
    }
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
        const pack = "checkpoint" in entry && entry.checkpoint?.hasPack && packs.shift();
        if (pack) await store.importPack(pack);
      }
      return store;
    } catch (error) {
      await store.close();
      throw error;
    }
  }
}
