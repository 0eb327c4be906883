import { z } from "zod";
import { repoRefSchema } from "../github/schemas.ts";
import { retention } from "../store/keys.ts";
import { taskStateSchema } from "./task-state.ts";

const taskRecordSchema = z.object({
  format: z.literal(1),
  repo: repoRefSchema,
  number: z.number(),
  /** The part that the state comment carries, and so the part that outlives Redis. */
  state: taskStateSchema,
  /** The task's pull request. */
  pr: z.number().optional(),
  /** The commit that Kody last pushed for it. */
  pushed: z.string().optional(),
  /** The results already in `state`, so that a repeated report counts none twice. */
  recorded: z.array(z.string()).default([]),
  /** When `cancel` was last typed, by GitHub's clock. */
  cancelledAt: z.number().default(0),
  /** Signals that no step has taken yet. */
  signals: z.array(z.object({ id: z.string(), name: z.string(), by: z.string() })).default([]),
  /** What GitHub shows. */
  thread: z
    .object({
      commentId: z.number().optional(),
      /** Set before the comment is first sent: from then on it may exist. */
      commentSent: z.boolean().default(false),
      commentHash: z.string().optional(),
      labels: z.array(z.string()).default([]),
      labelsInDoubt: z.boolean().default(false),
    })
    .prefault({}),
});

export type TaskRecord = z.infer<typeof taskRecordSchema>;

export const taskKind = { name: "task", schema: taskRecordSchema, keptMs: retention.task };

export function newTaskRecord(fields: Omit<z.input<typeof taskRecordSchema>, "format">): TaskRecord {
  return taskRecordSchema.parse({ format: 1, ...fields });
}

export function withBranch(task: TaskRecord, branch: string): TaskRecord {
  return { ...task, state: { ...task.state, core: { ...task.state.core, branch } } };
}

/** In the body of Kody's pull request, naming the issue that it belongs to. */
export function taskMarker(issue: number): string {
  return `<!-- kody:task:${issue} -->`;
}

export function readTaskMarker(body: string): number | undefined {
  return Number(body.match(/<!-- kody:task:(\d{1,10}) -->/)?.[1]) || undefined;
}
