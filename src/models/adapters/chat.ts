import { z } from "zod";
import { ProviderError } from "../classify.ts";
import type { ChatDialect } from "../providers.ts";
import type { Endpoint } from "../targets.ts";
import type { AssistantMessage } from "../types.ts";
import { type Adapter, type Answer, type Attempt, count, cutOff, type Tokens } from "./adapter.ts";
import { historyFor, nativeOf, type RawCall, readCalls } from "./history.ts";
import { OpenAIClient } from "./openai-client.ts";

const text = z.string().nullish();
const dollars = z.number().nonnegative().optional().catch(undefined);
const detailSchema = z.record(z.string(), z.unknown());

const nativeSchema = z.object({
  /** The reply with its `<think>` part. */
  content: z.string().optional(),
  reasoning_content: z.string().optional(),
  reasoning_details: z.array(detailSchema).optional(),
  /** Each call's `extra_content`, by the call's position. */
  extras: z.array(z.unknown()).optional(),
});

const callDeltaSchema = z.object({
  index: z.number().nullish(),
  id: text,
  function: z.object({ name: text, arguments: text }).nullish(),
  extra_content: z.unknown().optional(),
});

const usageSchema = z.object({
  prompt_tokens: count,
  completion_tokens: count,
  total_tokens: count,
  prompt_tokens_details: z.object({ cached_tokens: count, cache_write_tokens: count }).nullish(),
  completion_tokens_details: z.object({ reasoning_tokens: count }).nullish(),
  cost: dollars,
  is_byok: z.boolean().catch(false),
  cost_details: z.object({ upstream_inference_cost: dollars }).optional().catch(undefined),
});

const deltaSchema = z.object({
  // Mistral's reasoning models send a list of parts.
  content: z
    .union([text, z.array(z.object({ text })).transform((parts) => parts.map((it) => it.text ?? "").join(""))])
    .optional(),
  refusal: text,
  reasoning_content: text,
  reasoning_details: z.array(detailSchema).nullish(),
  tool_calls: z.array(callDeltaSchema).nullish(),
});

const chunkSchema = z.object({
  choices: z
    .array(z.object({ delta: deltaSchema.nullish(), finish_reason: text, error: z.unknown().optional() }))
    .nullish(),
  usage: usageSchema.nullish(),
  base_resp: z.object({ status_code: z.number(), status_msg: text }).nullish(),
});

type StreamedCall = RawCall & { index: number | null | undefined; extra: unknown };

/** Google's documented stand-in for calls that another model made. */
const foreignSignature = { google: { thought_signature: "skip_thought_signature_validator" } };

function writeAssistant(message: AssistantMessage, dialect: ChatDialect) {
  const native = nativeOf(message, nativeSchema);
  const calls = message.calls.map((call, index) => ({
    id: call.id,
    type: "function",
    function: { name: call.name, arguments: JSON.stringify(call.arguments) },
    extra_content:
      native?.extras?.[index] ?? (dialect.needsThoughtSignature && index === 0 ? foreignSignature : undefined),
  }));
  return {
    role: "assistant",
    content: native?.content ?? (message.text || null),
    reasoning_content: native?.reasoning_content ?? (dialect.needsReasoningContent && ""),
    reasoning_details: native?.reasoning_details,
    tool_calls: calls.length > 0 ? calls : undefined,
  };
}

function writeRequest({ target, request, cap, reasoning }: Attempt) {
  const { dialect = {} } = target.endpoint;
  const history = historyFor(target.name, request.messages);
  const messages = history.flatMap((message, index): object[] => {
    if (message.role === "assistant") return [writeAssistant(message, dialect)];
    if (message.role === "tool")
      return message.results.map((it) => ({ role: "tool", tool_call_id: it.id, content: it.output }));
    const needsBridge = dialect.noUserAfterTool && history[index - 1]?.role === "tool";
    return [
      ...(needsBridge ? [{ role: "assistant", content: "Noted." }] : []),
      { role: "user", content: message.text },
    ];
  });
  const tools = request.tools.map(({ name, description, parameters }) => ({
    type: "function",
    function: { name, description, parameters },
  }));
  return {
    model: target.model,
    tools: tools.length > 0 ? tools : undefined,
    messages: [{ role: "system", content: request.system }, ...messages],
    [dialect.capField ?? "max_tokens"]: cap,
    ...(reasoning &&
      (dialect.nestedEffort ? { reasoning: { effort: reasoning.effort } } : { reasoning_effort: reasoning.effort })),
    ...(dialect.cacheOptIn && target.model.startsWith(dialect.cacheOptIn) && { cache_control: { type: "ephemeral" } }),
    stream: true,
    return_progress: dialect.reportsProgress,
    stream_options: dialect.noStreamOptions ? undefined : { include_usage: true },
  };
}

