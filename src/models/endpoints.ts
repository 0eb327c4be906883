import { z } from "zod";
import type { Environment } from "../config/environment.ts";
import {
  type Cloud,
  type ModelSpec,
  type Protocol,
  type ProviderPreset,
  presetFor,
  providerVariables,
} from "./providers.ts";
import { traitsOf } from "./traits.ts";

export interface Endpoint extends ProviderPreset {
  /** Empty where a cloud's own sign-in is used. */
  apiKey: string;
  keyVariable: string;
  /** Where the operator changes the address. */
  addressSetting: string;
  headers?: Record<string, string>;
  region?: string;
  project?: string;
}

/** Completes "It cannot be used: …". */
type Problem = string;

interface Wish {
  model: string;
  protocol: Protocol | undefined;
  baseURL: string | undefined;
  /** The first of these variables that is set. */
  setting(...names: string[]): string | undefined;
}

const httpUrl = z.url({ protocol: /^https?$/ });
const regionName = /^[a-z][a-z0-9-]*$/;
const headersSchema = z.record(z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/), z.string().regex(/^[ -~]+$/));

const protocols = new Map<string, Protocol>([
  ["chat", "chat"],
  ["openai", "chat"],
  ["responses", "responses"],
  ["messages", "messages"],
  ["anthropic", "messages"],
]);

/** The names under which each cloud's own tools keep its key. */
const usualKeys: Partial<Record<Cloud, string>> = {
  azure: "AZURE_OPENAI_API_KEY",
  bedrock: "AWS_BEARER_TOKEN_BEDROCK",
};

/** Setting this shows that the operator means Kody to use that cloud. */
const invitations: Record<Cloud, string> = {
  azure: "AZURE_OPENAI_ENDPOINT",
  bedrock: "BEDROCK_REGION",
  vertex: "VERTEX_PROJECT",
};

