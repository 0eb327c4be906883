import { z } from "zod";

/** `arguments` is always a JSON object: a call whose arguments did not parse carries `{}` and says why in `broken`. */
export const toolCallSchema = z.object({
  id: z.string(),
  name: z.string(),
  arguments: z.record(z.string(), z.unknown()),
  broken: z.string().optional(),
});

/** An image without its bytes, which only a request on the wire has. `name` tells the model where it is from. */
export const imageSchema = z.object({
  id: z.string(),
  name: z.string(),
  type: z.enum(["image/png", "image/jpeg"]),
  width: z.number(),
  height: z.number(),
});

export const toolResultSchema = z.object({
  id: z.string(),
  output: z.string(),
  images: z.array(imageSchema).optional(),
  isError: z.boolean(),
});

export const assistantMessageSchema = z.object({
  role: z.literal("assistant"),
  text: z.string(),
  calls: z.array(toolCallSchema),
  /** Reasoning fields in the provider's own form. They go back to the model that wrote them and to no other. */
  native: z.object({ model: z.string(), data: z.unknown() }).optional(),
});

/** History in a form that belongs to no provider, so that a run can change models at any turn. */
export const messageSchema = z.discriminatedUnion("role", [
  z.object({ role: z.literal("user"), text: z.string(), images: z.array(imageSchema).optional() }),
  assistantMessageSchema,
  z.object({ role: z.literal("tool"), results: z.array(toolResultSchema) }),
]);

export const usageSchema = z.object({
  /** Every input token, the cached ones included. */
  input: z.number(),
  cached: z.number(),
  output: z.number(),
  /** Null only in stored runs, for a model that had no price. */
  usd: z.number().nullable(),
  /** Some of `usd` rests on a price that Kody had to assume. */
  assumed: z.boolean().optional(),
});

export type Image = z.infer<typeof imageSchema>;
export type ToolCall = z.infer<typeof toolCallSchema>;
export type ToolResult = z.infer<typeof toolResultSchema>;
export type AssistantMessage = z.infer<typeof assistantMessageSchema>;
export type Message = z.infer<typeof messageSchema>;
export type Usage = z.infer<typeof usageSchema>;

export interface ToolSpec {
  name: string;
  description: string;
  /** A JSON Schema for an object. */
  parameters: Record<string, unknown>;
}

export interface ModelRequest {
  system: string;
  tools: ToolSpec[];
  messages: Message[];
  /** Gives the bytes of an image in `messages`. */
  loadImage?: ((id: string) => Promise<Buffer | undefined>) | undefined;
  /** Hears each call's name as the reply streams in, before its arguments. The reply may yet fail, and be asked for again. */
  onCall?: ((name: string) => void) | undefined;
}

export interface Reply {
  kind: "reply";
  /** `provider/model` */
  model: string;
  message: AssistantMessage;
  finish: "stop" | "length" | "refusal";
  usage: Usage;
  reasoned?: boolean;
}

export type Completion =
  | Reply
  /** The request is larger than the model's window. */
  | { kind: "overflow"; detail: string }
  /** The provider refuses this history, though it would take a new conversation. */
  | { kind: "history-rejected"; detail: string }
  /** Every model that could work is cooling down. `until` is in epoch milliseconds. */
  | { kind: "cooling"; until: number; detail: string }
  | BudgetReached;

/** Nothing more was sent. `what` names the budget, and `advice` says how to go on if a new one for the run will not do. */
export type BudgetReached = { kind: "limit"; limit: "budget"; what: string; advice?: string };

/** Money that is set aside for one request. */
export interface Reservation {
  /** Frees it, and records what the request is billed for. */
  settle(charges: { model: string; usage: Usage }[]): void;
}

/** A run's list of models, with retries and fallback behind one call. */
export interface Models {
  /** Throws a `KodyError` when no model can ever work, and the signal's reason when it aborts. */
  complete(request: ModelRequest, signal: AbortSignal): Promise<Completion>;
  /** In tokens, for the model that would answer next. Less than its window where its price steps up before that. */
  contextWindow(): number | undefined;
}

export interface Cooldown {
  /** In epoch milliseconds. */
  until: number;
  reason: string;
}

/** What runs tell each other about models to leave alone for a while. The keys are opaque. */
export interface Cooldowns {
  /** Models with no cool-down are left out. One that is over may be returned, and is ignored. */
  get(models: string[]): Promise<Record<string, Cooldown>>;
  set(model: string, cooldown: Cooldown): Promise<void>;
}

export interface ModelSwitch {
  from: string;
  to: string;
  /** A few words, such as "rate limited". */
  reason: string;
}

/** How a run hears of what its reader should know. A notice is one short line. */
export interface ModelEvents {
  onNotice(text: string): void;
  onSwitch(change: ModelSwitch): void;
  /** Awaited before every request, a retry too, with the most that it can cost. */
  reserve?(usd: number, signal: AbortSignal): Promise<Reservation | BudgetReached>;
  /** A request gave no reply that the run can use. Providers bill it all the same, and this may be an estimate. */
  onUnfinished(usage: Usage, model: string): void;
}
