import { createHash } from "node:crypto";
import type { Environment } from "../config/environment.ts";
import type { RepoConfig } from "../config/repo-config.ts";
import type { ServerConfig } from "../config/server-config.ts";
import { type Endpoint, keyProblem, readEndpoint } from "./endpoints.ts";
import { type ModelSpec, parseSpec, presetFor, providerName, providerPresets, providerVariables } from "./providers.ts";

/** What the operator has set up. Every host and key comes from here, and none from a repository. */
export interface Operator {
  environment: Environment;
  serverConfig: ServerConfig;
  models: ModelSpec[];
}

/** A model that can be called. `spec` is the name that people see. */
export interface Target extends ModelSpec {
  /** `provider/model` as really called, which a repository's display name cannot imitate. */
  name: string;
  /** Also depends on the address and the key, so that correcting either ends a cool-down. */
  cooldownKey: string;
  endpoint: Endpoint;
}

export interface Unavailable {
  spec: string;
  /** Completes "It is skipped: …". */
  problem: string;
}

export type ModelEntry = RepoConfig["agent"]["automaticModels"][number];

/** People write a base URL with and without its version and its last slash. */
const root = (url: string) => url.trim().replace(/(\/v1)?\/*$/, "");

function toTarget({ spec, provider, model }: ModelSpec, endpoint: Endpoint): Target {
  const name = `${provider}/${model}`;
  const account = createHash("sha256")
    .update(`${endpoint.protocol} ${endpoint.baseURL} ${endpoint.apiKey}`)
    .digest("hex");
  // Anthropic's SDK adds the version itself.
  const baseURL =
    endpoint.protocol === "messages" && endpoint.cloud !== "vertex" ? root(endpoint.baseURL) : endpoint.baseURL;
  return {
    spec,
    provider,
    model,
    name,
    cooldownKey: `${name}#${account.slice(0, 8)}`,
    endpoint: { ...endpoint, baseURL },
  };
}

export function resolveSpec(spec: ModelSpec, { environment, models }: Operator): Target | Unavailable {
  const isOperators = models.some(({ provider }) => provider === spec.provider);
  const endpoint = readEndpoint(spec, environment, isOperators);
  return typeof endpoint === "string" ? { spec: spec.spec, problem: endpoint } : toTarget(spec, endpoint);
}

/** An entry's `baseURL` and `apiKeyEnvVar` only pick among the operator's pairs. They are never used as written. */
export function resolveEntry(entry: ModelEntry, operator: Operator): Target | Unavailable {
  const named = parseSpec(`${entry.provider}/${entry.modelName}`);
  const spec = parseSpec(entry.spec)?.spec ?? named?.spec ?? "An entry of agent.automaticModels";
  if (!named) return { spec, problem: "its provider and modelName do not form a model's name" };
  const keyVariable = entry.apiKeyEnvVar ?? providerVariables(named.provider).key;
  const isAsked = (url: string | undefined) => url !== undefined && root(url) === root(entry.baseURL ?? "");

  const pair = operator.serverConfig.endpoints.find((it) => it.apiKeyEnvVar === keyVariable && isAsked(it.baseURL));
  if (pair) {
    const apiKey = operator.environment[keyVariable]?.trim() ?? "";
    const problem = keyProblem(keyVariable, apiKey);
    if (problem) return { spec, problem };
    // The address decides the dialect and the prices, so that a repository cannot pass a dear model off as a cheap one.
    const { host } = new URL(pair.baseURL);
    const [provider, preset] = Object.entries(providerPresets).find(
      ([, it]) => !it.cloud && new URL(it.baseURL).host === host,
    ) ?? [host.replace(":", "-")];
    const protocol = entry.protocol === "anthropic" ? "messages" : (preset?.protocol ?? "chat");
    const endpoint = { label: host, ...preset, baseURL: pair.baseURL, apiKey, keyVariable };
    return toTarget(
      { spec, provider, model: named.model },
      { ...endpoint, protocol, addressSetting: "endpoints in KODY_SERVER_CONFIG" },
    );
  }

  const provider = providerName(keyVariable.replace(/_API_KEY$/, ""));
  const variables = providerVariables(provider);
  const isOwnAddress = entry.baseURL
    ? isAsked(presetFor(provider)?.baseURL) || isAsked(operator.environment[variables.baseURL])
    : keyVariable === providerVariables(named.provider).key;
  if (variables.key !== keyVariable || !isOwnAddress) {
    return { spec, problem: "its baseURL and apiKeyEnvVar are not a pair under endpoints in KODY_SERVER_CONFIG" };
  }
  return resolveSpec({ spec, provider: entry.baseURL ? provider : named.provider, model: named.model }, operator);
}
