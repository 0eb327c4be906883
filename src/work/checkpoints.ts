import { hasCode } from "../errors.ts";
import type { EntryBody, Journal } from "../runner/journal.ts";
import type { ProgressTracker } from "../thread/progress.ts";
import { deliveryWords } from "../thread/wording/delivery.ts";
import type { Workspace } from "../workspace/index.ts";
import type { Checkpoint } from "../workspace/types.ts";

const SAVE_EDITS_AFTER_MS = 25;

/** What checkpoints are taken of. */
interface Files {
  /** Undefined while there is nothing to read. */
  workspace(): Promise<Workspace> | undefined;
  hasUnsavedEdits(): boolean;
  record(entry: EntryBody): void;
  onSaved(entry: Extract<EntryBody, { type: "checkpoint" }>): void;
}

/** Journals the workspace's files beside the agent's turns, without holding the agent up. */
export class Checkpoints {
  private reading: Promise<unknown> = Promise.resolve();
  /** While a checkpoint is being taken: resolves once it no longer needs the files. */
  private filesRead: Promise<unknown> | undefined;
  private saveTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly journal: Journal,
    private readonly progress: ProgressTracker,
    private readonly files: Files,
  ) {}

  /**
   * Journals a turn that may have changed files, with what it takes to get them back. Plain edits can be applied
   * again, so their checkpoint waits a moment, and several in quick succession share one.
   * Resolves once another worker could go on from the turn.
   */
  recordTurn(turn: Extract<EntryBody, { type: "agent" }>, wasCutOff: boolean): Promise<void> {
    // That entry lets another worker run the calls again, which a command that was stopped must never be.
    if (turn.edits || !wasCutOff) this.files.record(turn.edits ? turn : { type: "checkpointing" });
    const recoverable = this.journal.flush();
    const saveEdits = () => this.journal.appendWith({ type: "checkpoint" }, this.take());
    if (turn.edits) this.saveTimer = setTimeout(saveEdits, SAVE_EDITS_AFTER_MS);
    else this.journal.appendWith(turn, this.take());
    return recoverable;
  }

  /** Resolves when no checkpoint is reading the files, and none is about to. */
  async atRest(): Promise<void> {
    this.dropPending();
    await this.reading;
  }

  /**
   * Resolves when a command may start: it is on record, and no checkpoint needs the files. One that is still being
   * packed holds the journal up, and then this note of the call goes ahead of it.
   */
  async beforeCommand(note: Extract<EntryBody, { type: "started" }>): Promise<void> {
    this.dropPending();
    await Promise.all([this.filesRead, this.filesRead ? this.journal.appendAhead(note) : this.journal.flush()]);
  }

  /** Journals a checkpoint, if anything changed since the last one. */
  async save(): Promise<void> {
    const hadEdits = this.files.hasUnsavedEdits();
    const taken = await this.take();
    if (taken.pack || hadEdits) this.journal.appendWith({ type: "checkpoint" }, Promise.resolve(taken));
  }

  /** For the end of an attempt: leaves no edit without its checkpoint. */
  async settle(): Promise<void> {
    await this.atRest();
    if (this.files.hasUnsavedEdits()) await this.save();
  }

  dropPending(): void {
    clearTimeout(this.saveTimer);
  }

  /** Takes a checkpoint, as the fields and the pack that a journal entry carries. */
  private take(): Promise<{ fields: object; pack?: Buffer }> {
    let onRead = () => {};
    const filesRead = new Promise<void>((resolve) => {
      onRead = resolve;
    });
    const taking = this.atRest().then(async () => {
      const startedAt = Date.now();
      const workspace = await this.files.workspace();
      const { pack, ...position } = (await workspace?.checkpoint(onRead)) ?? {};
      const checkpoint = pack && {
        ...(position as Omit<Checkpoint, "pack">),
        packBytes: pack.length,
        ms: Date.now() - startedAt,
      };
      this.files.onSaved({ type: "checkpoint", saved: true, checkpoint });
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
      // Large files are left out one by one, so this is a tree that is too large as a whole. The agent may yet mend it.
      if (!hasCode(error, "limit")) throw error;
      this.progress.notice(deliveryWords.checkpointSkipped(error.message));
      return { fields: {} };
    });
  }
}
