import { z } from "zod";
import type { SeenMessage } from "./script.ts";
import {
  type Addressee,
  addResult,
  checkCalls,
  demand,
  digest,
  type FullAnswer,
  halves,
  objectSchema,
  parseArguments,
  randomId,
  textSchema,
  type Wire,
} from "./wire.ts";

const messageSchema = z.object({
  role: z.enum(["system", "developer", "user", "assistant", "tool"]),
  content: textSchema,
  tool_call_id: z.string().default(""),
  reasoning: z.string().optional(),
  reasoning_content: z.string().optional(),
  reasoning_details: z.array(z.object({ text: z.string().optional(), signature: z.string().optional() })).optional(),
  tool_calls: z
    .array(
      z.object({
        id: z.string(),
        function: z.object({ name: z.string().min(1), arguments: z.string() }),
        extra_content: z.object({ google: z.object({ thought_signature: z.string() }) }).optional(),
      }),
    )
    .min(1)
    .optional(),
});

const bodySchema = z.looseObject({
  messages: z.array(messageSchema).min(1),
  tools: z
    .array(
      z.object({
        function: z.object({ name: z.string(), description: z.string().default(""), parameters: objectSchema }),
      }),
    )
    .default([]),
  max_tokens: z.int().positive().optional(),
  max_completion_tokens: z.int().positive().optional(),
});
const optionsSchema = z.object({ stream_options: z.object({ include_usage: z.boolean() }).optional() });

const refusedFields: Record<string, string[]> = {
  openai: ["max_tokens"],
  azure: ["max_tokens"],
  mistral: ["max_completion_tokens", "stream_options", "store"],
  // The real DeepSeek ignores this cap without a word, which no test could see.
  deepseek: ["max_completion_tokens", "store"],
  groq: ["max_tokens", "prompt_cache_key"],
  xai: ["max_tokens", "store"],
};

const signsThoughts = (provider: string) => provider === "gemini" || provider === "vertex";
const sendsReasoning = ["groq", "ollama", "vllm", "cerebras"];

/** What current GPT models refuse over this protocol, at any host. */
function checkGpt(body: z.infer<typeof bodySchema>, model: string): void {
  if (!/^gpt-[56]/.test(model)) return;
  demand(
    !body.max_tokens,
    "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
  );
  const effort = body.reasoning_effort ?? (/^gpt-(5\.6|6)/.test(model) ? "medium" : "none");
  demand(
    body.tools.length === 0 || effort === "none" || !/^gpt-(5\.[4-9]|6)/.test(model),
    `Function tools with reasoning_effort are not supported for ${model} in /v1/chat/completions. Please use /v1/responses instead.`,
  );
}

function checkAssistant(message: z.infer<typeof messageSchema>, { provider, model }: Addressee): void {
  const { content, reasoning_content, reasoning_details, tool_calls } = message;
  demand(content || tool_calls, "An assistant message must have either content or tool_calls.");
  if (provider === "deepseek") {
    demand(
      reasoning_content !== undefined,
      "The `reasoning_content` in the thinking mode must be passed back to the API.",
    );
  } else demand(reasoning_content === undefined, "property 'reasoning_content' is unsupported");
  demand(!message.reasoning || sendsReasoning.includes(provider), "property 'reasoning' is unsupported");
  for (const { text, signature } of reasoning_details ?? []) {
    demand(provider === "openrouter", "property 'reasoning_details' is unsupported");
    demand(signature === digest(model, text), "Invalid signature in reasoning_details.");
  }
  const [first] = tool_calls ?? [];
  const signature = first?.extra_content?.google.thought_signature;
  if (signsThoughts(provider) && first) {
    demand(signature, "Function call is missing a thought_signature in functionCall parts.");
    demand(
      [digest(model, first.id), "skip_thought_signature_validator"].includes(signature),
      "Corrupted thought signature.",
    );
  } else demand(!signature, "property 'extra_content' is unsupported");
}

function thinkingDeltas({ provider, model, thinking }: FullAnswer): object[] {
  if (provider === "deepseek") return halves(thinking).map((part) => ({ reasoning_content: part }));
  if (sendsReasoning.includes(provider)) return halves(thinking).map((reasoning) => ({ reasoning }));
  if (provider === "mistral") {
    return halves(thinking).map((text) => ({ content: [{ type: "thinking", thinking: [{ type: "text", text }] }] }));
  }
  if (provider === "minimax") return halves(`<think>${thinking}</think>\n\n`).map((content) => ({ content }));
  if (provider !== "openrouter") return [];
  const pieces = [...halves(thinking).map((text) => ({ text })), { signature: digest(model, thinking) }];
  return pieces.map((piece) => ({ reasoning_details: [{ type: "reasoning.text", index: 0, ...piece }] }));
}

/** A model named `own-key` is one for which the user has given OpenRouter a provider's key, and pays it a fee of 5%. */
function writeBill(model: string, usd: number) {
  const is_byok = model === "own-key";
  return { cost: is_byok ? usd * 0.05 : usd, is_byok, cost_details: { upstream_inference_cost: usd } };
}