/** Where and how each cloud serves a model. */
const clouds: Record<Cloud, (wish: Wish) => Partial<Endpoint> | Problem> = {
  azure({ model, protocol, baseURL, setting }) {
    const address = baseURL ?? setting("AZURE_OPENAI_ENDPOINT");
    if (!address) return "AZURE_OPENAI_ENDPOINT is not set";
    if (!httpUrl.safeParse(address).success) return "AZURE_OPENAI_ENDPOINT is not an http or https URL";
    const spoken = protocol ?? (traitsOf(model).family === "claude" ? "messages" : "responses");
    if (spoken === "messages" && !setting("AZURE_API_KEY", "AZURE_OPENAI_API_KEY")) return "AZURE_API_KEY is not set";
    // The portal shows the resource's root in one place, and a whole request's address in another.
    const resource = /^(https?:\/\/[^/]+.*?)(?:\/(?:openai|anthropic)(?:[/?].*)?|\/*)$/.exec(address)?.[1] ?? address;
    const path = resource.endsWith("/v1") ? "" : spoken === "messages" ? "/anthropic" : "/openai/v1";
    return { protocol: spoken, baseURL: resource + path, ...(!baseURL && { addressSetting: "AZURE_OPENAI_ENDPOINT" }) };
  },

  bedrock({ model, protocol, baseURL, setting }) {
    const region = setting("BEDROCK_REGION", "AWS_REGION", "AWS_DEFAULT_REGION");
    if (!region) return "AWS_REGION is not set";
    if (!regionName.test(region)) return "AWS_REGION is not a region's name, such as us-east-1";
    const family = model.startsWith("arn:") ? "claude" : traitsOf(model).family;
    const spoken = protocol ?? (family === "claude" ? "messages" : family === "gpt" ? "responses" : "chat");
    const host = spoken === "messages" ? `bedrock-runtime.${region}.amazonaws.com` : `bedrock-mantle.${region}.api.aws`;
    const root = baseURL?.replace(/\/+$/, "") ?? `https://${host}`;
    const path = spoken === "messages" || root.endsWith("/v1") ? "" : family === "gpt" ? "/openai/v1" : "/v1";
    return { protocol: spoken, region, baseURL: root + path, ...(!baseURL && { addressSetting: "AWS_REGION" }) };
  },

  vertex({ model, protocol, baseURL, setting }) {
    const project = setting("VERTEX_PROJECT", "GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID");
    const region = setting("VERTEX_LOCATION", "GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION") ?? "global";
    if (!project) return "GOOGLE_CLOUD_PROJECT is not set";
    if (!regionName.test(region)) return "GOOGLE_CLOUD_LOCATION is not a location's name, such as global or us-east5";
    const host =
      { global: "aiplatform", us: "aiplatform.us.rep", eu: "aiplatform.eu.rep" }[region] ?? `${region}-aiplatform`;
    const root = baseURL?.replace(/(\/projects\/.*|\/+)$/, "") ?? `https://${host}.googleapis.com/v1`;
    const { family } = traitsOf(model);
    const spoken = protocol ?? (family === "claude" ? "messages" : "chat");
    const path = `/projects/${encodeURIComponent(project)}/locations/${region}/endpoints/openapi`;
    return {
      protocol: spoken,
      region,
      project,
      baseURL: spoken === "messages" ? root : root + path,
      dialect: { publisher: "google", ...(family === "gemini" && { needsThoughtSignature: true }) },
      ...(!baseURL && { addressSetting: "GOOGLE_CLOUD_LOCATION" }),
    };
  },
};

/** A JSON object, or one `Name: value` on each line. Undefined if it is neither. */
export function parseHeaders(text = ""): Record<string, string> | undefined {
  try {
    const lines = text.split("\n").filter((line) => line.trim());
    const pairs = lines.map((line) => line.split(/:(.*)/, 2).map((part) => part.trim()));
    return headersSchema.parse(text.trim().startsWith("{") ? JSON.parse(text) : Object.fromEntries(pairs));
  } catch {
    return undefined;
  }
}

export function keyProblem(variable: string, key: string): Problem | undefined {
  if (!key) return `${variable} is not set`;
  return /^[ -~]+$/.test(key) ? undefined : `${variable} holds a line break or another character that no key has`;
}

/** A provider as the operator's variables set it up. `isOperators` says whether `KODY_MODEL` names it. */
export function readEndpoint(
  { provider, model }: ModelSpec,
  environment: Environment,
  isOperators: boolean,
): Endpoint | Problem {
  const setting = (...names: string[]) => names.map((name) => environment[name]?.trim()).find(Boolean);
  const preset = presetFor(provider);
  const variables = providerVariables(provider);
  const cloud = preset?.cloud;
  const keyVariable = [variables.key, cloud && usualKeys[cloud]].find((name) => name && setting(name)) ?? variables.key;
  const ownKey = setting(keyVariable);
  const ownURL = setting(variables.baseURL);
  const baseURL = ownURL ?? preset?.baseURL;

  // A repository alone cannot point Kody at a port of its own machine, or spend that machine's cloud account.
  const invited = isOperators || ownURL || ownKey || (cloud && setting(invitations[cloud]));
  if (cloud && !invited) return `${invitations[cloud]} is not set`;
  if (!baseURL || (preset?.local && !invited)) return `${variables.baseURL} is not set`;
  if (!httpUrl.safeParse(baseURL).success) return `${variables.baseURL} is not an http or https URL`;

  const written = setting(variables.protocol)?.toLowerCase();
  const protocol = written ? protocols.get(written) : undefined;
  if (written && !protocol) return `${variables.protocol} is not chat, responses or messages`;
  const headers = parseHeaders(environment[variables.headers]);
  if (!headers) return `${variables.headers} is neither a JSON object nor lines of "Name: value"`;

  // The SDKs refuse to work without a key, even for a server that wants none.
  const apiKey = ownKey ?? (!preset || preset.local ? "none" : "");
  const problem = cloud && !apiKey ? undefined : keyProblem(keyVariable, apiKey);
  const inCloud = cloud && clouds[cloud]({ model, protocol, baseURL: ownURL, setting });
  if (typeof inCloud === "string") return inCloud;
  return (
    problem ?? {
      label: provider,
      ...preset,
      protocol: protocol ?? preset?.protocol ?? "chat",
      ...{ baseURL, apiKey, keyVariable, headers, addressSetting: variables.baseURL },
      ...inCloud,
    }
  );
}
