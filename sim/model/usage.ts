import { LRUCache } from "lru-cache";
import type { SeenRequest } from "./script.ts";
import { digest } from "./wire.ts";

export const countTokens = (value: unknown) => Math.ceil(JSON.stringify(value).length / 4);

export const inputTokens = ({ system, tools, messages }: SeenRequest) => countTokens([system, tools, messages]);

/** A provider's prompt cache: an earlier request counts as cached where this one begins with it, unchanged. */
export function createPromptCache(): (request: SeenRequest) => number {
  const sizes = new LRUCache<string, number>({ max: 50_000 });
  return (request) => {
    if (request.protocol === "messages" && !JSON.stringify(request.body).includes('"cache_control":')) return 0;
    let prefix = digest(request.provider, request.model, request.system, request.tools);
    let cached = 0;
    for (const message of request.messages) {
      prefix = digest(prefix, message);
      cached = sizes.get(prefix) ?? cached;
    }
    sizes.set(prefix, inputTokens(request));
    return cached;
  };
}
