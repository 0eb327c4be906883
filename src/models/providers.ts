import { modelNamePattern } from "../config/repo-config.ts";

export type Protocol = "chat" | "responses" | "messages";
export type Cloud = "azure" | "bedrock" | "vertex";

/** How a provider's Chat Completions differs from the others'. */
export interface ChatDialect {
  /** The field that caps the output. Default: `max_tokens`. */
  capField?: "max_completion_tokens";
  /** The effort goes in `reasoning: {effort}`, not in `reasoning_effort`. */
  nestedEffort?: true;
  /** Every assistant turn needs `reasoning_content`, even an empty one. */
  needsReasoningContent?: true;
  /** Every turn with calls needs a thought signature. */
  needsThoughtSignature?: true;
  /** A user message may not follow a tool result. */
  noUserAfterTool?: true;
  /** `stream_options` is refused, and usage comes unasked. */
  noStreamOptions?: true;
  /** `completion_tokens` leaves out the reasoning tokens. */
  reasoningCountedApart?: true;
  /** On request it sends events while it reads a prompt, which on a CPU can take longer than a stall. */
  reportsProgress?: true;
  /** It reads only as much input as fits, and says nothing. */
  cutsSilently?: true;
  /** Goes before a model's name, unless that has one. */
  publisher?: string;
}

export interface ProviderPreset {
  label: string;
  protocol: Protocol;
  baseURL: string;
  /** The provider's name in the bundled price data. */
  priceId?: string;
  /** A server of the operator's own, which needs no key. */
  local?: true;
  /** It has a sign-in of its own besides a key, and an address that depends on the account. */
  cloud?: Cloud;
  /** Its cache hits only, or more often, with a `prompt_cache_key`. */
  takesCacheKey?: true;
  /** A header that does the same. */
  cacheKeyHeader?: string;
  /** It charges a request's whole cap to the rate limit, so the cap starts no higher than this. */
  firstCap?: number;
  /** What the server needs before tool calls work. */
  toolsHint?: string;
  dialect?: ChatDialect;
}

export const providerPresets: Readonly<Record<string, ProviderPreset>> = {
  anthropic: { label: "Anthropic", protocol: "messages", baseURL: "https://api.anthropic.com", priceId: "anthropic" },
  openai: {
    label: "OpenAI",
    protocol: "responses",
    baseURL: "https://api.openai.com/v1",
    priceId: "openai",
    takesCacheKey: true,
    dialect: { capField: "max_completion_tokens" },
  },
  azure: {
    label: "Azure OpenAI",
    protocol: "responses",
    baseURL: "https://RESOURCE.openai.azure.com/openai/v1",
    priceId: "azure",
    cloud: "azure",
    takesCacheKey: true,
    firstCap: 32_000,
    dialect: { capField: "max_completion_tokens" },
  },
  bedrock: {
    label: "Amazon Bedrock",
    protocol: "messages",
    baseURL: "https://bedrock-runtime.REGION.amazonaws.com",
    priceId: "aws",
    cloud: "bedrock",
    firstCap: 64_000,
  },
  vertex: {
    label: "Google Vertex AI",
    protocol: "chat",
    baseURL: "https://aiplatform.googleapis.com/v1",
    priceId: "google",
    cloud: "vertex",
    dialect: { publisher: "google" },
  },
  gemini: {
    label: "Google Gemini",
    protocol: "chat",
    baseURL: "https://generativelanguage.googleapis.com/v1beta/openai",
    priceId: "google",
    dialect: { needsThoughtSignature: true },
  },
  openrouter: {
    label: "OpenRouter",
    protocol: "chat",
    baseURL: "https://openrouter.ai/api/v1",
    priceId: "openrouter",
    dialect: { nestedEffort: true },
  },
  minimax: { label: "MiniMax", protocol: "chat", baseURL: "https://api.minimax.io/v1", priceId: "minimax" },
  deepseek: {
    label: "DeepSeek",
    protocol: "chat",
    baseURL: "https://api.deepseek.com",
    priceId: "deepseek",
    dialect: { needsReasoningContent: true },
  },
  groq: {
    label: "Groq",
    protocol: "chat",
    baseURL: "https://api.groq.com/openai/v1",
    priceId: "groq",
    dialect: { capField: "max_completion_tokens" },
  },
  mistral: {
    label: "Mistral",
    protocol: "chat",
    baseURL: "https://api.mistral.ai/v1",
    priceId: "mistral",
    takesCacheKey: true,
    dialect: { noUserAfterTool: true, noStreamOptions: true },
  },
  xai: {
    label: "xAI",
    protocol: "responses",
    baseURL: "https://api.x.ai/v1",
    priceId: "x-ai",
    takesCacheKey: true,
    cacheKeyHeader: "x-grok-conv-id",
    dialect: { capField: "max_completion_tokens", reasoningCountedApart: true },
  },
  ollama: {
    label: "Ollama",
    protocol: "chat",
    baseURL: "http://localhost:11434/v1",
    local: true,
    dialect: { cutsSilently: true },
    toolsHint: "Use a model that supports tools, and start Ollama with OLLAMA_CONTEXT_LENGTH=64000 or more.",
  },
  vllm: {
    label: "vLLM",
    protocol: "chat",
    baseURL: "http://localhost:8000/v1",
    local: true,
    toolsHint: "Start vLLM with --enable-auto-tool-choice and the model's --tool-call-parser.",
  },
  llamacpp: {
    label: "llama.cpp",
    protocol: "chat",
    baseURL: "http://localhost:8080/v1",
    local: true,
    dialect: { reportsProgress: true },
    toolsHint: "Start llama-server with --jinja and a chat template that supports tools.",
  },
};

export const providerAliases = new Map([
  ["claude", "anthropic"],
  ["google", "gemini"],
  ["x-ai", "xai"],
  ["llama.cpp", "llamacpp"],
  ["llama-cpp", "llamacpp"],
]);

export function providerName(written: string): string {
  const name = written.trim().toLowerCase();
  return providerAliases.get(name) ?? name;
}

export function presetFor(provider: string): ProviderPreset | undefined {
  return Object.hasOwn(providerPresets, provider) ? providerPresets[provider] : undefined;
}

/** The names of the settings that give the operator a provider. */
export function providerVariables(provider: string): Record<"key" | "baseURL" | "protocol" | "headers", string> {
  const prefix = provider.toUpperCase().replace(/[^A-Z0-9]/g, "_");
  return {
    key: `${prefix}_API_KEY`,
    baseURL: `${prefix}_BASE_URL`,
    protocol: `${prefix}_PROTOCOL`,
    headers: `${prefix}_HEADERS`,
  };
}

export interface ModelSpec {
  /** `provider/model` */
  spec: string;
  provider: string;
  model: string;
}

const modelName = new RegExp(`^${modelNamePattern}$`);

export function parseSpec(text: string): ModelSpec | undefined {
  const [, written, model] = modelName.exec(text.trim()) ?? [];
  if (!written || !model) return undefined;
  const provider = providerName(written);
  return { spec: `${provider}/${model}`, provider, model };
}
