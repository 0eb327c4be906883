import type { Environment } from "../../config/environment.ts";
import type { ServerConfig } from "../../config/server-config.ts";
import { readEndpoint } from "../../models/endpoints.ts";
import type { Failure } from "../../models/probe.ts";
import { createProber } from "../../models/prober.ts";
import { type ModelSpec, parseSpec, presetFor, providerVariables } from "../../models/providers.ts";

const MOST_MODELS = 20;

/** Why a model does not work, in the words of the forms, and the field that mends it. */
export class ModelProblem extends Error {
  constructor(
    readonly field: "model" | "key" | "baseUrl" | "protocol",
    readonly spec: Pick<ModelSpec, "spec" | "provider">,
    message: string,
  ) {
    super(message);
  }
}

/** Models as people type them, with commas between. */
export function parseModels(text: string): ModelSpec[] {
  const written = text.split(",").filter((part) => part.trim());
  const refuse = (spec: string, message: string) => new ModelProblem("model", { spec, provider: "" }, message);
  if (written.length > MOST_MODELS) throw refuse("", `Name ${MOST_MODELS} models at most.`);
  return written.map((part) => {
    const spec = parseSpec(part);
    if (spec) return spec;
    const shown = part.trim().slice(0, 80);
    throw refuse(shown, `Write "${shown}" as provider/model, such as anthropic/claude-sonnet-5-5.`);
  });
}

/** What is plainly missing, which needs no request to see. */
export function checkComplete(spec: ModelSpec, environment: Environment): void {
  const { provider } = spec;
  const names = providerVariables(provider);
  const preset = presetFor(provider);
  if (!preset && !environment[names.baseURL])
    throw new ModelProblem(
      "model",
      spec,
      `Kody does not know the provider ${provider}. Check the name, or give its base URL.`,
    );
  if (preset && !preset.local && !preset.cloud && !environment[names.key])
    throw new ModelProblem("key", spec, `Give your API key for ${preset.label}.`);
}

/** Has each model make one tool call, and throws the problem of the first that cannot. */
export async function testModels(specs: ModelSpec[], environment: Environment, config: ServerConfig): Promise<void> {
  for (const spec of specs) checkComplete(spec, environment);
  const probe = (spec: ModelSpec, more?: Environment) =>
    createProber({ ...environment, ...more }, config).probe(spec.spec);

  async function test(spec: ModelSpec): Promise<ModelProblem | undefined> {
    const result = await probe(spec);
    if (result.ok) return undefined;
    const variable = providerVariables(spec.provider).baseURL;
    const own = environment[variable]?.trim().replace(/\/+$/, "");
    // The commonest slip, and one that looks just like an unknown model.
    if (own && !own.endsWith("/v1") && result.fault?.kind !== "unreachable" && result.fault?.kind !== "stalled") {
      const second = await probe(spec, { [variable]: `${own}/v1` });
      if (second.ok || (isWrongPath(result, spec) && !isWrongPath(second, spec)))
        return new ModelProblem("baseUrl", spec, `The base URL lacks /v1 at its end. Write ${own}/v1.`);
    }
    return explain(result, spec, environment);
  }

  const problem = (await Promise.all(specs.map(test))).find(Boolean);
  if (problem) throw problem;
}

/** A server that lacks the model says so. One that lacks the path knows nothing of models. */
function isWrongPath({ fault }: Failure, { model }: ModelSpec): boolean {
  return fault?.kind === "unknown-model" && !/model|deployment/i.test(fault.detail) && !fault.detail.includes(model);
}

function explain(failure: Failure, spec: ModelSpec, environment: Environment): ModelProblem {
  const endpoint = readEndpoint(spec, environment, true);
  const problem = (field: ModelProblem["field"], text: string) => new ModelProblem(field, spec, text);
  const asItIs = `${failure.problem} ${failure.fix}`;
  if (typeof endpoint === "string") return problem(endpoint.includes("_API_KEY") ? "key" : "model", asItIs);
  const { label, baseURL, cloud, apiKey, toolsHint } = endpoint;
  const said = `(${failure.fault?.detail})`;
  switch (failure.fault?.kind) {
    case "bad-key":
      return problem("key", cloud && !apiKey ? asItIs : `${label} refused the API key ${said}.`);
    case "quota":
      return problem("key", `The account of this API key is out of credit ${said}.`);
    case "forbidden":
      return problem("key", `${label} does not let this account use ${spec.model} ${said}.`);
    case "unknown-model":
      return isWrongPath(failure, spec) && environment[providerVariables(spec.provider).baseURL]
        ? problem("baseUrl", `The base URL leads to no API ${said}. Check what follows the host's name.`)
        : problem("model", `${label} has no model named ${spec.model} ${said}. Check the name.`);
    case "unreachable":
    case "stalled":
      return problem("baseUrl", `Kody got no answer from ${new URL(baseURL).host} ${said}. Check the base URL.`);
    case "outage":
    case "rate-limit":
      return problem("model", `${label} is busy or down, so ${spec.model} could not be tested ${said}. Try again.`);
    case "protocol":
      return problem("protocol", `${spec.model} needs the Responses protocol ${said}.`);
    default:
      return problem("model", `${failure.problem} ${toolsHint ?? "Name a model that supports tool calls."}`);
  }
}
