import type { SeenRequest } from "../../sim/model/index.ts";
import { createPromptCache, inputTokens } from "../../sim/model/usage.ts";

/** Dollars for a million tokens of Gemini 3 Pro, the model that was recorded. */
const PRICES = { input: 2, cached: 0.2 };

/** What one conversation shows of a harness. Times are in milliseconds. */
export interface Conversation {
  /** From each reply with a command to the next request. */
  commands: number;
  /** Of the first request, which every later one repeats. */
  firstTokens: number;
  inputTokens: number;
  inputUsd: number;
}

/** A request counts as cached as far as it repeats the one before, unchanged. */
export function summarise(requests: SeenRequest[], commands: number): Conversation {
  if (requests.length <= commands) throw new Error(`It stopped after ${requests.length} of ${commands} commands.`);
  const cachedIn = createPromptCache();
  const total = { firstTokens: requests[0] ? inputTokens(requests[0]) : 0, inputTokens: 0, inputUsd: 0 };
  for (const request of requests) {
    const [input, cached] = [inputTokens(request), cachedIn({ ...request, provider: "" })];
    total.inputTokens += input;
    total.inputUsd += ((input - cached) * PRICES.input + cached * PRICES.cached) / 1e6;
  }
  return { ...total, commands: (requests[commands]?.time ?? 0) - (requests[0]?.time ?? 0) };
}
