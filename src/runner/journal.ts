import { z } from "zod";
import { agentEntrySchema } from "../agent/types.ts";
import { toolCallSchema } from "../models/types.ts";
import type { Lease } from "../store/lease.ts";
import { meteredSchema } from "../store/run-record.ts";
import { runWords } from "../thread/wording/endings.ts";
import { exclusionSchema } from "../workspace/types.ts";

const SIZE_LIMIT_MB = 256;

const checkpointSchema = z.object({
  parents: z.array(z.string()),
  tree: z.string(),
  unsettled: z.array(z.string()).optional(),
  excluded: z.array(exclusionSchema).optional(),
  /** How long it took. */
  ms: z.number(),
  packBytes: z.number(),
});
/** `saved` says that the files were read. They have a `checkpoint` only if they had changed. */
const saving = { saved: z.boolean().optional(), checkpoint: checkpointSchema.optional() };
/** `scope` is "" for the run's own profile, and a path such as "plan/" for a child of a flow. */
const inStep = { scope: z.string(), step: z.string() };

const bodySchema = z.discriminatedUnion("type", [
  /** The commit that the config and the profiles come from. */
  z.object({ type: z.literal("pinned"), commit: z.string() }),
  z.object({ type: z.literal("began"), scope: z.string(), steps: z.array(z.string()) }),
  z.object({
    type: z.literal("step"),
    ...inStep,
    gave: z.record(z.string(), z.unknown()),
    last: z.boolean().optional(),
    skipped: z.boolean().optional(),
  }),
  /** Something that a step worked out or did, and must find again if it runs a second time. */
  z.object({ type: z.literal("memo"), ...inStep, key: z.string(), value: z.unknown().optional() }),
  /** That step and all after it count as not done. */
  z.object({ type: z.literal("rewound"), ...inStep }),
  /** A person's `retry`. Limits count from here. */
  z.object({ type: z.literal("retried"), mail: z.string(), metered: meteredSchema }),
  /** The person who took the run over has given it back. */
  z.object({ type: z.literal("handed-back"), mail: z.string() }),
  /** `ms` is the working time since the entry before. */
  z.object({
    type: z.literal("agent"),
    scope: z.string(),
    entry: agentEntrySchema,
    ms: z.number(),
    /** The turn's `write` and `edit` calls, when they are all that it changed. They stand in for a checkpoint until the next one. */
    edits: z.array(toolCallSchema).optional(),
    ...saving,
  }),
  /** `remote` is where Kody last saw the branch: null if it did not exist, absent if the run may not push to it. */
  z.object({
    type: z.literal("checkout"),
    branch: z.string(),
    commit: z.string(),
    remote: z.string().nullable().optional(),
    base: z.object({ name: z.string(), tip: z.string() }).optional(),
    /** Set if pushes are meant for this branch of a pull request's fork. `branch` is then only the checkout's name. */
    fork: z.object({ pull: z.number(), branch: z.string() }).optional(),
    /** Where the work stood, if it has come along. The checkpoint then has it on `commit`. */
    rebased: z.object({ branch: z.string(), baseCommit: z.string() }).optional(),
    ...saving,
  }),
  /** A turn's calls have all ended. Their results follow, once the checkpoint that belongs with them is taken. */
  z.object({ type: z.literal("checkpointing") }),
  /** A call began while the entries before it, its own reply included, still waited for a checkpoint. */
  z.object({ type: z.literal("started"), scope: z.string(), turn: z.number(), call: z.string() }),
  z.object({ type: z.literal("checkout-closed") }),
  z.object({ type: z.literal("checkpoint"), ...saving }),
  /** The work now builds on this commit from the remote. `remote` says that it is the branch's tip. */
  z.object({
    type: z.literal("fetched"),
    commit: z.string(),
    remote: z.boolean(),
    /** Set if the commit is a fork's head, and has got this branch and pull request, where the work goes on. */
    carriedTo: z.object({ branch: z.string(), pull: z.object({ number: z.number(), url: z.string() }) }).optional(),
  }),
  z.object({ type: z.literal("pushed"), commit: z.string() }),
]);

