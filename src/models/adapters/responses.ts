import { z } from "zod";
import { ProviderError } from "../classify.ts";
import type { AssistantMessage, Image, ToolCall } from "../types.ts";
import {
  type Adapter,
  type Answer,
  type Attempt,
  count,
  cutOff,
  imageParts,
  modelName,
  promptCacheKey,
} from "./adapter.ts";
import { DONE } from "./events.ts";
import { historyFor, nativeOf, readCalls } from "./history.ts";

/** Loose, because an item goes back with all its fields, such as a message's `phase`. */
const itemSchema = z.looseObject({
  type: z.string(),
  id: z.string().optional(),
  call_id: z.string().optional(),
  name: z.string().optional(),
  arguments: z.string().optional(),
  encrypted_content: z.string().nullish(),
  content: z.array(z.looseObject({ text: z.string().optional(), refusal: z.string().optional() })).nullish(),
});
const itemsSchema = z.array(itemSchema);
type Item = z.infer<typeof itemSchema>;

const responseSchema = z.object({
  model: modelName,
  output: itemsSchema.nullish(),
  error: z.unknown().optional(),
  incomplete_details: z.object({ reason: z.string().nullish() }).nullish(),
  usage: z
    .object({
      input_tokens: count,
      output_tokens: count,
      input_tokens_details: z.object({ cached_tokens: count, cache_write_tokens: count }).nullish(),
    })
    .nullish(),
});
const eventSchema = z.looseObject({ type: z.string().optional() });

const writeCall = (call: ToolCall) => ({
  type: "function_call",
  call_id: call.id,
  name: call.name,
  arguments: JSON.stringify(call.arguments),
});

function writeAssistant(message: AssistantMessage): object[] {
  const items = nativeOf(message, itemsSchema);
  const calls = message.calls.map(writeCall);
  if (!items?.length) return [...(message.text ? [{ role: "assistant", content: message.text }] : []), ...calls];
  return items.map((item) => (item.type === "function_call" ? { id: item.id, ...calls.shift() } : item));
}

function writeContent(text: string, images: Image[] | undefined, attempt: Attempt) {
  const shown = imageParts(images, attempt).flatMap(({ label, url }) => [
    { type: "input_text", text: label },
    { type: "input_image", image_url: url, detail: "auto" },
  ]);
  return shown.length > 0 ? [{ type: "input_text", text }, ...shown] : text;
}

function writeRequest(attempt: Attempt) {
  const { target, request, cap, reasoning, traits, refused } = attempt;
  const input = historyFor(target.name, request.messages).flatMap((message): object[] => {
    if (message.role === "user")
      return [{ role: "user", content: writeContent(message.text, message.images, attempt) }];
    if (message.role === "assistant") return writeAssistant(message);
    return message.results.map(({ id, output, images }) => ({
      type: "function_call_output",
      call_id: id,
      output: writeContent(output, images, attempt),
    }));
  });
  const reasons = !traits.neverReasons;
  return {
    model: target.model,
    instructions: request.system,
    // Strict mode, the default here, would make every optional argument required.
    tools: request.tools.map(({ name, description, parameters }) => ({
      type: "function",
      name,
      description,
      parameters,
      strict: false,
    })),
    input,
    max_output_tokens: cap,
    reasoning: reasons && reasoning ? { effort: reasoning.effort } : undefined,
    include: reasons && !refused.has("encrypted_content") ? ["reasoning.encrypted_content"] : undefined,
    prompt_cache_key: promptCacheKey(attempt),
    store: false,
    stream: true,
  };
}

/** Reasoning is refused without its content or the item that follows it. A call is stored once, in neutral form. */
function replayable(items: Item[]): Item[] {
  const end = items.findLastIndex(({ type }) => type !== "reasoning") + 1;
  return items
    .slice(0, end)
    .filter((item) => item.type !== "reasoning" || item.encrypted_content || item.content?.length)
    .map((item) => (item.type === "function_call" ? { type: item.type, id: item.id } : item));
}

function readResponse({ model, incomplete_details, usage }: z.infer<typeof responseSchema>, output: Item[]): Answer {
  const parts = output.flatMap((item) => (item.type === "message" ? (item.content ?? []) : []));
  const refused = incomplete_details?.reason === "content_filter" || parts.some(({ refusal }) => refusal);
  const hitCap = !refused && Boolean(incomplete_details);
  const items = refused ? [] : output;
  const calls = items
    .filter(({ type }) => type === "function_call")
    .map((item) => ({ id: item.call_id ?? "", name: item.name ?? "", json: item.arguments ?? "" }));
  return {
    text: parts.map((part) => part.text ?? part.refusal ?? "").join("\n\n"),
    calls: readCalls(calls, hitCap),
    native: replayable(items),
    finish: refused ? "refusal" : hitCap ? "length" : "stop",
    reasoned: output.some(({ type }) => type === "reasoning"),
    servedBy: model,
    tokens: usage?.input_tokens
      ? {
          input: usage.input_tokens,
          cached: usage.input_tokens_details?.cached_tokens ?? 0,
          cacheWritten: usage.input_tokens_details?.cache_write_tokens ?? 0,
          output: usage.output_tokens,
        }
      : undefined,
  };
}

async function readStream(stream: AsyncIterable<unknown>, { request }: Attempt): Promise<Answer> {
  const finished: Item[] = [];
  let answer: Answer | undefined;
  // Read to the very end: leaving early would close the connection.
  for await (const raw of stream) {
    if (raw === DONE) continue;
    const event = eventSchema.parse(raw);
    if (event.type === "error" || event.error) throw new ProviderError(event);
    if (event.type === "response.failed")
      throw new ProviderError(responseSchema.parse(event.response).error ?? event.type);
    const begun = event.type === "response.output_item.added" && itemSchema.safeParse(event.item).data?.name;
    if (begun) request.onCall?.(begun);
    if (event.type === "response.output_item.done") finished.push(itemSchema.parse(event.item));
    if (event.type === "response.completed" || event.type === "response.incomplete") {
      const response = responseSchema.parse(event.response);
      answer = readResponse(response, response.output?.length ? response.output : finished);
    }
  }
  if (!answer) throw cutOff();
  return answer;
}

/** OpenAI's Responses API, with nothing stored on their side. */
export const responses: Adapter = { path: "/responses", write: writeRequest, read: readStream };
