import { z } from "zod";
import { MALFORMED_CALL, ProviderError } from "../classify.ts";
import {
  type Adapter,
  type Answer,
  type Attempt,
  cacheMark,
  count,
  cutOff,
  modelName,
  type Tokens,
} from "./adapter.ts";
import { detailSchema, type nativeSchema, writeRequest } from "./chat-request.ts";
import { DONE } from "./events.ts";
import { type RawCall, readCalls } from "./history.ts";

const text = z.string().nullish();
const dollars = z.number().nonnegative().optional().catch(undefined);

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
  prompt_cache_hit_tokens: count,
  cached_tokens: count,
  cache_creation_input_tokens: count,
  completion_tokens_details: z.object({ reasoning_tokens: count }).nullish(),
  cost: dollars,
  is_byok: z.boolean().catch(false),
  cost_details: z.object({ upstream_inference_cost: dollars }).optional().catch(undefined),
});

const partSchema = z.object({ text, thinking: z.array(z.object({ text })).catch([]) });

const deltaSchema = z.object({
  // Mistral's reasoning models send a list of parts.
  content: z.union([z.string(), z.array(partSchema)]).nullish(),
  refusal: text,
  reasoning: text.catch(undefined),
  reasoning_content: text,
  reasoning_details: z.array(detailSchema).nullish(),
  tool_calls: z.array(callDeltaSchema).nullish(),
});

const chunkSchema = z.object({
  choices: z
    .array(
      z.object({
        delta: deltaSchema.nullish(),
        finish_reason: text,
        native_finish_reason: text,
        usage: usageSchema.nullish(),
        error: z.unknown().optional(),
      }),
    )
    .nullish(),
  usage: usageSchema.nullish(),
  x_groq: z.object({ usage: usageSchema.nullish() }).nullish(),
  model: modelName,
  error: z.unknown().optional(),
  base_resp: z.object({ status_code: z.number(), status_msg: text }).nullish(),
});

type StreamedCall = RawCall & { index: number | null | undefined; extra: unknown };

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

function readTokens(usage: z.infer<typeof usageSchema>, attempt: Attempt): Tokens {
  const cacheWritten = usage.prompt_tokens_details?.cache_write_tokens || usage.cache_creation_input_tokens;
  const apart = attempt.target.endpoint.dialect?.reasoningCountedApart
    ? (usage.completion_tokens_details?.reasoning_tokens ?? 0)
    : 0;
  return {
    input: usage.prompt_tokens,
    cached: usage.prompt_tokens_details?.cached_tokens || usage.prompt_cache_hit_tokens || usage.cached_tokens,
    cacheWritten,
    cacheWrittenForHour: cacheMark(attempt).cache_control?.ttl ? cacheWritten : 0,
    // Where thinking shows only in the total, it is billed all the same.
    output: Math.max(usage.completion_tokens + apart, usage.total_tokens - usage.prompt_tokens),
    charged: chargeOf(usage),
  };
}

/** A reply, as far as it has come. */
interface Draft {
  content: string;
  refusal: string;
  calls: StreamedCall[];
  native: z.infer<typeof nativeSchema>;
}

function addDelta(draft: Draft, delta: z.infer<typeof deltaSchema>): void {
  const { native } = draft;
  const think = (field: "reasoning" | "reasoning_content" | "thinking", piece: string | null | undefined) => {
    if (piece) native[field] = (native[field] ?? "") + piece;
  };
  for (const part of Array.isArray(delta.content) ? delta.content : [{ text: delta.content, thinking: [] }]) {
    draft.content += part.text ?? "";
    for (const piece of part.thinking) think("thinking", piece.text);
  }
  draft.refusal += delta.refusal ?? "";
  think("reasoning", delta.reasoning);
  think("reasoning_content", delta.reasoning_content);
  for (const piece of delta.reasoning_details ?? []) {
    native.reasoning_details ??= [];
    addDetail(native.reasoning_details, piece);
  }
  for (const piece of delta.tool_calls ?? []) addCallDelta(draft.calls, piece);
}

const isMalformed = (reason?: string | null) => /MALFORMED_FUNCTION_CALL|UNEXPECTED_TOOL_CALL/i.test(reason ?? "");

function finishOf(reason: string): Answer["finish"] {
  const message = `the reply ended with "${reason}"`;
  if (isMalformed(reason)) throw new ProviderError({ code: MALFORMED_CALL, message });
  if (/content_filter|refusal|safety|sensitive|recitation|prohibited/i.test(reason)) return "refusal";
  if (/error|insufficient_system_resource|context_window_exceeded/.test(reason)) throw new ProviderError(message);
  return /length|max_tokens/i.test(reason) ? "length" : "stop";
}

async function readStream(stream: AsyncIterable<unknown>, attempt: Attempt): Promise<Answer> {
  const draft: Draft = { content: "", refusal: "", calls: [], native: {} };
  let reason = "";
  let usage: z.infer<typeof usageSchema> | undefined;
  let servedBy: string | undefined;
  for await (const event of stream) {
    if (event === DONE) {
      // Snowflake names no reason. The usage shows that it is no gateway closing a stream that broke.
      if (usage) reason ||= usage.completion_tokens < attempt.cap ? "stop" : "length";
      continue;
    }
    const chunk = chunkSchema.parse(event);
    const choice = chunk.choices?.[0];
    if (chunk.base_resp?.status_code) throw new ProviderError({ message: chunk.base_resp.status_msg });
    // OpenRouter follows a reply that reached its cap with an error that says the same.
    const error = chunk.error ?? choice?.error;
    if (error && reason !== "length") throw new ProviderError(error);
    usage = [chunk.usage, choice?.usage, chunk.x_groq?.usage].find((it) => it?.prompt_tokens) ?? usage;
    servedBy = chunk.model || servedBy;
    if (choice?.finish_reason)
      reason = [choice.finish_reason, choice.native_finish_reason].find(isMalformed) ?? choice.finish_reason;
    if (choice?.delta) addDelta(draft, choice.delta);
    for (const piece of choice?.delta?.tool_calls ?? [])
      if (piece.function?.name) attempt.request.onCall?.(piece.function.name);
  }
  if (!reason) throw cutOff();

  const { content, refusal, calls, native } = draft;
  const finish = refusal ? "refusal" : finishOf(reason);
  const shown = withoutThinking(content);
  if (shown !== content) native.content = content;
  if (calls.some(({ extra }) => extra)) native.extras = calls.map(({ extra }) => extra);
  return {
    text: shown + refusal,
    calls: finish === "refusal" ? [] : readCalls(calls, finish === "length"),
    native,
    finish,
    tokens: usage && readTokens(usage, attempt),
    reasoned: Object.keys(native).length > 0 || Boolean(usage?.completion_tokens_details?.reasoning_tokens),
    servedBy,
  };
}

/** Chat Completions, in each provider's dialect. */
export const chat: Adapter = { path: "/chat/completions", write: writeRequest, read: readStream };
