import { hash, randomBytes } from "node:crypto";
import { z } from "zod";
import type { Answer, Conversation, SeenMessage, SeenResult } from "./script.ts";

/** Whom a request addresses. With no provider the server is lenient, for clients other than Kody. */
export interface Addressee {
  provider: string;
  model: string;
  strict: boolean;
}

export interface FullAnswer extends Addressee {
  servedBy: string;
  text: string;
  thinking: string;
  calls: { name: string; json: string }[];
  finish: NonNullable<Answer["finish"]>;
  usage: { input: number; cached: number; output: number } | null;
}

export type WireEvent = Record<string, unknown> | "[DONE]";

export interface Streamed {
  /** Up to the middle of the last call or the text. */
  opening: WireEvent[];
  closing: WireEvent[];
  /** The same answer for a client that does not stream. */
  whole: object;
}

export interface Wire {
  /** Throws a `Refusal` for what the real provider refuses. */
  read(body: unknown, to: Addressee): Conversation;
  write(answer: FullAnswer, body: unknown): Streamed;
  errorBody(status: number, message: string, provider: string): object;
  errorEvent(error: object | undefined): WireEvent;
  /** The provider's words when the request does not fit. */
  overflow(input: number, cap: number, window: number): string | undefined;
}

export class Refusal extends Error {
  constructor(
    message: string,
    readonly status = 400,
  ) {
    super(message);
  }
}

export function demand(condition: unknown, message: string, status?: number): asserts condition {
  if (!condition) throw new Refusal(message, status);
}

export const digest = (...parts: unknown[]) => hash("sha1", JSON.stringify(parts));

export const randomId = (prefix: string, length: number) =>
  prefix + randomBytes(length).toString("hex").slice(0, length);

export function halves(text: string): [string, string] {
  const middle = text.length >> 1;
  return [text.slice(0, middle), text.slice(middle)];
}

/** A string, or a list of parts of which the text ones count. */
export const textSchema = z
  .union([z.string(), z.array(z.object({ text: z.string().optional() }))])
  .nullish()
  .transform((content) =>
    Array.isArray(content) ? content.flatMap(({ text }) => text ?? []).join("\n") : (content ?? ""),
  );

export const objectSchema = z.record(z.string(), z.unknown());

export function parseArguments(json: string): Record<string, unknown> {
  try {
    return objectSchema.parse(JSON.parse(json));
  } catch {
    throw new Refusal("Invalid tool call arguments: they must be a valid JSON object.");
  }
}

export function addResult(messages: SeenMessage[], result: SeenResult): void {
  const last = messages.at(-1);
  if (last?.role === "tool") last.results.push(result);
  else messages.push({ role: "tool", results: [result] });
}

/** Every provider wants each call answered at once, and no result without its call. */
export function checkCalls(messages: SeenMessage[], idForm: RegExp): void {
  const seen = new Set<string>();
  let open: string[] = [];
  for (const message of messages) {
    const answered = message.role === "tool" ? message.results.map(({ id }) => id) : [];
    for (const id of answered) demand(open.includes(id), `No tool call found for the result with id ${id}.`);
    for (const id of open) demand(answered.includes(id), `No tool output found for the call ${id}.`);
    open = message.role === "assistant" ? message.calls.map(({ id }) => id) : [];
    for (const id of open) {
      demand(idForm.test(id), `Tool call id was ${id} but must match ${idForm}.`);
      demand(!seen.has(id), `Tool call ids must be unique: ${id}.`);
      seen.add(id);
    }
  }
  demand(open.length === 0, `No tool output found for the call ${open[0]}.`);
}
