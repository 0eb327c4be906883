import { z } from "zod";
import {
  assistantMessageSchema,
  type Completion,
  type Image,
  imageSchema,
  type Models,
  type ToolCall,
  type ToolSpec,
  toolResultSchema,
  type Usage,
  usageSchema,
} from "../models/types.ts";

/** What happened in a conversation, in order. Replaying the entries gives the conversation back. */
export const agentEntrySchema = z.discriminatedUnion("type", [
  /** `key` names the message, so that a resumed run does not say it twice. */
  z.object({
    type: z.literal("told"),
    key: z.string(),
    text: z.string(),
    /** Only in the message that follows a text with links to images. */
    images: z.array(imageSchema).optional(),
    /** The loop's own nudges and warnings, which a fresh conversation can do without. */
    aside: z.boolean().optional(),
  }),
  z.object({
    type: z.literal("replied"),
    model: z.string(),
    message: assistantMessageSchema,
    usage: usageSchema,
    finish: z.enum(["stop", "length", "refusal"]).optional(),
  }),
  z.object({ type: z.literal("ran"), results: z.array(toolResultSchema) }),
  /** The history was replaced by this one opening message. */
  z.object({
    type: z.literal("restarted"),
    reason: z.string(),
    text: z.string(),
    /** The part of `text` that the next summary builds on. */
    summary: z.string().optional(),
    /** The window that an overflow revealed. It holds while the models go on reporting `listed`. */
    window: z.object({ tokens: z.number(), listed: z.number().optional() }).optional(),
  }),
]);

export type AgentEntry = z.infer<typeof agentEntrySchema>;

export type EntryOf<Type extends AgentEntry["type"]> = Extract<AgentEntry, { type: Type }>;

export interface Shown {
  text: string;
  images: Image[];
}

export interface Tool {
  spec: ToolSpec;
  /** Read-only calls of one turn run together, and need no checkpoint. */
  readOnly: boolean;
  /**
   * A rejection goes back to the model as an error, but a `KodyError` ends the run unless its code is "input".
   * Output beyond `maxOutput` characters may lose its middle, so a tool that can cut more wisely should.
   */
  run(input: Record<string, unknown>, signal: AbortSignal, maxOutput?: number): Promise<string | Shown>;
}

/** What the run around the agent does for it. */
export interface AgentHost {
  /** Stores an entry in the background, with a checkpoint of the workspace if files may have changed. */
  record(entry: AgentEntry, options: { touchedFiles: boolean }): void;
  /** Resolves when a call that may change files can start without being lost in a crash. `call` describes it. */
  recorded(call: string): Promise<void>;
  /** What people said to the run. Those already told, by key, are ignored. */
  messages(): { key: string; text: string }[];
  /** The images that a message links to, less those already `seen`. */
  imagesIn?(text: string, seen: Image[], signal: AbortSignal): Promise<Shown | undefined>;
  loadImage?: ((id: string) => Promise<Buffer | undefined>) | undefined;
  /** Whether to stop between calls, as for a takeover. */
  shouldPause(): boolean;
  charge(usage: Usage, model: string): void;
  /** `what` is a noun phrase, such as "the run's budget of $5". */
  budget(): { level: "ok" } | { level: "near" | "reached"; what: string };
  /** The changes so far, for a conversation that must start afresh. */
  diff(): Promise<string>;
  /** One short line on what the agent is doing now. */
  activity(text: string): void;
}

export interface AgentTask {
  system: string;
  /** `submit`, and `ask` if allowed, are added by the loop. */
  tools: Tool[];
  mayAsk: boolean;
  /** Whether calls that a crash left without results may run again. Otherwise the model is told that they were cut off. */
  mayRerun?(calls: ToolCall[]): boolean;
  /** The JSON Schema of `submit`'s arguments. */
  resultSchema: Record<string, unknown>;
  /** Reads the `DONE` or `FAILED:` form, in a reply with no call or in a submitted summary. */
  resultFromText?(text: string): Record<string, unknown> | undefined;
  /** Both count from this call of the loop, less the turns given in `turnsUsed`. */
  limits: { turns: number; turnsUsed: number; deadline: number };
  models: Models;
  host: AgentHost;
  signal: AbortSignal;
}

/** No request can be sent now: every model is cooling down, or a budget is used up. */
export type Held = Extract<Completion, { kind: "cooling" | "limit" }>;

export type AgentEnd =
  | { kind: "submitted"; result: Record<string, unknown> }
  | { kind: "asked"; question: string }
  | { kind: "paused" }
  | Held
  | { kind: "limit"; limit: "turns" | "time" | "budget" | "loop"; what: string };
