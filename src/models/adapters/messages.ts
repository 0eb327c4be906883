import { z } from "zod";
import { ProviderError } from "../classify.ts";
import type { AssistantMessage, Image, Message } from "../types.ts";
import { type Adapter, type Answer, type Attempt, cacheMark, cutOff, imageParts, modelName } from "./adapter.ts";
import { DONE } from "./events.ts";
import { historyFor, nativeOf, readCalls } from "./history.ts";

const text = z.string().optional();
const count = z.number().nonnegative().nullish();

/** Loose, because thinking blocks must go back exactly as they came. */
const blockSchema = z.looseObject({ type: z.string(), text, thinking: text, signature: text, id: text, name: text });
const blocksSchema = z.array(blockSchema);
type Block = z.infer<typeof blockSchema>;

const usageSchema = z.object({
  input_tokens: count,
  output_tokens: count,
  cache_read_input_tokens: count,
  cache_creation_input_tokens: count,
  cache_creation: z.object({ ephemeral_1h_input_tokens: count }).nullish(),
});

const stopDetailsSchema = z.object({ category: z.string().nullish(), explanation: z.string().nullish() }).nullish();

const eventSchema = z.object({
  type: z.string().optional(),
  error: z.unknown().optional(),
  index: z.number().default(0),
  message: z.object({ model: modelName, usage: usageSchema.nullish() }).optional(),
  content_block: blockSchema.optional(),
  delta: z
    .object({
      text,
      thinking: text,
      signature: text,
      partial_json: text,
      stop_reason: z.string().nullish(),
      stop_details: stopDetailsSchema,
    })
    .optional(),
  usage: usageSchema.nullish(),
});

const budgets: Record<string, number> = { minimal: 1024, low: 2048, medium: 10_000, high: 24_000, xhigh: 32_000 };

/** Claude up to 4.5 takes a token budget, as do other makers' models behind this protocol. Later ones refuse it. */
function writeThinking({ traits, refused, reasoning, cap }: Attempt) {
  if (reasoning?.effort === "none")
    return { thinking: { type: traits.thinksBetweenTools ? "between_tools" : "disabled" } };
  if (traits.adaptive && !refused.has("thinking")) {
    // Hidden thinking streams only pings, which not every gateway passes on.
    const thinking = { type: "adaptive", display: "summarized" };
    return { thinking, output_config: reasoning && { effort: reasoning.effort } };
  }
  if (!reasoning) return {};
  // The budget counts against the cap, and the reply needs room too.
  const budget = Math.min(Math.max(reasoning.budget ?? budgets[reasoning.effort] ?? cap, 1024), Math.floor(cap * 0.75));
  return budget < 1024 ? {} : { thinking: { type: "enabled", budget_tokens: budget } };
}

function writeAssistant(message: AssistantMessage): object[] {
  const blocks = nativeOf(message, blocksSchema);
  const calls = message.calls.map((call) => ({
    type: "tool_use",
    id: call.id,
    name: call.name,
    input: call.arguments,
  }));
  if (!blocks?.length) return [...(message.text.trim() ? [{ type: "text", text: message.text }] : []), ...calls];
  return blocks.flatMap((block): object | object[] => (block.type === "tool_use" ? calls.splice(0, 1) : block));
}

function writeParts(text: string, images: Image[] | undefined, attempt: Attempt): object[] {
  const shown = imageParts(images, attempt).flatMap(({ label, type, data }) => [
    { type: "text", text: label },
    { type: "image", source: { type: "base64", media_type: type, data } },
  ]);
  return [{ type: "text", text }, ...shown];
}

function writeContent(message: Message, attempt: Attempt): object[] {
  if (message.role === "assistant") return writeAssistant(message);
  if (message.role === "user") return writeParts(message.text, message.images, attempt);
  return message.results.map((it) => ({
    type: "tool_result",
    tool_use_id: it.id,
    content: it.images?.length ? writeParts(it.output, it.images, attempt) : it.output,
    is_error: it.isError,
  }));
}

function writeMessages(history: Message[], attempt: Attempt) {
  const turns: { role: "user" | "assistant"; content: object[] }[] = [];
  for (const message of history) {
    const role = message.role === "assistant" ? "assistant" : "user";
    const last = turns.at(-1);
    if (last?.role === role) last.content.push(...writeContent(message, attempt));
    else turns.push({ role, content: writeContent(message, attempt) });
  }
  // The last mark writes the cache. The one before reads the previous turn's, however many blocks lie between.
  for (const { content } of turns.filter(({ role }) => role === "user").slice(-2)) {
    content.push({ ...content.pop(), ...cacheMark(attempt) });
  }
  return turns;
}

