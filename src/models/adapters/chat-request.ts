import { z } from "zod";
import { imagesOf } from "../images.ts";
import type { AssistantMessage, Message } from "../types.ts";
import { type Attempt, cacheMark, imageParts, promptCacheKey } from "./adapter.ts";
import { historyFor, nativeOf } from "./history.ts";

export const detailSchema = z.record(z.string(), z.unknown());

/** What a model gets back with each of its turns. */
export const nativeSchema = z.object({
  /** The reply with its `<think>` part. */
  content: z.string().optional(),
  reasoning: z.string().optional(),
  reasoning_content: z.string().optional(),
  /** Mistral's, which goes back as a part of the content. */
  thinking: z.string().optional(),
  reasoning_details: z.array(detailSchema).optional(),
  /** Each call's `extra_content`, by the call's position. */
  extras: z.array(z.unknown()).optional(),
});

/** Google's documented stand-in for calls that another model made. */
const foreignSignature = { google: { thought_signature: "skip_thought_signature_validator" } };

function writeAssistant(message: AssistantMessage, { target, refused }: Attempt) {
  const { dialect = {} } = target.endpoint;
  const native = nativeOf(message, nativeSchema);
  const thought = refused.has("past reasoning") ? undefined : native;
  const parts = thought?.thinking && [
    { type: "thinking", thinking: [{ type: "text", text: thought.thinking }] },
    ...(message.text ? [{ type: "text", text: message.text }] : []),
  ];
  const calls = message.calls.map((call, index) => ({
    id: call.id,
    type: "function",
    function: { name: call.name, arguments: JSON.stringify(call.arguments) },
    extra_content:
      native?.extras?.[index] ?? (dialect.needsThoughtSignature && index === 0 ? foreignSignature : undefined),
  }));
  return {
    role: "assistant",
    content: parts || (native?.content ?? (message.text || null)),
    // Beside the details, this is only a copy of their text.
    reasoning: native?.reasoning_details ? undefined : thought?.reasoning,
    reasoning_content: thought?.reasoning_content ?? (dialect.needsReasoningContent && ""),
    reasoning_details: native?.reasoning_details,
    tool_calls: calls.length > 0 ? calls : undefined,
  };
}

function writeUser({ text, images }: Extract<Message, { role: "user" }>, attempt: Attempt) {
  const shown = imageParts(images, attempt).flatMap(({ label, url }) => [
    { type: "text", text: label },
    { type: "image_url", image_url: { url } },
  ]);
  return { role: "user", content: shown.length > 0 ? [{ type: "text", text }, ...shown] : text };
}

/** In this protocol only a user's message can hold an image. */
function withImagesAfter(message: Message): Message[] {
  const images = message.role === "tool" ? imagesOf(message) : [];
  return images.length > 0 ? [message, { role: "user", text: "The images in those results:", images }] : [message];
}

function writeMessages(attempt: Attempt) {
  const { target, request, traits } = attempt;
  const history = historyFor(target.name, request.messages).flatMap(withImagesAfter);
  const turns = history.flatMap((message, index): { role: string; content: unknown }[] => {
    if (message.role === "assistant") return [writeAssistant(message, attempt)];
    if (message.role === "tool")
      return message.results.map((it) => ({ role: "tool", tool_call_id: it.id, content: it.output }));
    const needsBridge = target.endpoint.dialect?.noUserAfterTool && history[index - 1]?.role === "tool";
    return [...(needsBridge ? [{ role: "assistant", content: "Noted." }] : []), writeUser(message, attempt)];
  });
  const messages = [{ role: "system", content: request.system }, ...turns];
  const mark = cacheMark(attempt);
  if (traits.family !== "claude" || !mark.cache_control) return messages;
  // Claude caches only up to a mark: the system prompt, the end of the previous request, and the end of this one.
  const marked = [0, messages.findLastIndex(({ role }) => role === "assistant") - 1, messages.length - 1];
  return messages.map((message, index) => {
    if (message.role === "assistant") return message;
    const parts = Array.isArray(message.content) ? message.content : [{ type: "text", text: message.content }];
    return { ...message, content: parts.with(-1, { ...parts.at(-1), ...(marked.includes(index) && mark) }) };
  });
}

export function writeRequest(attempt: Attempt) {
  const { target, request, cap, reasoning, refused } = attempt;
  const { dialect = {} } = target.endpoint;
  const tools = request.tools.map(({ name, description, parameters }) => ({
    type: "function",
    function: { name, description, parameters },
  }));
  return {
    model: dialect.publisher && !target.model.includes("/") ? `${dialect.publisher}/${target.model}` : target.model,
    tools: tools.length > 0 ? tools : undefined,
    messages: writeMessages(attempt),
    [refused.has("max_tokens") ? "max_completion_tokens" : (dialect.capField ?? "max_tokens")]: cap,
    ...(reasoning &&
      (dialect.nestedEffort ? { reasoning: { effort: reasoning.effort } } : { reasoning_effort: reasoning.effort })),
    prompt_cache_key: promptCacheKey(attempt),
    stream: true,
    return_progress: dialect.reportsProgress,
    stream_options: dialect.noStreamOptions || refused.has("stream_options") ? undefined : { include_usage: true },
  };
}
