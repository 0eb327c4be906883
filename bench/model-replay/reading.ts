// A second reading of each protocol, which shares no code with the adapters.
import type { Event, Recording } from "./recordings.ts";

export interface Reading {
  /** A feature in the stream that Kody never asks for. */
  unasked?: string | undefined;
  /** The provider's words, if the stream ends in an error. */
  error?: string | undefined;
  text: string;
  calls: { name: string; json: string }[];
  /** What the next request must carry back. */
  reasoning: string[];
  finish: "stop" | "length" | "refusal";
  usage: { input: number; cached: number; output: number } | undefined;
}

const joined = (pieces: unknown[]) => pieces.filter((it) => typeof it === "string").join("");

function chat(events: Event[]): Reading {
  const choices = events.flatMap((it) => it.choices ?? []);
  const deltas = choices.map((it) => it.delta ?? {});
  const parts = deltas.flatMap(({ content }) => (Array.isArray(content) ? content : [{ text: content }]));
  const [, tagged, text = ""] = /^(?:\s*<think>(.*?)<\/think>)?(.*)$/s.exec(joined(parts.map((it) => it.text))) ?? [];
  const pieces = deltas.flatMap((it) => it.tool_calls ?? []);
  const details = deltas.flatMap((it) => it.reasoning_details ?? []);
  const reason = choices.findLast((it) => it.finish_reason)?.finish_reason;
  const usage = events.map((it) => it.usage ?? it.x_groq?.usage).findLast(Boolean);
  return {
    unasked: deltas.some((it) => it.executed_tools) ? "executed_tools" : undefined,
    error: reason === "length" ? undefined : events.find((it) => it.error)?.error.message,
    text: text + joined(deltas.map((it) => it.refusal)),
    calls: [...new Set(pieces.map((it) => it.index))].map((index) => {
      const own = pieces.filter((it) => it.index === index).map((it) => it.function);
      return { name: own.find((it) => it.name).name, json: joined(own.map((it) => it.arguments)) };
    }),
    reasoning: [
      tagged,
      joined(parts.flatMap((it) => it.thinking ?? []).map((it) => it.text)),
      details.length > 0
        ? joined(details.map((it) => it.text))
        : joined(deltas.map((it) => it.reasoning_content ?? it.reasoning)),
      ...details.flatMap((it) => [it.data, it.signature]),
    ],
    finish: reason === "length" ? "length" : reason === "content_filter" ? "refusal" : "stop",
    usage: usage && {
      input: usage.prompt_tokens,
      cached: usage.prompt_tokens_details?.cached_tokens ?? usage.prompt_cache_hit_tokens ?? 0,
      output: usage.total_tokens - usage.prompt_tokens,
    },
  };
}

function responses(events: Event[]): Reading {
  const of = (type: string) => events.filter((it) => it.type === type);
  const items = of("response.output_item.done").map((it) => it.item);
  const { usage, incomplete_details, output = [] } = events.findLast((it) => it.response).response;
  const failure = of("error")[0] ?? of("response.failed")[0]?.response;
  const thoughts = output.filter((it: Event) => it.type === "reasoning");
  return {
    unasked: [...items, ...output].find((it) => !["message", "reasoning", "function_call"].includes(it.type))?.type,
    error: failure && (failure.error ?? failure).message,
    text: joined(items.flatMap((it) => (it.type === "message" ? it.content : [])).map((it) => it.text)),
    calls: items.filter((it) => it.type === "function_call").map((it) => ({ name: it.name, json: it.arguments })),
    reasoning: thoughts.map((it: Event) => it.encrypted_content ?? it.content?.[0]?.text),
    finish: incomplete_details ? "length" : "stop",
    usage: usage && {
      input: usage.input_tokens,
      cached: usage.input_tokens_details?.cached_tokens ?? 0,
      output: usage.output_tokens,
    },
  };
}

function messages(all: Event[]): Reading {
  const events = all.slice(all.findLastIndex((it) => it.type === "message_start"));
  const blocks = events
    .filter((it) => it.type === "content_block_start")
    .map(({ index, content_block }) => {
      const deltas = events.filter((it) => it.type === "content_block_delta" && it.index === index);
      const whole = (field: string) => joined([content_block[field], ...deltas.map((it) => it.delta[field])]);
      return { ...content_block, whole };
    });
  const usage = Object.assign({}, events[0].message.usage, ...events.map((it) => it.usage));
  const cached = usage.cache_read_input_tokens ?? 0;
  const reason = events.findLast((it) => it.delta?.stop_reason)?.delta.stop_reason;
  const known = ["text", "thinking", "redacted_thinking", "tool_use"];
  return {
    unasked: [...blocks, ...(events[0].message.content ?? [])].find(
      (it) => it.caller?.tool_id || !known.includes(it.type),
    )?.type,
    error: events.find((it) => it.type === "error")?.error.message,
    text: joined(blocks.map((it) => it.whole("text"))),
    calls: blocks
      .filter((it) => it.type === "tool_use")
      .map((it) => ({ name: it.name, json: it.whole("partial_json") })),
    reasoning: blocks.flatMap((it) => [it.whole("thinking"), it.whole("signature"), it.data]),
    finish: reason === "max_tokens" ? "length" : reason === "refusal" ? "refusal" : "stop",
    usage: {
      input: usage.input_tokens + cached + (usage.cache_creation_input_tokens ?? 0),
      cached,
      output: usage.output_tokens,
    },
  };
}

export function read({ protocol, events }: Recording): Reading {
  const reading = { chat, responses, messages }[protocol](events);
  return { ...reading, reasoning: reading.reasoning.filter((it) => it?.trim()) };
}
