import Anthropic from "@anthropic-ai/sdk";
import { z } from "zod";
import { ProviderError } from "../classify.ts";
import type { Endpoint } from "../targets.ts";
import type { AssistantMessage, Message } from "../types.ts";
import { type Adapter, type Answer, type Attempt, clientOptions, cutOff } from "./adapter.ts";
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
});

const eventSchema = z.object({
  type: z.string(),
  index: z.number().default(0),
  message: z.object({ usage: usageSchema.nullish() }).optional(),
  content_block: blockSchema.optional(),
  delta: z
    .object({ text, thinking: text, signature: text, partial_json: text, stop_reason: z.string().nullish() })
    .optional(),
  usage: usageSchema.nullish(),
});

const cacheMark = { cache_control: { type: "ephemeral" } };
const budgets: Record<string, number> = { minimal: 1024, low: 2048, medium: 10_000 };

/** Claude up to 4.5 takes a token budget, as do other makers' models behind this protocol. Later ones refuse it. */
function takesBudget(model: string): boolean {
  return !model.includes("claude") || /claude-(3|[a-z]+-4(-[015])?(-\d{8})?$)/.test(model);
}

function writeThinking({ target, reasoning, cap }: Attempt) {
  if (!reasoning) return {};
  if (reasoning.effort === "none") return { thinking: { type: "disabled" } };
  if (!takesBudget(target.model)) {
    const effort = reasoning.effort === "minimal" ? "low" : reasoning.effort;
    // Hidden thinking streams nothing, and would look like a stall.
    return { thinking: { type: "adaptive", display: "summarized" }, output_config: { effort } };
  }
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

function writeContent(message: Message): object[] {
  if (message.role === "assistant") return writeAssistant(message);
  if (message.role === "user") return [{ type: "text", text: message.text }];
  return message.results.map((it) => ({
    type: "tool_result",
    tool_use_id: it.id,
    content: it.output,
    is_error: it.isError,
  }));
}

function writeMessages(history: Message[]) {
  const messages: { role: "user" | "assistant"; content: object[] }[] = [];
  for (const message of history) {
    const role = message.role === "assistant" ? "assistant" : "user";
    const last = messages.at(-1);
    if (last?.role === role) last.content.push(...writeContent(message));
    else messages.push({ role, content: writeContent(message) });
  }
  // The last mark writes the cache. The one before reads the previous turn's, however many blocks lie between.
  for (const { content } of messages.filter(({ role }) => role === "user").slice(-2)) {
    content.push({ ...content.pop(), ...cacheMark });
  }
  return messages;
}

function writeRequest(attempt: Attempt) {
  const { target, request, cap } = attempt;
  return {
    model: target.model,
    tools: request.tools.map(({ name, description, parameters }) => ({ name, description, input_schema: parameters })),
    // This mark lets runs of one profile share the tools and the system prompt.
    system: request.system.trim() ? [{ type: "text", text: request.system, ...cacheMark }] : undefined,
    messages: writeMessages(historyFor(target.name, request.messages)),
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

async function readStream(stream: AsyncIterable<unknown>, onEvent: () => void): Promise<Answer> {
  const parts = new Map<number, { block: Block; json: string }>();
  const used = { fresh: 0, cached: 0, cacheWritten: 0, output: 0 };
  let reason: string | undefined;
  let ended = false;
  for await (const raw of stream) {
    onEvent();
    const { type, index, message, content_block, delta, usage = message?.usage } = eventSchema.parse(raw);
    if (content_block) parts.set(index, { block: content_block, json: "" });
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
    used.output = usage?.output_tokens || used.output;
    reason = delta?.stop_reason ?? reason;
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
  return {
    text: all.flatMap(({ block }) => block.text || []).join("\n\n"),
    calls: readCalls(calls, reason === "max_tokens"),
    native: replayable(kept.map(({ block }) => block)),
    finish: reason === "refusal" ? "refusal" : reason === "max_tokens" ? "length" : "stop",
    tokens: input > 0 ? { input, ...counts } : undefined,
  };
}

class AnthropicClient extends Anthropic {
  declare private _options: { defaultHeaders?: unknown };

  constructor({ baseURL, apiKey }: Endpoint) {
    super({ ...clientOptions, baseURL, apiKey, streamIdleTimeout: null, openTelemetry: false });
    // The SDK would send the process's ANTHROPIC_CUSTOM_HEADERS to any host.
    this._options.defaultHeaders = undefined;
  }
}

/** Anthropic's Messages API, with prompt caching. */
export function createAdapter(endpoint: Endpoint): Adapter {
  const client = new AnthropicClient(endpoint);
  return async (attempt) => {
    const options = { body: writeRequest(attempt), stream: true, signal: attempt.signal };
    return readStream(await client.post<AsyncIterable<unknown>>("/v1/messages", options), attempt.onEvent);
  };
}
