import type { Caller } from "./caller.ts";
import { describeFault, fixFor } from "./policy.ts";
import type { ModelRequest, Usage } from "./types.ts";

export type ProbeResult =
  | { ok: true; model: string; ms: number; usage: Usage; contextWindow: number | undefined }
  | { ok: false; model: string; problem: string; fix: string };

const request: ModelRequest = {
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

/** One real tool call, with no retry and no regard for cool-downs. */
export async function probeModel(caller: Caller, signal: AbortSignal): Promise<ProbeResult> {
  const { target } = caller;
  const started = Date.now();
  const outcome = await caller.call(request, signal);
  if (outcome.kind !== "reply") {
    return {
      ok: false,
      model: target.spec,
      problem: describeFault(target, outcome),
      fix: fixFor(target, outcome.kind),
    };
  }
  if (!outcome.message.calls.some(({ name, broken }) => name === "ready" && !broken)) {
    const fix = fixFor(target, "rejected");
    return { ok: false, model: target.spec, problem: `${target.spec} answered, but made no valid tool call.`, fix };
  }
  return { ok: true, model: target.spec, ms: Date.now() - started, usage: outcome.usage, contextWindow: caller.window };
}
