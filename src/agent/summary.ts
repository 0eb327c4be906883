import type { Message, ModelRequest, ToolCall, ToolResult } from "../models/types.ts";
import type { Conversation } from "./conversation.ts";
import { clip, describeCall, oneLine } from "./text.ts";
import type { AgentTask, Held } from "./types.ts";

const SUMMARY_REQUEST = `Your context is about to be reset. Call no tool now: write notes from which you can carry on.
Give what you learned (files, names, causes), what you changed, what you tried in vain, the state of the tests, and the steps that remain. Keep what still matters from earlier notes.
The task, people's messages and the diff are kept for you, so leave them out.`;

const TRANSCRIPT_PART_BYTES = 2000;

/** The history as it stands, and one more message: nearly all of it is served from the provider's cache. */
export function summaryInPlace(request: ModelRequest, maxWords: number): ModelRequest {
  return { ...request, messages: [...request.messages, { role: "user", text: instruction(maxWords) }] };
}

/** For a history that the provider will not take: the same as plain text, shortened. */
export function summaryOfTranscript(messages: Message[], maxBytes: number, maxWords: number): ModelRequest {
  const parts = messages.flatMap((message) => {
    if (message.role === "user") return `User: ${message.text}`;
    if (message.role === "tool") return message.results.map((result) => showResult(result, TRANSCRIPT_PART_BYTES));
    return [`You: ${message.text}`, ...message.calls.map((call) => showCall(call, TRANSCRIPT_PART_BYTES))];
  });
  return {
    system: "You are a coding agent. This is the transcript of your work so far.",
    tools: [],
    messages: [{ role: "user", text: `${clip(parts.join("\n"), maxBytes)}\n\n${instruction(maxWords)}` }],
  };
}

function instruction(maxWords: number): string {
  return `${SUMMARY_REQUEST} Use at most ${maxWords} words.`;
}

/** Undefined when the model gives none. */
export async function askForSummary(
  request: ModelRequest,
  { models, host }: AgentTask,
  signal: AbortSignal,
): Promise<string | Held | undefined> {
  const reply = await models.complete(request, signal);
  if (reply.kind === "cooling" || reply.kind === "limit") return reply;
  if (reply.kind !== "reply") return undefined;
  host.charge(reply.usage, reply.model);
  // Text beside a call is the model carrying on with its work.
  if (reply.finish === "refusal" || reply.message.calls.length > 0) return undefined;
  return reply.message.text.trim() || undefined;
}

/** A summary made with no model: the last one, then a line for each remark and call since. */
export function digest({ summary, messages }: Conversation): string {
  const lines = messages.flatMap((message, at) => {
    if (message.role !== "assistant") return [];
    const next = messages[at + 1];
    const calls = message.calls.map((call, index) => {
      const result = next?.role === "tool" ? next.results[index] : undefined;
      return `- ${describeCall(call)}${result?.isError ? ` (failed: ${oneLine(result.output, 80)})` : ""}`;
    });
    return [oneLine(message.text, 300), ...calls];
  });
  return [summary, ...lines].filter(Boolean).join("\n");
}

export function showCall(call: ToolCall, maxBytes: number): string {
  return `Call: ${call.name} ${clip(JSON.stringify(call.arguments), maxBytes)}`;
}

export function showResult({ output, isError }: ToolResult, maxBytes: number): string {
  return `${isError ? "Error" : "Result"}: ${clip(output, maxBytes)}`;
}
