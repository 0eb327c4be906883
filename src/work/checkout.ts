import { sandboxTools } from "../agent/tools/sandbox-tools.ts";
import { hasCode } from "../errors.ts";
import type { Mirror, RunStore } from "../git/types.ts";
import type { ToolCall } from "../models/types.ts";
import type { Attempt } from "../runner/attempt.ts";
import type { EntryBody, EntryOf } from "../runner/journal.ts";
import { runWords } from "../thread/wording/endings.ts";
import type { Clones, Workspace } from "../workspace/index.ts";
import { withoutSecrets } from "../workspace/policy.ts";
import type { Candidate, Exclusion } from "../workspace/types.ts";
import { Checkpoints } from "./checkpoints.ts";

const PATCH_LIMIT = 20_000_000;

/** Where the run's work stands, as the journal has it. */
export interface CheckoutState {
  branch: string;
  /** The commit that was checked out. */
  start: string;
  /** The branch's tip when Kody last saw it: null if it did not exist, undefined if the run may not push. */
  remote: string | null | undefined;
  /** The branch that the work is meant for. */
  base?: { name: string; tip: string } | undefined;
  /** The fork that pushes are meant for. */
  fork?: EntryOf<"checkout">["fork"];
  parents: string[];
  /** Undefined until a file changes. */
  tree: string | undefined;
  /** Conflicts of a merge in progress that leave no markers. */
  unsettled?: string[] | undefined;
  excluded?: Exclusion[] | undefined;
  /** Made since the last checkpoint, and so not in `tree`. */
  edits: ToolCall[];
}

/** A live run and a resumed one both follow the journal through this, so they cannot differ. */
export function stateAfter(state: CheckoutState | undefined, entry: EntryBody): CheckoutState | undefined {
  if (entry.type === "checkout") {
    const { branch, commit, remote, base, fork } = entry;
    return {
      branch,
      start: commit,
      remote,
      base,
      fork,
      parents: [commit],
      tree: entry.checkpoint?.tree,
      excluded: entry.checkpoint?.excluded,
      edits: [],
    };
  }
  if (entry.type === "checkout-closed" || !state) return undefined;
  if (entry.type === "turned-back") return { ...state, tree: entry.tree };
  if (entry.type === "pushed") return { ...state, remote: entry.commit, parents: [entry.commit] };
  if (entry.type === "fetched" && entry.carriedTo) return { ...state, branch: entry.carriedTo.branch, fork: undefined };
  if (entry.type === "fetched" && entry.remote) return { ...state, remote: entry.commit };
  if (entry.type === "agent" && entry.edits) return { ...state, edits: [...state.edits, ...entry.edits] };
  if (!("saved" in entry && entry.saved)) return state;
  const { parents, tree, unsettled, excluded } = entry.checkpoint ?? state;
  return { ...state, parents, tree, unsettled, excluded, edits: [] };
}

/** What a checkout is made from. */
interface Source {
  attempt: Attempt;
  mirror: Mirror;
  store(): Promise<RunStore>;
  clones(): Promise<Clones>;
}

/** The branch that the run is on, and the workspace that holds its files. */
export class Checkout {
  readonly checkpoints: Checkpoints;
  private current: CheckoutState | undefined;
  private opened: Promise<Workspace> | undefined;

  constructor(
    private readonly work: Source,
    onCheckpoint: () => void,
  ) {
    this.current = this.journalled();
    const hasUnsavedEdits = () => (this.current?.edits.length ?? 0) > 0;
    this.checkpoints = new Checkpoints(work.attempt.journal, work.attempt.progress, {
      hasUnsavedEdits,
      workspace: () => (hasUnsavedEdits() ? this.workspace() : this.opened),
      record: (entry) => this.record(entry),
      onSaved: (entry) => {
        this.current = stateAfter(this.current, entry);
        if (entry.checkpoint) onCheckpoint();
      },
    });
  }

  get state(): Readonly<CheckoutState> | undefined {
    return this.current;
  }

  get isWritable(): boolean {
    return this.current?.remote !== undefined;
  }

  /** The remote's branches that the work builds on, with their commits. */
  remoteBranches(): Record<string, string> {
    const { branch = "", remote, base } = this.current ?? {};
    return { ...(base && { [base.name]: base.tip }), ...(remote && { [branch]: remote }) };
  }

  /** Checks out the default branch to read, unless something is checked out. */
  openDefault(): void {
    const { request, catalog } = this.work.attempt;
    if (!this.current) this.open({ branch: request.repo.defaultBranch, commit: catalog.commit });
  }

  /** Checks out a commit of the remote's. Only with `remote`, the branch's present tip, can the run push. */
  open(
    checkout: { branch: string; commit: string; remote?: string | null } & Pick<CheckoutState, "base" | "fork">,
  ): void {
    this.record({ type: "checkout", ...checkout });
    this.dropWorkspace();
  }

