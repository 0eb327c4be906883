import { z } from "zod";
import type { SeenMessage } from "./script.ts";
import {
  addResult,
  checkCalls,
  demand,
  digest,
  halves,
  objectSchema,
  randomId,
  textSchema,
  type Wire,
} from "./wire.ts";

/** Parsing drops `cache_control`, so moving a mark does not count as changing the prefix. */
const blockSchema = z.object({
  type: z.string(),
  text: z.string().optional(),
  id: z.string().default(""),
  name: z.string().default(""),
  input: objectSchema.optional(),
  tool_use_id: z.string().default(""),
  content: textSchema,
  is_error: z.boolean().default(false),
  thinking: z.string().optional(),
  signature: z.string().optional(),
});
const contentSchema = z.union([
  z.array(blockSchema),
  z.string().transform((text) => [blockSchema.parse({ type: "text", text })]),
]);

const bodySchema = z.looseObject({
  system: textSchema,
  messages: z.array(z.object({ role: z.enum(["user", "assistant", "system"]), content: contentSchema })).min(1),
  tools: z
    .array(z.object({ name: z.string(), description: z.string().default(""), input_schema: objectSchema.optional() }))
    .default([]),
  max_tokens: z.int().positive(),
  thinking: z.object({ type: z.string(), budget_tokens: z.int().min(1024).optional() }).optional(),
  output_config: z.object({ effort: z.string().optional() }).optional(),
});
type Body = z.infer<typeof bodySchema>;

const errorTypes: Record<number, string> = {
  400: "invalid_request_error",
  401: "authentication_error",
  402: "billing_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  529: "overloaded_error",
};

/** For each message, and for the next one, a digest of all that comes before it. */
function prefixes({ system, tools, messages }: Body): string[] {
  const digests = [digest(system, tools)];
  for (const message of messages) digests.push(digest(digests.at(-1), message));
  return digests;
}

const sign = (model: string, thinking: string | undefined, prefix: string | undefined) =>
  `${digest(model, thinking)}.${prefix}`;

function checkOptions(body: Body, raw: unknown, model: string): void {
  const { thinking } = body;
  const isOld = /claude-(3|\w+-4-[015]\b)/.test(model);
  if (thinking?.type === "adaptive") demand(!isOld, "adaptive thinking is not supported on this model");
  if (thinking?.budget_tokens) {
    demand(isOld || !model.includes("claude"), '"thinking.type.enabled" is not supported for this model.');
    demand(thinking.budget_tokens < body.max_tokens, "`max_tokens` must be greater than `thinking.budget_tokens`.");
  }
  if (thinking?.type === "disabled") {
    demand(!/fable|(sonnet|opus)-5-\d/.test(model), '"thinking.type.disabled" is not supported for this model.');
  }
  if (thinking?.type === "between_tools") {
    demand(model.includes("sonnet-5-5"), '"thinking.type.between_tools" is not supported for this model.');
  }
  demand(
    body.output_config?.effort !== "xhigh" || !model.includes("4-6"),
    "This model does not support effort level 'xhigh'. Supported levels: high, low, max, medium.",
  );
  for (const field of ["temperature", "top_p", "max_completion_tokens", "reasoning_effort"]) {
    demand(!(field in body), `${field}: Extra inputs are not permitted`);
  }
  demand(
    JSON.stringify(raw).split('"cache_control":').length <= 5,
    "A maximum of 4 blocks with cache_control may be provided.",
  );
}

function checkMessages(body: Body, model: string): void {
  const before = prefixes(body);
  demand(body.messages.at(-1)?.role === "user", "The conversation must end with a user message.");
  for (const [index, { content }] of body.messages.entries()) {
    const at = `messages.${index}`;
    demand(content.length > 0, `${at}: all messages must have non-empty content`);
    demand(
      content.at(-1)?.type !== "thinking",
      `${at}: The final block in an assistant message cannot be \`thinking\`.`,
    );
    for (const { type, text, input, thinking, signature } of content) {
      if (type === "text") demand(text?.trim(), `${at}: text content blocks must contain non-whitespace text`);
      else if (type === "tool_use") demand(input, `${at}: tool_use.input: Field required`);
      else if (type === "thinking") {
        demand(signature?.startsWith(sign(model, thinking, "")), `${at}: Invalid \`signature\` in \`thinking\` block`);
        demand(
          signature === sign(model, thinking, before[index]),
          `${at}: The block is bound to a different conversation`,
        );
      } else demand(type === "tool_result" || type === "image", `${at}: unknown block type '${type}'`);
    }
  }
}

