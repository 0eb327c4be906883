import { randomBytes } from "node:crypto";
import { z } from "zod";
import type { AssistantMessage, Message, ToolCall } from "../types.ts";

/** Providers refuse an empty text, and half a surrogate pair, as a cut through an emoji leaves it. */
const sendable = (text: string) => (text.trim() ? text.toWellFormed() : "(empty)");

/** Nine letters and digits, the one form that every provider takes. It depends on the position alone, so caches hit. */
const portableId = (message: number, call: number) =>
  `k${message.toString(36).padStart(5, "0")}${call.toString(36).padStart(3, "0")}`;

/** The history as `model` may see it: other models' reasoning is dropped, and their call ids are replaced. */
export function historyFor(model: string, messages: Message[]): Message[] {
  let renamed = new Map<string, string>();
  return messages.map((message, position): Message => {
    if (message.role === "user") return { ...message, text: sendable(message.text) };
    if (message.role === "tool") {
      const results = message.results.map((it) => ({
        ...it,
        id: renamed.get(it.id) ?? it.id,
        output: sendable(it.output),
      }));
      return { role: "tool", results };
    }
    renamed = new Map();
    const text = message.calls.length > 0 ? message.text : sendable(message.text);
    if (message.native?.model === model) return { ...message, text };
    const calls = message.calls.map((call, index) => {
      const id = portableId(position, index);
      renamed.set(call.id, id);
      return { ...call, id };
    });
    return { role: "assistant", text, calls };
  });
}

/** What the model's own adapter stored with a message. */
export function nativeOf<T>(message: AssistantMessage, schema: z.ZodType<T>): T | undefined {
  return message.native && schema.safeParse(message.native.data).data;
}

export interface RawCall {
  id: string;
  name: string;
  json: string;
}

const argumentsSchema = z.record(z.string(), z.unknown());

function readArguments(json: string, wasCut: boolean): Pick<ToolCall, "arguments" | "broken"> {
  try {
    const parsed = argumentsSchema.safeParse(JSON.parse(json.trim() || (wasCut ? "" : "{}")));
    return parsed.success
      ? { arguments: parsed.data }
      : { arguments: {}, broken: "The arguments are not a JSON object." };
  } catch (error) {
    // Never repaired: half of a file would be written as if it were whole.
    const broken = wasCut
      ? "The arguments were cut off at the output limit. Send less in one call."
      : `The arguments are not valid JSON (${error instanceof Error ? error.message : error}).`;
    return { arguments: {}, broken };
  }
}

/** Calls that any provider will take back: each with an id of its own, a legal name and an object for arguments. */
export function readCalls(raw: RawCall[], hitCap: boolean): ToolCall[] {
  return raw.map(({ id, name, json }, index) => ({
    id: id && raw.findIndex((it) => it.id === id) === index ? id : `r${randomBytes(4).toString("hex")}`,
    name: name.replace(/[^\w-]/g, "_").slice(0, 64) || "unnamed",
    ...readArguments(json, hitCap && index === raw.length - 1),
  }));
}
