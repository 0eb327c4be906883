import { z } from "zod";
import { failureCodes } from "../errors.ts";
import { labelSchema } from "../github/labels.ts";
import { repoRefSchema } from "../github/schemas.ts";
import { retention } from "./keys.ts";

export const RUN_FORMAT = 1;

export const liveStatuses = ["queued", "running", "parked"] as const;
export const endStatuses = ["succeeded", "failed", "cancelled", "superseded"] as const;
export const runStatusSchema = z.enum([...liveStatuses, ...endStatuses]);
export type RunStatus = z.infer<typeof runStatusSchema>;

const argsSchema = z.record(z.string(), z.union([z.string(), z.number(), z.boolean()]));

/** What was asked for. It never changes. */
export const runRequestSchema = z.object({
  repo: repoRefSchema,
  /** The number of the task's issue, or of its pull request when it has no issue. 0 for scheduled work. */
  task: z.number(),
  /** The task's title, for lists. */
  title: z.string(),
  command: z.string(),
  args: argsSchema,
  /** What the person wrote besides the command and its arguments. */
  text: z.string(),
  model: z.string().optional(),
  budget: z.number().optional(),
  /** How often to make the change, of which the best is kept. */
  attempts: z.number().optional(),
  /** The branch that the task's work starts from and goes into, if `--base` has named one. */
  base: z.string().optional(),
  /** The merged pull request whose change is to be brought to that branch. */
  portOf: z.number().optional(),
  by: z.string(),
  trigger: z.enum(["command", "prose", "label", "automatic", "schedule"]),
  /** Where the command was given, and so where it is answered. */
  place: z.object({ number: z.number(), inlineThread: z.number().optional() }).optional(),
  /** The default branch's commit when the command was given. */
  commit: z.string(),
  /** When a person gave the command, by GitHub's clock. */
  askedAt: z.number().optional(),
  /** The time that `--in` or `--at` put it off to. */
  dueAt: z.number().optional(),
  delivery: z.string().optional(),
  /** Set when another run queued this one. */
  flow: z
    .object({
      /** The run that began the chain. */
      id: z.string(),
      /** How many commands the chain has queued. */
      hops: z.number(),
      /** The orchestrator that decides what follows each of them. */
      table: z.object({ command: z.string(), args: argsSchema }).optional(),
      /** For a run of that orchestrator: the result to decide on. */
      result: z
        .object({
          command: z.string(),
          action: z.object({ type: z.string(), payload: z.record(z.string(), z.unknown()), timestamp: z.string() }),
        })
        .optional(),
    })
    .optional(),
});

export type RunRequest = z.infer<typeof runRequestSchema>;

export const waitSchema = z.object({
  kind: z.enum(["answer", "approval", "takeover", "signal", "ci", "review", "pull", "cooldown"]),
  /** Tells this wait from the run's others, so that an answer to one is never taken for another. */
  key: z.string(),
  /** Completes "Waiting for …". */
  label: z.string(),
  /** Posted once the run is parked. */
  comment: z.string().optional(),
  since: z.number(),
  until: z.number(),
  /** When to look again before the deadline. */
  recheckAt: z.number().optional(),
  /** The task's work as it was shown to a person. If another command changes that, the wait is superseded. */
  shown: z.string().optional(),
});

export type Wait = z.infer<typeof waitSchema>;

export const phases = ["research", "planning", "implementing", "reviewing", "shipped", "failed", "idle"] as const;
export type Phase = (typeof phases)[number];

/** The one result from which a run's action, status, labels and comment all follow. */
export const endSchema = z.object({
  status: z.enum(endStatuses),
  /** The action's type, such as `RUN_COMPLETED`. */
  type: z.string(),
  payload: z.record(z.string(), z.unknown()).default({}),
  /** One line of Markdown on what happened. */
  headline: z.string(),
  /** Posted as a new comment, for what a person should be told. */
  comment: z.string().optional(),
  /** Set when the run stopped short of its last step, so that `retry` can go on from there. */
  stoppedBy: z.enum([...failureCodes, "cancel"]).optional(),
  phase: z.enum(phases).optional(),
});

export type End = z.infer<typeof endSchema>;

const stepProgressSchema = z.object({
  id: z.string(),
  /** Steps without one are left off the checklist. */
  label: z.string().optional(),
  status: z.enum(["pending", "running", "done", "failed", "skipped"]),
  startedAt: z.number().optional(),
  endedAt: z.number().optional(),
});

