import { calcPrice } from "@pydantic/genai-prices";
import type { ServerConfig } from "../config/server-config.ts";
import { KodyError } from "../errors.ts";
import type { Tokens } from "./adapters/adapter.ts";
import { providerName, providerVariables } from "./providers.ts";
import type { Target } from "./targets.ts";
import { traitsOf } from "./traits.ts";
import type { Usage } from "./types.ts";

type Prices = ServerConfig["prices"];
type Price = { input: number; cachedInput?: number | undefined; output: number };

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

/** For a model that no list knows, in dollars per million tokens. Too high a guess only stops a run early. */
function assumedPrice(model: string): Price {
  if (/\b(gpt-[\d.]+|o\d)-pro\b/.test(model)) return { input: 30, output: 180 };
  if (/\b(fable|mythos|astra)\b/.test(model)) return { input: 10, cachedInput: 1, output: 50 };
  return { input: 5, cachedInput: 0.5, output: 30 };
}

/** The bundled data on a model. Where it lacks the provider's own price, the maker's is assumed. */
function listing({ model, endpoint }: Target, servedBy: string | undefined, counts: Record<string, number> = {}) {
  if (endpoint.local) return undefined;
  // A deployment on Azure can have any name, even another model's.
  const names = (endpoint.cloud === "azure" ? [servedBy, model] : [model, servedBy]).filter((it) => it !== undefined);
  for (const name of endpoint.priceId ? names : []) {
    const listed = calcPrice(counts, name, { providerId: endpoint.priceId });
    if (listed) return { ...listed, assumed: false };
  }
  for (const name of names) {
    const listed = calcPrice(counts, name.slice(name.lastIndexOf("/") + 1));
    if (listed?.model_price.input_mtok) return { ...listed, assumed: true };
  }
  return undefined;
}

export interface Window {
  tokens: number;
  assumed: boolean;
  /** The size of input above which every token costs more. */
  priceStep: number | undefined;
}

export function windowOf(target: Target, prices: Prices, servedBy?: string): Window {
  const own = operatorsOwn(target, prices)?.contextWindow;
  if (own) return { tokens: own, assumed: false, priceStep: undefined };
  const listed = listing(target, servedBy);
  const known = listed?.model.context_window;
  const price = listed?.model_price.input_mtok;
  const isLarge = (traitsOf(servedBy ?? target.model).maxOutput ?? 0) >= 64_000;
  return {
    tokens: known ?? (isLarge ? 200_000 : 128_000),
    assumed: !known,
    priceStep: typeof price === "object" ? price.tiers[0]?.start : undefined,
  };
}

/** The operator's price comes first, then what the provider says it charged, then the bundled data, then a guess. */
export function priceUsage(target: Target, tokens: Tokens, prices: Prices, servedBy?: string): Usage {
  const { input, output } = tokens;
  const cached = Math.min(tokens.cached, input);
  const written = Math.min(tokens.cacheWritten, input - cached);
  const forHour = Math.min(tokens.cacheWrittenForHour ?? 0, written);
  const costing = (usd: number, assumed = false): Usage => ({
    input,
    cached,
    output,
    usd,
    ...(assumed && { assumed }),
  });
  const at = (price: Price) => {
    const writeSurcharge = (written * 0.25 + forHour * 0.75) * price.input;
    const forInput = (input - cached) * price.input + cached * (price.cachedInput ?? price.input) + writeSurcharge;
    return (forInput + output * price.output) / 1e6;
  };

  const own = operatorsOwn(target, prices);
  if (own?.input !== undefined && own.output !== undefined)
    return costing(at({ ...own, input: own.input, output: own.output }));
  if (target.endpoint.local) return costing(0);
  if (tokens.charged !== undefined) return costing(tokens.charged);
  const listed = listing(target, servedBy, {
    input_tokens: input,
    cache_read_tokens: cached,
    cache_write_tokens: written,
    cache_write_1h_tokens: forHour,
    output_tokens: output,
  });
  return listed
    ? costing(listed.total_price, listed.assumed)
    : costing(at(assumedPrice(servedBy ?? target.model)), true);
}