function blockEvents(index: number, content_block: object, deltas: object[]) {
  return [
    { type: "content_block_start", index, content_block },
    ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
    { type: "content_block_stop", index },
  ];
}

export const messages: Wire = {
  read(raw, { strict, model }) {
    const body = bodySchema.parse(raw);
    if (strict) {
      checkOptions(body, raw, model);
      checkMessages(body, model);
    }
    const seen: SeenMessage[] = [];
    for (const { role, content } of body.messages) {
      if (role === "assistant") {
        const calls = content.flatMap(({ id, name, input }) => (input ? [{ id, name, arguments: input }] : []));
        seen.push({ role, text: content.map(({ text }) => text ?? "").join(""), calls });
      }
      for (const block of role === "user" ? content : []) {
        if (block.type === "tool_result")
          addResult(seen, { id: block.tool_use_id, output: block.content, isError: block.is_error });
        else if (block.type !== "image") seen.push({ role: "user", text: block.text ?? "" });
      }
    }
    checkCalls(seen, /^[\w-]{1,64}$/);
    const tools = body.tools.map(({ input_schema, ...tool }) => ({ ...tool, parameters: input_schema }));
    return { system: body.system, tools, messages: seen, cap: body.max_tokens };
  },

  write({ model, servedBy, strict, text, thinking, calls, finish, usage }, raw) {
    const blocks: { start: object; deltas: object[]; whole(): object }[] = [];
    if (strict) {
      const signature = sign(model, thinking, prefixes(bodySchema.parse(raw)).at(-1));
      blocks.push({
        start: { type: "thinking", thinking: "", signature: "" },
        deltas: [
          ...halves(thinking).map((part) => ({ type: "thinking_delta", thinking: part })),
          { type: "signature_delta", signature },
        ],
        whole: () => ({ type: "thinking", thinking, signature }),
      });
    }
    if (text) {
      const deltas = halves(text).map((part) => ({ type: "text_delta", text: part }));
      blocks.push({ start: { type: "text", text: "" }, deltas, whole: () => ({ type: "text", text }) });
    }
    for (const { name, json } of calls) {
      const start = { type: "tool_use", id: randomId("toolu_", 24), name, input: {} };
      const deltas = halves(json).map((partial_json) => ({ type: "input_json_delta", partial_json }));
      blocks.push({ start, deltas, whole: () => ({ ...start, input: JSON.parse(json) }) });
    }
    const stop_reason = { stop: "end_turn", calls: "tool_use", length: "max_tokens", refusal: "refusal" }[finish];
    const fresh = usage ? usage.input - usage.cached : 0;
    const writes = JSON.stringify(raw).includes('"cache_control":');
    const counts = {
      input_tokens: writes ? 0 : fresh,
      cache_creation_input_tokens: writes ? fresh : 0,
      cache_creation: { ephemeral_1h_input_tokens: JSON.stringify(raw).includes('"ttl":"1h"') ? fresh : 0 },
      cache_read_input_tokens: usage?.cached ?? 0,
    };
    const output_tokens = usage?.output ?? 0;
    const head = { id: randomId("msg_", 24), type: "message", role: "assistant", model: servedBy, stop_sequence: null };
    const stop_details =
      finish === "refusal" ? { type: "refusal", category: "cyber", explanation: "This could enable harm." } : null;
    const events = [
      {
        type: "message_start",
        message: { ...head, content: [], stop_reason: null, usage: { ...counts, output_tokens: 1 } },
      },
      { type: "ping" },
      ...blocks.flatMap(({ start, deltas }, index) => blockEvents(index, start, deltas)),
      { type: "message_delta", delta: { stop_reason, stop_details, stop_sequence: null }, usage: { output_tokens } },
      { type: "message_stop" },
    ];
    return {
      opening: events.slice(0, -4),
      closing: events.slice(-4),
      // Broken arguments can only be streamed, so this is built on demand.
      get whole() {
        return {
          ...head,
          content: blocks.map((block) => block.whole()),
          stop_reason,
          usage: { ...counts, output_tokens },
        };
      },
    };
  },

  errorBody: (status, message) => ({
    type: "error",
    error: { type: errorTypes[status] ?? "api_error", message },
    request_id: randomId("req_", 24),
  }),

  errorEvent: (error = { type: "overloaded_error", message: "Overloaded" }) => ({ type: "error", error }),

  overflow(input, cap, window) {
    if (input > window) return `prompt is too long: ${input} tokens > ${window} maximum`;
    return input + cap > window
      ? `input length and \`max_tokens\` exceed context limit: ${input} + ${cap} > ${window}`
      : undefined;
  },
};