function writeRequest(attempt: Attempt) {
  const { target, request, cap } = attempt;
  return {
    model: target.model,
    tools: request.tools.map(({ name, description, parameters }) => ({ name, description, input_schema: parameters })),
    // This mark lets runs of one profile share the tools and the system prompt.
    system: request.system.trim() ? [{ type: "text", text: request.system, ...cacheMark(attempt) }] : undefined,
    messages: writeMessages(historyFor(target.name, request.messages), attempt),
    max_tokens: cap,
    ...writeThinking(attempt),
    stream: true,
  };
}

/** Blank text, unsigned thinking and thinking that ends a turn are refused. A call is stored once, in neutral form. */
function replayable(blocks: Block[]): Block[] {
  const kept = blocks.filter((it) => (it.type === "text" ? it.text?.trim() : it.type !== "thinking" || it.signature));
  const end = kept.findLastIndex(({ type }) => !type.endsWith("thinking")) + 1;
  return kept.slice(0, end).map((block) => (block.type === "tool_use" ? { type: block.type } : block));
}

async function readStream(stream: AsyncIterable<unknown>, { request }: Attempt): Promise<Answer> {
  const parts = new Map<number, { block: Block; json: string }>();
  const used = { fresh: 0, cached: 0, cacheWritten: 0, cacheWrittenForHour: 0, output: 0 };
  let reason: string | undefined;
  let why: z.infer<typeof stopDetailsSchema>;
  let servedBy: string | undefined;
  let ended = false;
  for await (const raw of stream) {
    if (raw === DONE) continue;
    const { type, error, index, message, content_block, delta, usage = message?.usage } = eventSchema.parse(raw);
    if (error) throw new ProviderError(error);
    if (type === "message_start") {
      // A gateway that retries by itself starts again within one stream.
      parts.clear();
      servedBy = message?.model;
    }
    if (content_block) parts.set(index, { block: content_block, json: "" });
    if (content_block?.name) request.onCall?.(content_block.name);
    const part = parts.get(index);
    if (part && type === "content_block_delta") {
      part.json += delta?.partial_json ?? "";
      for (const field of ["text", "thinking", "signature"] as const) {
        if (delta?.[field]) part.block[field] = (part.block[field] ?? "") + delta[field];
      }
    }
    // Counts are running totals, and a later event may leave some out.
    used.fresh = usage?.input_tokens || used.fresh;
    used.cached = usage?.cache_read_input_tokens || used.cached;
    used.cacheWritten = usage?.cache_creation_input_tokens || used.cacheWritten;
    used.cacheWrittenForHour = usage?.cache_creation?.ephemeral_1h_input_tokens || used.cacheWrittenForHour;
    used.output = usage?.output_tokens || used.output;
    reason = delta?.stop_reason ?? reason;
    why = delta?.stop_details ?? why;
    ended ||= type === "message_stop";
  }
  if (!ended || !reason) throw cutOff();
  if (reason === "model_context_window_exceeded") throw new ProviderError(reason);

  const all = [...parts.values()];
  const kept = reason === "refusal" ? [] : all;
  const calls = kept
    .filter(({ block }) => block.type === "tool_use")
    .map(({ block, json }) => ({ id: block.id ?? "", name: block.name ?? "", json }));
  const { fresh, ...counts } = used;
  const input = fresh + counts.cached + counts.cacheWritten;
  const grounds = reason === "refusal" ? [why?.category, why?.explanation].filter(Boolean).join(": ") : "";
  return {
    text: [...all.map(({ block }) => block.text), grounds].filter(Boolean).join("\n\n"),
    calls: readCalls(calls, reason === "max_tokens"),
    native: replayable(kept.map(({ block }) => block)),
    finish: reason === "refusal" ? "refusal" : reason === "max_tokens" ? "length" : "stop",
    tokens: input > 0 ? { input, ...counts } : undefined,
    reasoned: all.some(({ block }) => block.type.endsWith("thinking")),
    servedBy,
  };
}

/** Anthropic's Messages API, with prompt caching. */
export const messages: Adapter = { path: "/v1/messages", write: writeRequest, read: readStream };