/** Gemini sends whole calls with no index, and some servers give every call the same index. */
function addCallDelta(calls: StreamedCall[], delta: z.infer<typeof callDeltaSchema>): void {
  let call = calls.findLast(({ index }) => index === delta.index);
  const name = delta.function?.name;
  const isAnother = name && call?.name && (delta.id ? delta.id !== call.id : typeof delta.index !== "number");
  if (!call || isAnother) {
    call = { index: delta.index, id: "", name: "", json: "", extra: null };
    calls.push(call);
  }
  call.id ||= delta.id ?? "";
  call.name ||= name ?? "";
  call.json += delta.function?.arguments ?? "";
  call.extra ??= delta.extra_content ?? null;
}

/** A reasoning block streams in pieces, and its signature holds only for the whole. */
function addDetail(details: Record<string, unknown>[], piece: Record<string, unknown>): void {
  const last = details.at(-1);
  const field = piece.type === "reasoning.text" ? "text" : piece.type === "reasoning.summary" ? "summary" : undefined;
  if (!last || !field || last.type !== piece.type || last.index !== piece.index || last.signature) details.push(piece);
  else Object.assign(last, piece, { [field]: `${last[field] ?? ""}${piece[field] ?? ""}` });
}

/** Only a leading block is thought. Further on, the tag is something that the model is talking about. */
function withoutThinking(content: string): string {
  return content.replace(/^(?:\s*<think>[\s\S]*?(?:<\/think>|$))+\s*/, "");
}

/**
 * With the user's own provider key, OpenRouter's `cost` is only its fee, and the provider bills the rest. Without one,
 * the upstream cost is a part of `cost`.
 */
function chargeOf({ cost, is_byok, cost_details }: z.infer<typeof usageSchema>): number | undefined {
  if (!is_byok) return cost;
  const upstream = cost_details?.upstream_inference_cost;
  return upstream === undefined ? undefined : upstream + (cost ?? 0);
}

function readTokens(usage: z.infer<typeof usageSchema>, dialect: ChatDialect): Tokens {
  const apart = dialect.reasoningCountedApart ? (usage.completion_tokens_details?.reasoning_tokens ?? 0) : 0;
  return {
    input: usage.prompt_tokens,
    cached: usage.prompt_tokens_details?.cached_tokens ?? 0,
    cacheWritten: usage.prompt_tokens_details?.cache_write_tokens ?? 0,
    // Where thinking shows only in the total, it is billed all the same.
    output: Math.max(usage.completion_tokens + apart, usage.total_tokens - usage.prompt_tokens),
    charged: chargeOf(usage),
  };
}

async function readStream(stream: AsyncIterable<unknown>, { target, onEvent }: Attempt): Promise<Answer> {
  const native: z.infer<typeof nativeSchema> = {};
  const calls: StreamedCall[] = [];
  let content = "";
  let refusal = "";
  let reason: string | undefined;
  let tokens: Tokens | undefined;
  for await (const event of stream) {
    onEvent();
    const { choices, usage, base_resp } = chunkSchema.parse(event);
    if (base_resp?.status_code) throw new ProviderError({ message: base_resp.status_msg });
    if (usage?.prompt_tokens) tokens = readTokens(usage, target.endpoint.dialect ?? {});
    const { delta, finish_reason, error } = choices?.[0] ?? {};
    if (error) throw new ProviderError(error);
    reason = finish_reason || reason;
    content += delta?.content ?? "";
    refusal += delta?.refusal ?? "";
    if (delta?.reasoning_content) native.reasoning_content = (native.reasoning_content ?? "") + delta.reasoning_content;
    for (const piece of delta?.reasoning_details ?? []) {
      native.reasoning_details ??= [];
      addDetail(native.reasoning_details, piece);
    }
    for (const piece of delta?.tool_calls ?? []) addCallDelta(calls, piece);
  }
  if (!reason) throw cutOff();
  if (reason === "error" || reason === "insufficient_system_resource")
    throw new ProviderError(`the reply ended with "${reason}"`);

  const shown = withoutThinking(content);
  if (shown !== content) native.content = content;
  if (calls.some(({ extra }) => extra)) native.extras = calls.map(({ extra }) => extra);
  if (refusal || reason === "content_filter")
    return { text: shown + refusal, calls: [], native, finish: "refusal", tokens };
  const hitCap = reason === "length" || reason === "model_length";
  return { text: shown, calls: readCalls(calls, hitCap), native, finish: hitCap ? "length" : "stop", tokens };
}

/** Chat Completions. The body goes through `post`, as each provider adds fields that OpenAI's types lack. */
export function createAdapter(endpoint: Endpoint): Adapter {
  const client = new OpenAIClient(endpoint);
  return async (attempt) => {
    const options = { body: writeRequest(attempt), stream: true, signal: attempt.signal };
    return readStream(await client.post<AsyncIterable<unknown>>("/chat/completions", options), attempt);
  };
}