/** Something that a run is busy with: a request to the model, a tool call, the install or a gate. */
const doingSchema = z.object({
  text: z.string(),
  since: z.number(),
  /** The end of what it has printed. */
  output: z.string().optional(),
  /** Set for the install and the gates, which go on beside the agent, and stay listed once they have ended. */
  kind: z.enum(["install", "gate"]).optional(),
  end: z.object({ at: z.number(), passed: z.boolean() }).optional(),
});

export type Doing = z.infer<typeof doingSchema>;

export const meteredSchema = z.object({ usd: z.number() });

const pictureSchema = z.object({ id: z.string(), width: z.number(), height: z.number() });
const rowsSchema = z.array(z.object({ section: z.string(), name: z.string(), value: z.string(), source: z.string() }));

export const progressSchema = z.object({
  steps: z.array(stepProgressSchema).default([]),
  /** One line on what it does now. */
  activity: z.string().optional(),
  /** All of what it does now, while a worker holds it. */
  doing: z.array(doingSchema).optional(),
  /** Why its last attempt broke off, while it waits for the next. */
  heldUp: z.string().optional(),
  notices: z.array(z.string()).default([]),
  /** Undefined until gates were run; empty when none were found. */
  gates: z
    .array(z.object({ name: z.string(), command: z.string(), passed: z.boolean(), ms: z.number(), output: z.string() }))
    .optional(),
  /** Undefined until the run has read it. */
  environment: rowsSchema.optional(),
  /** Its commands and the config's values, each with the file that it came from. */
  config: rowsSchema.optional(),
  /** Those that the agent submitted, once they are posted. */
  screenshots: z
    .array(z.object({ caption: z.string(), before: pictureSchema.optional(), after: pictureSchema }))
    .optional(),
  refusedHosts: z.array(z.string()).default([]),
  models: z.array(z.string()).default([]),
  turns: z.number().default(0),
  usage: z
    .object({
      input: z.number(),
      cached: z.number(),
      output: z.number(),
      usd: z.number().nullable(),
      assumed: z.boolean().optional(),
    })
    .default({ input: 0, cached: 0, output: 0, usd: 0 }),
  /** What counts against budgets. */
  metered: meteredSchema.default({ usd: 0 }),
  /** Paid requests since the last reply. */
  unanswered: z.number().optional(),
  /** The labels that the task carries while this run works. */
  labels: z.array(labelSchema).default([]),
  /** Ids of the messages that the agent was told. */
  heard: z.array(z.string()).default([]),
  hasPatch: z.boolean().default(false),
});

export type Progress = z.infer<typeof progressSchema>;
export type StepProgress = z.infer<typeof stepProgressSchema>;

const json = <T extends z.ZodType>(schema: T) => z.preprocess((text) => JSON.parse(String(text)), schema);
const count = z.coerce.number();

/** A run's Redis hash. */
export const runSchema = z.object({
  format: z.literal(String(RUN_FORMAT)),
  id: z.string(),
  request: json(runRequestSchema),
  status: runStatusSchema,
  /** Counts the times that the run was queued anew, so that each has a job and a report of its own. */
  epoch: count,
  /** Attempts since the last progress. */
  strikes: count,
  mailCount: count,
  createdAt: count,
  startedAt: count.optional(),
  endedAt: count.optional(),
  /** Set once its journal has been removed before its time, to make room. */
  trimmed: count.optional(),
  progress: json(progressSchema),
  wait: json(waitSchema).optional(),
  end: json(endSchema).optional(),
});

export type RunRecord = z.infer<typeof runSchema>;

/** Whether Redis still has the journal of a run that has ended. */
export function isJournalKept(run: RunRecord): boolean {
  return !run.trimmed && Date.now() - (run.endedAt ?? 0) < retention.journal;
}

export function isLive(run: RunRecord): boolean {
  return liveStatuses.some((status) => status === run.status);
}

/** When its command was given, or was due. That can be long before Kody heard of it. */
export function askedAt({ request, createdAt }: RunRecord): number {
  return Math.min(request.dueAt ?? request.askedAt ?? createdAt, createdAt);
}

export interface TaskId {
  repoId: number;
  number: number;
}

export function taskOf({ repo, task }: Pick<RunRequest, "repo" | "task">): TaskId {
  return { repoId: repo.id, number: task };
}

export function taskKey({ repoId, number }: TaskId): string {
  return `${repoId}#${number}`;
}
