import { z } from "zod";

const sent = z.object({ id: z.string(), by: z.string(), at: z.number() });

/** Where `retry --from-turn` leads: the track that the turn is on, and the files as they were before it. */
export const rewindSchema = z.object({ turn: z.number(), chosen: z.number().optional(), tree: z.string().optional() });

export type Rewind = z.infer<typeof rewindSchema>;

/** What people, and the events that they cause, say to a run. */
export const mailSchema = z.discriminatedUnion("type", [
  sent.extend({ type: z.literal("cancel"), reason: z.string() }),
  /** `event` is taken in again as a command of its own, should the run end before the agent hears this. */
  sent.extend({ type: z.literal("say"), text: z.string(), event: z.string().optional() }),
  sent.extend({ type: z.literal("takeover") }),
  /** Settles the wait with that key: an answer, a `resume`, an `approve` or a `deny`. */
  sent.extend({ type: z.literal("reply"), wait: z.string(), text: z.string(), denied: z.boolean().optional() }),
  sent.extend({
    type: z.literal("retry"),
    from: z.string().optional(),
    rewind: rewindSchema.optional(),
    model: z.string().optional(),
    budget: z.number().optional(),
  }),
]);

export type Mail = z.infer<typeof mailSchema>;
export type MailOf<Type extends Mail["type"]> = Extract<Mail, { type: Type }>;
