import { z } from "zod";
import { isRecord } from "../config/lenient.ts";
import { isRefName } from "../git/names.ts";
import { phases } from "../store/run-record.ts";

/** Version 1 was written under two sets of names. Both are read, and the first is written. */
function alsoNamed<Schema extends z.ZodType>(key: string, other: string, schema: Schema) {
  return z.preprocess((value) => {
    if (!isRecord(value) || !Object.hasOwn(value, other)) return value;
    const { [other]: moved, ...rest } = value;
    return { ...rest, [key]: rest[key] ?? moved };
  }, schema);
}

/** The typed result of one run, such as `PLAN_COMPLETED`. */
export const actionSchema = z.looseObject({
  type: z.string(),
  payload: z.record(z.string(), z.unknown()).default(() => ({})),
  timestamp: z.string(),
});

const artifactSchema = z
  .looseObject({
    format: z.string().default("text"),
    producedBy: z.string(),
    createdAt: z.string(),
    content: z.string().optional(),
    /** The comment that shows the artifact, for one too large to keep here. */
    commentId: z.int().positive().optional(),
    /** Who denied it, and why. */
    denied: z.string().optional(),
  })
  .refine(({ content, commentId }) => content !== undefined || commentId !== undefined, "needs content or commentId");

const historyEntrySchema = alsoNamed(
  "executable",
  "implementation",
  z.looseObject({ timestamp: z.string(), executable: z.string(), action: z.string(), note: z.string().optional() }),
);

const coreSchema = alsoNamed(
  "currentExecutable",
  "currentImplementation",
  z.looseObject({
    phase: z.enum(phases).default("idle"),
    status: z.enum(["pending", "running", "succeeded", "failed", "cancelled"]).default("pending"),
    currentExecutable: z.string().nullable().default(null),
    lastOutcome: actionSchema.nullable().default(null),
    attempts: z.record(z.string(), z.int().nonnegative()).default(() => ({})),
    prUrl: z.string().optional(),
    runUrl: z.string().optional(),
    /** Remembered, so that renaming the issue does not start a second branch. */
    branch: z.string().optional(),
    /** An agent has read an outsider's text since the last approval. */
    steered: z.boolean().optional(),
    /** The branch that `--base` last named. Anyone with write access can edit this, so it is checked like the flag. */
    base: z
      .string()
      .refine((name) => isRefName(`refs/heads/${name}`), "is not a branch's name")
      .optional(),
    /** The merged pull request whose change the task brings to that branch. */
    portOf: z.int().positive().optional(),
  }),
);

/** What a task's state comment holds. Fields that Kody does not know are kept. */
export const taskStateSchema = alsoNamed(
  "executables",
  "implementations",
  z.looseObject({
    schemaVersion: z.literal(1, "is not 1, the only version that this Kody reads"),
    core: coreSchema.prefault({}),
    artifacts: z.record(z.string(), artifactSchema).default(() => ({})),
    executables: z
      .record(z.string(), z.looseObject({ lastAction: actionSchema.nullable().default(null) }))
      .default(() => ({})),
    history: z.array(historyEntrySchema).default(() => []),
    flow: z.looseObject({ name: z.string(), step: z.string(), issueNumber: z.int(), startedAt: z.string() }).optional(),
  }),
);

export type Action = z.output<typeof actionSchema>;
export type Artifact = z.output<typeof artifactSchema>;
export type TaskState = z.output<typeof taskStateSchema>;

export function emptyState(): TaskState {
  return taskStateSchema.parse({ schemaVersion: 1 });
}
