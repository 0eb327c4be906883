import { calcPrice } from "@pydantic/genai-prices";
import type { ServerConfig } from "../config/server-config.ts";
import type { Tokens } from "./adapters/adapter.ts";
import type { Target } from "./targets.ts";
import type { Usage } from "./types.ts";

type Prices = ServerConfig["prices"];

function bundled({ model, endpoint }: Target, usage: Record<string, number>) {
  return endpoint.priceId ? calcPrice(usage, model, { providerId: endpoint.priceId }) : null;
}

export function contextWindowOf(target: Target, prices: Prices): number | undefined {
  return prices[target.name]?.contextWindow ?? bundled(target, {})?.model.context_window;
}

/** The operator's price comes first, then what the provider says it charged, then the bundled data. */
export function priceUsage(target: Target, tokens: Tokens, prices: Prices): Usage {
  const { input, output } = tokens;
  const cached = Math.min(tokens.cached, input);
  const written = Math.min(tokens.cacheWritten, input - cached);
  const own = prices[target.name];
  if (own?.input !== undefined && own.output !== undefined) {
    const writeSurcharge = written * own.input * 0.25;
    const forInput = (input - cached) * own.input + cached * (own.cachedInput ?? own.input) + writeSurcharge;
    return { input, cached, output, usd: (forInput + output * own.output) / 1e6 };
  }
  const counts = { input_tokens: input, cache_read_tokens: cached, cache_write_tokens: written, output_tokens: output };
  return { input, cached, output, usd: tokens.charged ?? bundled(target, counts)?.total_price ?? null };
}
