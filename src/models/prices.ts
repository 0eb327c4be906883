import { calcPrice } from "@pydantic/genai-prices";
import type { ServerConfig } from "../config/server-config.ts";
import { KodyError } from "../errors.ts";
import type { Tokens } from "./adapters/adapter.ts";
import { providerName, providerVariables } from "./providers.ts";
import type { Target } from "./targets.ts";
import type { Usage } from "./types.ts";

type Prices = ServerConfig["prices"];

/** Refuses an entry that could never count, since the operator would believe a budget to hold that does not. */
export function checkPrices(prices: Prices): void {
  for (const [name, { input, cachedInput, output }] of Object.entries(prices)) {
    const refuse = (problem: string) => new KodyError("settings", `KODY_SERVER_CONFIG: prices.${name} ${problem}.`);
    if (!name.includes("/")) throw refuse("is not named provider/model");
    const hasPrice = (input ?? cachedInput ?? output) !== undefined;
    if (hasPrice && (input === undefined || output === undefined)) throw refuse("needs both input and output");
  }
}

/** Every spelling that reaches a model must meet its price: `My-Gateway` and `my_gateway` are one provider. */
function identityOf(name: string): string {
  const [provider = "", ...model] = name.split("/");
  return `${providerVariables(providerName(provider)).key}/${model.join("/").trim().toLowerCase()}`;
}

function operatorsOwn(target: Target, prices: Prices): Prices[string] | undefined {
  const wanted = identityOf(target.name);
  return Object.entries(prices).find(([name]) => identityOf(name) === wanted)?.[1];
}

function bundled({ model, endpoint }: Target, usage: Record<string, number>) {
  return endpoint.priceId ? calcPrice(usage, model, { providerId: endpoint.priceId }) : null;
}

export function contextWindowOf(target: Target, prices: Prices): number | undefined {
  return operatorsOwn(target, prices)?.contextWindow ?? bundled(target, {})?.model.context_window;
}

/** The operator's price comes first, then what the provider says it charged, then the bundled data. */
export function priceUsage(target: Target, tokens: Tokens, prices: Prices): Usage {
  const { input, output } = tokens;
  const cached = Math.min(tokens.cached, input);
  const written = Math.min(tokens.cacheWritten, input - cached);
  const own = operatorsOwn(target, prices);
  if (own?.input !== undefined && own.output !== undefined) {
    const writeSurcharge = written * own.input * 0.25;
    const forInput = (input - cached) * own.input + cached * (own.cachedInput ?? own.input) + writeSurcharge;
    return { input, cached, output, usd: (forInput + output * own.output) / 1e6 };
  }
  const counts = { input_tokens: input, cache_read_tokens: cached, cache_write_tokens: written, output_tokens: output };
  return { input, cached, output, usd: tokens.charged ?? bundled(target, counts)?.total_price ?? null };
}