  /** Goes on with these files on another commit, for a branch that does not exist yet. One entry holds it all. */
  rebase(
    { tree, pack, ...to }: { branch: string; commit: string; tree: string; pack: Buffer },
    from: { name: string; base: string; baseCommit: string },
  ): void {
    const checkpoint = { parents: [to.commit], tree, excluded: this.current?.excluded, ms: 0, packBytes: pack.length };
    const entry = {
      type: "checkout",
      ...to,
      remote: null,
      base: { name: from.base, tip: to.commit },
      rebased: { branch: from.name, baseCommit: from.baseCommit },
      checkpoint,
    } as const;
    this.work.attempt.journal.appendWith(entry, Promise.resolve({ fields: {}, pack }));
    this.current = stateAfter(this.current, entry);
    this.dropWorkspace();
  }

  /** Leaves the work behind, so that the next profile of a flow starts clean. */
  leave(): void {
    if (this.current) this.record({ type: "checkout-closed" });
    this.dropWorkspace();
  }

  /** Saves the files and ends the workspace's processes. It opens again when it is next asked for. */
  async rest(): Promise<void> {
    await this.checkpoints.settle();
    await this.work.attempt.journal.flush();
    this.dropWorkspace();
  }

  /** For when other entries of the journal have come to count. */
  reload(): void {
    this.dropWorkspace();
    this.current = this.journalled();
  }

  workspace(): Promise<Workspace> {
    this.opened ??= this.restoreFiles(this.need());
    return this.opened;
  }

  async candidate(): Promise<Candidate> {
    const workspace = await this.workspace();
    await this.checkpoints.save();
    return workspace.candidate();
  }

  /** Continues on top of a commit that the host made. */
  async moveTo(commit: string): Promise<void> {
    await (await this.workspace()).moveTo(commit);
    await this.checkpoints.save();
  }

  /** The work is about to contain this commit of the remote's, so a worker that resumes it must fetch that too. */
  async buildOn(commit: string): Promise<void> {
    await this.work.mirror.ensure(commit);
    this.record({ type: "fetched", commit, remote: false });
  }

  /** Starts a merge of one of the remote's commits, and leaves it uncommitted. */
  async merge(commit: string, prefer?: "ours" | "theirs"): Promise<{ conflicted: string[] }> {
    await this.buildOn(commit);
    const result = await (await this.workspace()).merge(commit, prefer);
    await this.checkpoints.save();
    return result;
  }

  /** The work now contains this newer tip of the branch, so a push may replace it. */
  sawTip(commit: string): void {
    this.record({ type: "fetched", commit, remote: true });
  }

  /** The fork's head is now a branch of the repository's own, which takes the fork's place. */
  carryOn(commit: string, carriedTo: EntryOf<"fetched">["carriedTo"]): void {
    this.record({ type: "fetched", commit, remote: true, carriedTo });
  }

  pushed(commit: string): void {
    this.record({ type: "pushed", commit });
    // If anything more is done in this run, it is done on top of that commit.
    this.dropWorkspace();
  }

  /** What has changed since the checkout, or an earlier commit, up to the last checkpoint, but for files that may hold secrets. */
  async patch(since?: string): Promise<string> {
    if (!this.current?.tree) return "";
    const { start, parents, tree, excluded } = this.current;
    const [store, { allowPaths }] = [await this.work.store(), this.work.attempt.catalog.config];
    const patch = await store.diff(
      since ?? start,
      await withoutSecrets(store, { parents, tree, excluded, allowPaths }),
    );
    return patch.length > PATCH_LIMIT ? `${patch.slice(0, PATCH_LIMIT)}\n[cut at ${PATCH_LIMIT} characters]\n` : patch;
  }

  private async restoreFiles(state: CheckoutState): Promise<Workspace> {
    const { start, base, branch, parents, tree, unsettled, excluded, edits } = state;
    const { mirror } = this.work;
    const [clones] = await Promise.all([this.work.clones(), mirror.ensure(start), base && mirror.ensure(base.tip)]);
    const workspace = clones.openWorkspace({ branch, parents, tree, unsettled, excluded });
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

  private journalled(): CheckoutState | undefined {
    return this.work.attempt.journal
      .all("checkout", "checkout-closed", "checkpoint", "agent", "fetched", "pushed", "turned-back")
      .reduce<CheckoutState | undefined>(stateAfter, undefined);
  }

  private need(): CheckoutState {
    if (!this.current) throw runWords.nothingCheckedOut();
    return this.current;
  }

  private dropWorkspace(): void {
    this.checkpoints.dropPending();
    this.opened?.then((workspace) => workspace.close()).catch(() => {});
    this.opened = undefined;
  }

  private record(entry: EntryBody): void {
    this.work.attempt.journal.append(entry);
    this.current = stateAfter(this.current, entry);
  }
}