function writeUsage({ provider, model, usage }: FullAnswer) {
  if (!usage) return undefined;
  const reasoning = usage.output >> 1;
  return {
    prompt_tokens: usage.input,
    completion_tokens: provider === "xai" ? usage.output - reasoning : usage.output,
    total_tokens: usage.input + usage.output,
    prompt_tokens_details: { cached_tokens: usage.cached },
    completion_tokens_details: { reasoning_tokens: reasoning },
    ...(provider === "openrouter" && writeBill(model, (usage.input + usage.output) / 1e6)),
  };
}

export const chat: Wire = {
  read(raw, to) {
    const body = bodySchema.parse(raw);
    const isMistral = to.provider === "mistral";
    if (to.strict) checkGpt(body, to.model);
    for (const field of refusedFields[to.provider] ?? []) {
      demand(!(field in body), `Unsupported parameter: '${field}'.`, isMistral ? 422 : 400);
    }
    const system: string[] = [];
    const messages: SeenMessage[] = [];
    for (const message of body.messages) {
      const { role, content: text } = message;
      if (role === "system" || role === "developer") system.push(text);
      else if (role === "tool") addResult(messages, { id: message.tool_call_id, output: text, isError: false });
      else if (role === "user") {
        const last = messages.at(-1);
        demand(!isMistral || last?.role !== "tool", "Unexpected role 'user' after role 'tool'");
        // The filler that satisfies that rule is no turn of the script.
        if (isMistral && last?.role === "assistant" && last.text === "Noted.") messages.pop();
        messages.push({ role, text });
      } else {
        if (to.strict) checkAssistant(message, to);
        const calls = (message.tool_calls ?? []).map((it) => ({
          id: it.id,
          name: it.function.name,
          arguments: parseArguments(it.function.arguments),
        }));
        messages.push({ role, text, calls });
      }
    }
    checkCalls(messages, isMistral ? /^[A-Za-z0-9]{9}$/ : /^.{1,40}$/);
    return {
      system: system.join("\n"),
      tools: body.tools.map((it) => it.function),
      messages,
      cap: body.max_completion_tokens ?? body.max_tokens,
    };
  },

  write(answer, body) {
    const { provider, model, text } = answer;
    const head = { id: randomId("chatcmpl-", 12), created: Math.floor(Date.now() / 1000), model: answer.servedBy };
    const chunk = (delta: object, finish_reason: string | null = null) => ({
      ...head,
      object: "chat.completion.chunk",
      choices: [{ index: 0, delta, finish_reason }],
    });
    const calls = answer.calls.map(({ name, json }) => ({
      id: provider === "mistral" ? randomId("", 9) : randomId("call_", 24),
      type: "function",
      function: { name, arguments: json },
    }));
    const callDeltas = calls.flatMap((call, index): object[] => {
      if (signsThoughts(provider)) {
        return [
          {
            ...call,
            extra_content: index === 0 ? { google: { thought_signature: digest(model, call.id) } } : undefined,
          },
        ];
      }
      const [start, end] = halves(call.function.arguments);
      return [
        { ...call, index, function: { ...call.function, arguments: start } },
        { index, function: { arguments: end } },
      ];
    });
    const deltas = [
      { role: "assistant", content: "", tool_calls: answer.finish === "calls" && calls.length === 0 ? [] : undefined },
      ...thinkingDeltas(answer),
      ...(text ? halves(text).map((content) => ({ content })) : []),
      ...callDeltas.map((delta) => ({ tool_calls: [delta] })),
    ].map((delta) => chunk(delta));
    const reason = { stop: "stop", calls: "tool_calls", length: "length", refusal: "content_filter" }[answer.finish];
    const usage = writeUsage(answer);
    const wantsUsage =
      optionsSchema.parse(body).stream_options?.include_usage || provider === "mistral" || provider === "openrouter";
    const message = { role: "assistant", content: text, tool_calls: calls.length > 0 ? calls : undefined };
    return {
      opening: deltas.slice(0, -1),
      closing: [
        ...deltas.slice(-1),
        chunk({}, reason),
        ...(usage && wantsUsage ? [{ ...chunk({}), choices: [], usage }] : []),
        "[DONE]",
      ],
      whole: { ...head, object: "chat.completion", choices: [{ index: 0, message, finish_reason: reason }], usage },
    };
  },

  errorBody(status, message, provider) {
    const type = status >= 500 ? "server_error" : "invalid_request_error";
    if (provider === "gemini") return [{ error: { code: status, message } }];
    if (provider === "mistral") return { object: "error", message, type, code: null };
    return {
      error: provider === "openrouter" ? { code: status, message } : { message, type, param: null, code: null },
    };
  },

  errorEvent: (error = { code: 502, message: "The model is overloaded." }) => ({ error }),

  overflow: (input, cap, window) =>
    input + cap > window
      ? `This model's maximum context length is ${window} tokens. However, you requested ${input + cap} tokens (${input} in the messages, ${cap} in the completion).`
      : undefined,
};