export const journalEntrySchema = z.intersection(bodySchema, z.object({ at: z.number() }));

export type EntryBody = z.infer<typeof bodySchema>;
export type JournalEntry = z.infer<typeof journalEntrySchema>;
export type EntryOf<Type extends EntryBody["type"]> = Extract<JournalEntry, { type: Type }>;

/** A reply alone does not count, or a sandbox that never works would be tried, and paid for, turn after turn. */
function isProgress(body: EntryBody): boolean {
  if (body.type !== "agent") return body.type === "step";
  return body.entry.type === "ran" && body.entry.results.some(({ isError }) => !isError);
}

/**
 * All that a run has done, from which any worker can go on. Entries are stored in order and in the background, and
 * `flush` comes before anything that the outside world can see.
 */
export class Journal {
  /** The entries that count: a rewind takes some out of this list, though never out of the store. */
  private entries: JournalEntry[] = [];
  private stored: number;
  private bytes = 0;
  private sending: Promise<unknown> = Promise.resolve();
  private writing: Promise<void> = Promise.resolve();

  constructor(
    earlier: JournalEntry[],
    private readonly lease: Lease,
    private readonly onFailure: (error: unknown) => void,
  ) {
    for (const entry of earlier) {
      this.apply(entry);
      this.bytes += JSON.stringify(entry).length + (("checkpoint" in entry && entry.checkpoint?.packBytes) || 0);
    }
    this.stored = earlier.length;
  }

  all<Type extends EntryBody["type"]>(...types: Type[]): EntryOf<Type>[] {
    return this.entries.filter((entry): entry is EntryOf<Type> => types.includes(entry.type as Type));
  }

  append(body: EntryBody): void {
    this.appendWith(body, undefined);
  }

  /** Stores an entry together with what `completion` adds to it: a checkpoint that is still being taken. */
  appendWith(body: EntryBody, completion: Promise<{ fields: object; pack?: Buffer }> | undefined): void {
    const entry = { ...body, at: Date.now() };
    this.apply(entry);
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

  /** Stores an entry at once, before any that wait for their checkpoint. */
  async appendAhead(body: EntryBody): Promise<void> {
    await this.store({ ...body, at: Date.now() }, undefined);
  }

  flush(): Promise<void> {
    return this.writing;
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

  private store(entry: JournalEntry, pack: Buffer | undefined): Promise<void> {
    const text = JSON.stringify(entry);
    this.bytes += text.length + (pack?.length ?? 0);
    if (this.bytes > SIZE_LIMIT_MB * 2 ** 20) {
      throw runWords.journalTooLarge(SIZE_LIMIT_MB);
    }
    return this.lease.append(this.stored++, text, { pack, isProgress: isProgress(entry) });
  }

  private apply(entry: JournalEntry): void {
    if (entry.type === "rewound") this.rewind(entry);
    this.entries.push(entry);
  }

  /** The workspace stays as it is, and so does the conversation of the profile that is rewound. */
  private rewind({ scope, step }: { scope: string; step: string }): void {
    const from = this.entries.findIndex(
      (entry) =>
        "scope" in entry &&
        entry.type !== "rewound" &&
        (entry.scope.startsWith(`${scope}${step}/`) ||
          (entry.scope === scope && "step" in entry && entry.step === step)),
    );
    if (from < 0) return;
    this.entries = this.entries.flatMap((entry, index): JournalEntry[] => {
      if (index < from || !("scope" in entry) || entry.type === "rewound" || !entry.scope.startsWith(scope))
        return [entry];
      if (entry.type !== "agent") return [];
      if (entry.scope === scope) return [entry];
      return entry.saved ? [{ type: "checkpoint", saved: true, checkpoint: entry.checkpoint, at: entry.at }] : [];
    });
  }
}
