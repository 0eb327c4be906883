import { z } from "zod";
import { agentEntrySchema } from "../agent/types.ts";
import { toolCallSchema } from "../models/types.ts";
import { sharedSourceSchema } from "../services/shared-source.ts";
import { rewindSchema } from "../store/mail.ts";
import { meteredSchema } from "../store/run-record.ts";
import { comparedSchema } from "../thread/wording/attempts.ts";
import { exclusionSchema } from "../workspace/types.ts";

/** Of the model that compares a run's attempts. They have their own numbers, from 1. */
export const REVIEW_TRACK = 0;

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
  z.object({ type: z.literal("pinned"), commit: z.string(), shared: sharedSourceSchema.optional() }),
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
  /** The run stands as it stood before that turn. */
  rewindSchema.extend({ type: z.literal("turned-back") }),
  /** The run goes on from this track's conversation and files. */
  z.object({ type: z.literal("adopted"), chosen: z.number(), compared: comparedSchema.optional() }),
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

/** An entry with a `track` belongs to one of several attempts at a change, which know nothing of each other. */
export const journalEntrySchema = z.intersection(
  bodySchema,
  z.object({ at: z.number(), track: z.number().optional() }),
);

export type EntryBody = z.infer<typeof bodySchema>;
export type JournalEntry = z.infer<typeof journalEntrySchema>;
export type EntryOf<Type extends EntryBody["type"]> = Extract<JournalEntry, { type: Type }>;
