import { randomInt } from "node:crypto";
import type { Caller } from "./caller.ts";
import type { Fault } from "./classify.ts";
import { describeFault, fixFor } from "./policy.ts";
import type { Window } from "./prices.ts";
import type { ModelRequest, Reply, Usage } from "./types.ts";
import { addUsage } from "./usage.ts";

export type Failure = { ok: false; model: string; problem: string; fix: string; fault?: Fault };

export type ProbeResult = { ok: true; model: string; ms: number; usage: Usage; contextWindow: number } | Failure;

export type TrialResult =
  | {
      ok: true;
      model: string;
      ms: number;
      /** Whether either turn showed reasoning. */
      reasoned: boolean;
      /** The share of the second turn's input that came from the provider's cache, from 0 to 1. */
      cacheHit: number;
      /** Of both turns. */
      usage: Usage;
      window: Window;
    }
  | Failure;

/** One request, with no retry and no regard for cool-downs, whose reply must call `tool`. */
async function askFor(
  tool: string,
  caller: Caller,
  request: ModelRequest,
  signal: AbortSignal,
): Promise<Reply | Failure> {
  const { target } = caller;
  const failure = (problem: string, fix: string) => ({ ok: false as const, model: target.spec, problem, fix });
  const outcome = await caller.call(request, signal);
  if (outcome.kind !== "reply")
    return { ...failure(describeFault(target, outcome), fixFor(target, outcome.kind)), fault: outcome };
  if (outcome.message.calls.some(({ name, broken }) => name === tool && !broken)) return outcome;
  return failure(`${target.spec} answered, but made no valid tool call.`, fixFor(target, "rejected"));
}

const readyRequest: ModelRequest = {
  system: "You are checking that tool calls work.",
  tools: [
    {
      name: "ready",
      description: "Reports that you can call tools.",
      parameters: { type: "object", properties: { note: { type: "string" } } },
    },
  ],
  messages: [{ role: "user", text: "Call the ready tool now." }],
};

/** One real tool call. */
export async function probeModel(caller: Caller, signal: AbortSignal): Promise<ProbeResult> {
  const started = Date.now();
  const reply = await askFor("ready", caller, readyRequest, signal);
  if ("ok" in reply) return reply;
  return {
    ok: true,
    model: reply.model,
    ms: Date.now() - started,
    usage: reply.usage,
    contextWindow: caller.window.tokens,
  };
}

/** Long enough for every provider to cache it, which takes up to 4,096 tokens, and new each time. */
function ledgerRequest(): ModelRequest {
  const rows = Array.from(
    { length: 450 },
    (_, row) => `Account ${row + 1} holds a balance of ${randomInt(100, 1000)} coins.`,
  );
  const parameters = { type: "object", properties: { total: { type: "number" } } };
  return {
    system: `You keep this ledger.\n${rows.join("\n")}`,
    tools: [{ name: "report", description: "Reports a total.", parameters }],
    messages: [
      {
        role: "user",
        text: "Add up the accounts whose number is a square between 100 and 300. Call report with the total.",
      },
    ],
  };
}

/** Two turns, so that the provider must also take back its own call and reasoning. */
export async function tryModel(caller: Caller, signal: AbortSignal): Promise<TrialResult> {
  const started = Date.now();
  const request = ledgerRequest();
  const first = await askFor("report", caller, request, signal);
  if ("ok" in first) return first;
  const output = "Received. Now call report with twice that total.";
  const results = first.message.calls.map(({ id }) => ({ id, output, isError: false }));
  request.messages.push(first.message, { role: "tool", results });
  const second = await caller.call(request, signal);
  if (second.kind !== "reply") {
    const problem = `In its second turn, ${describeFault(caller.target, second)}`;
    return { ok: false, model: first.model, problem, fix: fixFor(caller.target, second.kind) };
  }
  return {
    ok: true,
    model: second.model,
    ms: Date.now() - started,
    reasoned: Boolean(first.reasoned || second.reasoned),
    cacheHit: second.usage.cached / second.usage.input,
    usage: addUsage(first.usage, second.usage),
    window: caller.window,
  };
}
