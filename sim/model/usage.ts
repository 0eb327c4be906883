import { LRUCache } from "lru-cache";
import type { SeenRequest } from "./script.ts";
import { digest } from "./wire.ts";

export const countTokens = (value: unknown) => Math.ceil(JSON.stringify(value).length / 4);

export const inputTokens = ({ system, tools, messages }: SeenRequest) => countTokens([system, tools, messages]);

function asksForCache({ provider, protocol, model, body, headers }: SeenRequest): boolean {
  if (protocol === "messages" || model.includes("claude")) return JSON.stringify(body).includes('"cache_control":');
  if (provider === "xai" && protocol === "chat") return "x-grok-conv-id" in headers;
  return !["mistral", "azure", "xai"].includes(provider) || "prompt_cache_key" in body;
}

/** A provider's prompt cache: the previous turn's request counts as cached if this one begins with it, unchanged. */
export function createPromptCache(): (request: SeenRequest) => number {
  const sizes = new LRUCache<string, number>({ max: 50_000 });
  return (request) => {
    if (!asksForCache(request)) return 0;
    const { provider, model, system, tools, messages } = request;
    const keyOf = (prefix: unknown[]) => digest(provider, model, system, tools, prefix);
    const cached =
      sizes.get(
        keyOf(
          messages.slice(
            0,
            Math.max(
              0,
              messages.findLastIndex(({ role }) => role === "assistant"),
            ),
          ),
        ),
      ) ?? 0;
    sizes.set(keyOf(messages), inputTokens(request));
    return cached;
  };
}
