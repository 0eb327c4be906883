import type { z } from "zod";
import type { Lease } from "../store/lease.ts";
import { runWords } from "../thread/wording/endings.ts";
import type { EntryBody, EntryOf, JournalEntry } from "./entries.ts";
import { Standing } from "./standing.ts";

export { type EntryBody, type EntryOf, type JournalEntry, journalEntrySchema } from "./entries.ts";

const SIZE_LIMIT_MB = 256;

type Completion = Promise<{ fields: object; pack?: Buffer }>;

/** A reply alone does not count, or a sandbox that never works would be tried, and paid for, turn after turn. */
function isProgress(body: EntryBody): boolean {
  if (body.type !== "agent") return body.type === "step";
  return body.entry.type === "ran" && body.entry.results.some(({ isError }) => !isError);
}

/** Stores a run's entries in order and in the background, whichever track they are on. */
class Writer {
  standing: Standing;
  writing: Promise<void> = Promise.resolve();
  private count: number;
  private bytes = 0;
  private sending: Promise<unknown> = Promise.resolve();

  constructor(
    readonly entries: JournalEntry[],
    private readonly lease: Lease,
    private readonly onFailure: (error: unknown) => void,
  ) {
    for (const entry of entries)
      this.bytes += JSON.stringify(entry).length + (("checkpoint" in entry && entry.checkpoint?.packBytes) || 0);
    this.standing = new Standing(entries);
    this.count = entries.length;
  }

  append(entry: JournalEntry, completion: Completion | undefined): void {
    this.entries.push(entry);
    if (entry.type === "turned-back") this.standing = new Standing(this.entries);
    else this.standing.add(entry);
    completion?.catch(() => {});
    // An entry is sent once the one before it is sent, not stored, so that Redis can sync several to disk together.
    const sent = this.sending.then(async () => {
      const { fields, pack } = (await completion) ?? {};
      return { stored: this.store(Object.assign(entry, fields), pack) };
    });
    this.sending = sent;
    this.writing = Promise.all([this.writing, sent.then(({ stored }) => stored)]).then(() => {});
    this.writing.catch(this.onFailure);
  }

  store(entry: JournalEntry, pack: Buffer | undefined): Promise<void> {
    const text = JSON.stringify(entry);
    this.bytes += text.length + (pack?.length ?? 0);
    if (this.bytes > SIZE_LIMIT_MB * 2 ** 20) {
      throw runWords.journalTooLarge(SIZE_LIMIT_MB);
    }
    return this.lease.append(this.count++, text, { pack, isProgress: isProgress(entry) });
  }
}

/**
 * All that a run has done, from which any worker can go on. Entries are stored in order and in the background, and
 * `flush` comes before anything that the outside world can see.
 */
export class Journal {
  static open(earlier: JournalEntry[], lease: Lease, onFailure: (error: unknown) => void): Journal {
    return new Journal(new Writer([...earlier], lease, onFailure), undefined);
  }

  private constructor(
    private readonly writer: Writer,
    readonly track: number | undefined,
  ) {}

  /** The same journal for one of several attempts. What it appends is hidden from the run, unless that adopts it. */
  onTrack(track: number): Journal {
    return new Journal(this.writer, track);
  }

  get standing(): Pick<Standing, "chosen" | "openTracks"> {
    return this.writer.standing;
  }

  /** Every entry, also those that are undone or on another track. */
  get stored(): readonly JournalEntry[] {
    return this.writer.entries;
  }

  all<Type extends EntryBody["type"]>(...types: Type[]): EntryOf<Type>[] {
    const { standing } = this.writer;
    return standing.seenFrom(this.track ?? standing.chosen, types) as EntryOf<Type>[];
  }

  append(body: EntryBody): void {
    this.appendWith(body, undefined);
  }

  /** Stores an entry together with what `completion` adds to it: a checkpoint that is still being taken. */
  appendWith(body: EntryBody, completion: Completion | undefined): void {
    this.writer.append(this.stamped(body), completion);
  }

  /** Stores an entry at once, before any that wait for their checkpoint. */
  async appendAhead(body: EntryBody): Promise<void> {
    await this.writer.store(this.stamped(body), undefined);
  }

  flush(): Promise<void> {
    return this.writer.writing;
  }

  /** Does `work` unless an earlier attempt did, and gives its result either way. */
  async once<T>(
    at: { scope: string; step: string; key: string },
    schema: z.ZodType<T>,
    work: () => Promise<T> | T,
  ): Promise<T> {
    const memo = this.memo(at);
    if (memo) return schema.parse(memo.value);
    const value = await work();
    this.append({ type: "memo", ...at, value });
    return value;
  }

  memo({ scope, step, key }: { scope: string; step: string; key: string }): EntryOf<"memo"> | undefined {
    return this.all("memo").find((memo) => memo.scope === scope && memo.step === step && memo.key === key);
  }

  finished(scope: string, step: string): EntryOf<"step"> | undefined {
    return this.all("step").find((entry) => entry.scope === scope && entry.step === step);
  }

  /** The keys of all that any agent of this run was told. */
  heard(): string[] {
    return this.all("agent").flatMap(({ entry }) => (entry.type === "told" ? [entry.key] : []));
  }

  private stamped(body: EntryBody): JournalEntry {
    return { ...body, at: Date.now(), ...(this.track !== undefined && { track: this.track }) };
  }
}
