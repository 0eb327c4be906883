import { z } from "zod";
import { chat } from "./chat.ts";
import type { SeenMessage } from "./script.ts";
import {
  addResult,
  checkCalls,
  demand,
  digest,
  type FullAnswer,
  halves,
  parseArguments,
  randomId,
  textSchema,
  type Wire,
} from "./wire.ts";

const itemSchema = z.object({
  type: z.string().default("message"),
  id: z.string().optional(),
  role: z.string().optional(),
  content: textSchema,
  call_id: z.string().default(""),
  name: z.string().default(""),
  arguments: z.string().default("{}"),
  output: textSchema,
  phase: z.string().nullish(),
  encrypted_content: z.string().nullish(),
});

const bodySchema = z.looseObject({
  instructions: z.string().nullish(),
  input: z.union([
    z.array(itemSchema),
    z.string().transform((content) => [itemSchema.parse({ role: "user", content })]),
  ]),
  tools: z
    .array(
      z.object({
        type: z.string(),
        name: z.string().default(""),
        description: z.string().default(""),
        parameters: z.unknown().default({}),
      }),
    )
    .default([]),
  max_output_tokens: z.int().min(16).optional(),
  reasoning: z.object({ effort: z.string().optional() }).nullish(),
});
const optionsSchema = z.object({ include: z.array(z.string()).nullish() });

const effortsOf: Record<string, string[]> = {
  "gpt-5.1": ["none", "low", "medium", "high"],
  "gpt-6.1-sol": ["low", "medium", "high", "xhigh", "max"],
};

function checkItem(
  item: z.infer<typeof itemSchema>,
  next: z.infer<typeof itemSchema> | undefined,
  model: string,
): void {
  if (item.type === "reasoning") {
    demand(item.encrypted_content, `Item with id '${item.id}' not found. Items are not persisted when store is false.`);
    demand(
      item.encrypted_content === digest(model, item.id),
      `The encrypted content for item ${item.id} could not be verified.`,
    );
    demand(next?.id, `Item '${item.id}' of type 'reasoning' was provided without its required following item.`);
  }
  // The real API takes this and answers worse, which no test could see.
  if (item.id?.startsWith("msg_")) demand(item.phase, `Message '${item.id}' came back without its phase.`);
}

function writeItems({ model, strict, text, calls }: FullAnswer, body: unknown): Record<string, unknown>[] {
  const id = randomId("rs_", 24);
  const encrypted = optionsSchema.parse(body).include?.includes("reasoning.encrypted_content");
  const reasoning = { type: "reasoning", id, summary: [], encrypted_content: encrypted ? digest(model, id) : null };
  const message = {
    type: "message",
    id: randomId("msg_", 24),
    role: "assistant",
    status: "completed",
    phase: calls.length > 0 ? "commentary" : "final_answer",
    content: [{ type: "output_text", text, annotations: [] }],
  };
  return [
    ...(strict && !model.startsWith("gpt-4") ? [reasoning] : []),
    ...(text ? [message] : []),
    ...calls.map(({ name, json }) => ({
      type: "function_call",
      id: randomId("fc_", 24),
      call_id: randomId("call_", 24),
      name,
      arguments: json,
      status: "completed",
    })),
  ];
}

function itemEvents(item: Record<string, unknown>, output_index: number, text: string): object[] {
  const at = { item_id: item.id, output_index };
  const added = (empty: object) => ({ type: "response.output_item.added", output_index, item: { ...item, ...empty } });
  const done = { type: "response.output_item.done", output_index, item };
  if (item.type === "reasoning") return [added({}), done];
  if (item.type === "function_call") {
    const deltas = halves(String(item.arguments)).map((delta) => ({
      type: "response.function_call_arguments.delta",
      ...at,
      delta,
    }));
    return [added({ arguments: "" }), ...deltas, done];
  }
  const part = {
    type: "response.content_part.added",
    ...at,
    content_index: 0,
    part: { type: "output_text", text: "", annotations: [] },
  };
  const deltas = halves(text).map((delta) => ({ type: "response.output_text.delta", ...at, content_index: 0, delta }));
  return [added({ content: [] }), part, ...deltas, done];
}

export const responses: Wire = {
  read(raw, { strict, model }) {
    const body = bodySchema.parse(raw);
    for (const field of ["max_tokens", "max_completion_tokens", "reasoning_effort", "messages"]) {
      demand(!(field in body), `Unknown parameter: '${field}'.`);
    }
    const efforts = effortsOf[model];
    const effort = body.reasoning?.effort;
    demand(
      !efforts || !effort || efforts.includes(effort),
      `Unsupported value: '${effort}' is not supported with the '${model}' model. Supported values are: '${efforts?.join("', '")}'.`,
    );
    const system = body.instructions ? [body.instructions] : [];
    const messages: SeenMessage[] = [];
    for (const [index, item] of body.input.entries()) {
      if (strict) checkItem(item, body.input[index + 1], model);
      if (item.type === "function_call_output")
        addResult(messages, { id: item.call_id, output: item.output, isError: false });
      else if (item.role === "user") messages.push({ role: "user", text: item.content });
      else if (item.role === "system" || item.role === "developer") system.push(item.content);
      else if (item.role === "assistant" || item.type === "function_call") {
        const calls = item.role
          ? []
          : [{ id: item.call_id, name: item.name, arguments: parseArguments(item.arguments) }];
        const last = messages.at(-1);
        if (last?.role === "assistant") last.calls.push(...calls);
        else messages.push({ role: "assistant", text: item.content, calls });
      }
    }
    checkCalls(messages, /^.{1,64}$/);
    const tools = body.tools.map(({ type, name, ...tool }) => ({ name: name || type, ...tool }));
    return { system: system.join("\n"), tools, messages, cap: body.max_output_tokens };
  },

  write(answer, body) {
    const { servedBy: model, finish, usage } = answer;
    const output = writeItems(answer, body);
    const reason = finish === "length" ? "max_output_tokens" : finish === "refusal" ? "content_filter" : undefined;
    const head = { id: randomId("resp_", 24), object: "response", created_at: Math.floor(Date.now() / 1000), model };
    const whole = {
      ...head,
      status: reason ? "incomplete" : "completed",
      incomplete_details: reason ? { reason } : null,
      error: null,
      output,
      usage: usage && {
        input_tokens: usage.input,
        input_tokens_details: { cached_tokens: usage.cached },
        output_tokens: usage.output,
        output_tokens_details: { reasoning_tokens: 0 },
        total_tokens: usage.input + usage.output,
      },
    };
    const events = [
      { type: "response.created", response: { ...head, status: "in_progress", output: [] } },
      ...output.flatMap((item, index) => itemEvents(item, index, answer.text)),
      { type: `response.${whole.status}`, response: whole },
    ].map((event, sequence_number) => ({ ...event, sequence_number }));
    return { opening: events.slice(0, -3), closing: events.slice(-3), whole };
  },

  errorBody: chat.errorBody,

  errorEvent: (error = { code: "server_is_overloaded", message: "The model is overloaded." }) => ({
    type: "response.failed",
    response: { status: "failed", error },
  }),

  overflow: (input, _cap, window) =>
    input > window ? "Your input exceeds the context window of this model." : undefined,
};
