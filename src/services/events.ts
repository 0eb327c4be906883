import { z } from "zod";
import { type RepoRef, repoRefSchema, subjectSchema, userSchema } from "../github/schemas.ts";

const envelope = z.object({
  format: z.literal(1),
  /** What carried it: a comment, a review or a delivery. An identity is acted on once. */
  id: z.string(),
  delivery: z.string(),
  receivedAt: z.number(),
});

const inRepo = envelope.extend({ repo: repoRefSchema, sender: userSchema });

/** What carried a command. */
const sourceSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("comment"), id: z.number() }),
  z.object({ type: z.literal("issue") }),
  z.object({ type: z.literal("label") }),
  z.object({ type: z.literal("review"), id: z.number(), nodeId: z.string() }),
  z.object({
    type: z.literal("inline"),
    id: z.number(),
    thread: z.number(),
    path: z.string(),
    line: z.number().nullish(),
  }),
]);

const pullUpdatedSchema = inRepo.extend({ kind: z.literal("pull-updated"), subject: subjectSchema, head: z.string() });

const dueSchema = z.object({
  at: z.number(),
  /** The command or control word that the comment meant when it was written. */
  name: z.string(),
  /** The pull request as the person saw it, if the command can merge. */
  seen: z.object({ head: z.string(), base: z.string() }).optional(),
});

const commandEventSchema = inRepo.extend({
  kind: z.literal("command"),
  /** The issue or pull request, as it stood when the command was given. */
  subject: subjectSchema,
  body: z.string(),
  association: z.string(),
  /** GitHub's time, to the second. */
  at: z.string(),
  source: sourceSchema,
  /** Prose that came too late for the run it was meant for. */
  late: z.boolean().optional(),
  /** Set on a command that was put off. */
  due: dueSchema.optional(),
});

export const delayedCommandSchema = commandEventSchema.extend({ due: dueSchema });

export type DelayedCommand = z.infer<typeof delayedCommandSchema>;

/** What dispatch has to write to GitHub. */
const writeSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("comment"), key: z.string(), inlineThread: z.number().optional(), text: z.string() }),
  z.object({ type: z.literal("reaction"), to: sourceSchema, content: z.enum(["eyes", "confused", "+1"]) }),
  z.object({ type: z.literal("report"), run: z.string(), epoch: z.number() }),
  z.object({ type: z.literal("dequeue") }),
  z.object({ type: z.literal("check"), update: pullUpdatedSchema }),
]);

export type Write = z.infer<typeof writeSchema>;

/** A webhook, cut down to what dispatch needs. */
export const eventSchema = z.discriminatedUnion("kind", [
  commandEventSchema,
  inRepo.extend({ kind: z.literal("closed"), subject: subjectSchema }),
  inRepo.extend({ kind: z.literal("state-touched"), number: z.number() }),
  pullUpdatedSchema,
  inRepo.extend({
    kind: z.literal("reviewed"),
    subject: subjectSchema,
    association: z.string(),
    review: z.object({ id: z.number(), state: z.string(), body: z.string() }),
  }),
  inRepo.extend({ kind: z.literal("ci"), sha: z.string(), failed: z.boolean() }),
  /** `reverts` are the commits that the new ones say they revert. */
  inRepo.extend({ kind: z.literal("default-branch-moved"), reverts: z.array(z.string()).optional() }),
  /** A write in the thread `number` that was put off. */
  envelope.extend({ kind: z.literal("write-due"), repo: repoRefSchema, number: z.number(), write: writeSchema }),
  /** It is time for the scheduled profile of that name. */
  envelope.extend({ kind: z.literal("tick"), repo: repoRefSchema, command: z.string() }),
  envelope.extend({
    kind: z.literal("access-restored"),
    installationId: z.number(),
    /** The repositories that were added, unless they are many. */
    added: z.array(z.object({ id: z.number(), fullName: z.string() })).optional(),
  }),
  /** Without `repoIds`, the whole installation. */
  envelope.extend({
    kind: z.literal("access-lost"),
    installationId: z.number(),
    repoIds: z.array(z.number()).optional(),
    forGood: z.boolean(),
  }),
]);

export type Event = z.infer<typeof eventSchema>;
export type EventOf<Kind extends Event["kind"]> = Extract<Event, { kind: Kind }>;
export type CommandEvent = EventOf<"command">;

/** Events of one thread are dispatched in order; different threads do not wait for each other. */
export function threadOf(event: Event): string {
  if ("installationId" in event) return `installation-${event.installationId}`;
  // These only write to GitHub, which can mean an hour's wait that must not hold up a `cancel`.
  if (event.kind === "state-touched" || event.kind === "write-due") return `${event.repo.id}#${event.number}-writes`;
  return `${event.repo.id}#${"subject" in event ? event.subject.number : event.kind}`;
}

/** The event that has a write done in its own time. `id` tells it from every other. */
export function writeDue(
  id: string,
  { repo, delivery = id }: { repo: RepoRef; delivery?: string | undefined },
  number: number,
  write: Write,
): Event {
  return {
    format: 1,
    id: `${write.type}-due-${id}`,
    delivery,
    receivedAt: Date.now(),
    kind: "write-due",
    repo,
    number,
    write,
  };
}
