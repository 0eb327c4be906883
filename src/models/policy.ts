import type { Fault, FaultKind } from "./classify.ts";
import { type Cloud, providerVariables } from "./providers.ts";
import type { Target } from "./targets.ts";

export interface Timings {
  /** The longest silence from a provider, before or within a reply. */
  idleMs: number;
  /** The pause before each retry of a passing failure. */
  backoffMs: number[];
  /** A provider that asks for a longer wait than this is not waited for within a turn. */
  longestWaitMs: number;
  /** The cool-down after a passing failure, where the provider names none. */
  coolMs: number;
  /** How long other runs skip a model that only a person can mend. Asking again is free, and the fallback may be dear. */
  brokenMs: number;
  /** After this long a model is tried again, whatever wait it asked for. */
  longestCoolMs: number;
}

export const defaultTimings: Timings = {
  idleMs: 240_000,
  backoffMs: [500, 2000, 6000],
  longestWaitMs: 20_000,
  coolMs: 60_000,
  brokenMs: 30_000,
  longestCoolMs: 3_600_000,
};

interface Policy {
  /** For people, and the mark by which other runs know the kind of a cool-down. */
  reason: string;
  /**
   * `passing` ends by itself. `broken` needs a person, and holds for every run.
   * `refused` may come from this run's own request, so it must not keep other runs from the model.
   */
  nature: "passing" | "broken" | "refused";
}

export const policies: Record<FaultKind, Policy> = {
  unreachable: { reason: "connection failed", nature: "passing" },
  stalled: { reason: "stalled", nature: "passing" },
  outage: { reason: "overloaded or down", nature: "passing" },
  "rate-limit": { reason: "rate limited", nature: "passing" },
  quota: { reason: "out of quota", nature: "broken" },
  "bad-key": { reason: "key refused", nature: "broken" },
  "unknown-model": { reason: "unknown model", nature: "broken" },
  forbidden: { reason: "access denied", nature: "refused" },
  overflow: { reason: "context window too small", nature: "refused" },
  "output-cap": { reason: "request refused", nature: "refused" },
  effort: { reason: "request refused", nature: "refused" },
  protocol: { reason: "request refused", nature: "refused" },
  declined: { reason: "declined the task", nature: "refused" },
  blocked: { reason: "blocked by the provider's usage policy", nature: "refused" },
  rejected: { reason: "request refused", nature: "refused" },
};

export function isBroken(reason: string): boolean {
  return Object.values(policies).some((policy) => policy.nature === "broken" && policy.reason === reason);
}

/** What to show as a model's health after this fault, if it lasts until a person acts. */
export function lastingReason(kind: FaultKind): string | undefined {
  return policies[kind].nature === "broken" || kind === "forbidden" ? policies[kind].reason : undefined;
}

export function describeFault(target: Target, fault: Fault): string {
  return `${target.spec}: ${policies[fault.kind].reason} (${fault.detail}).`;
}

const signIns: Record<Cloud, string> = {
  azure: "a managed identity, `az login`, or AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET",
  bedrock: "a role, AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
  vertex: "a service account, `gcloud auth application-default login`, or GOOGLE_APPLICATION_CREDENTIALS",
};

/** What to change, naming the setting. */
export function fixFor({ endpoint, provider, model }: Target, kind: FaultKind): string {
  const signIn = endpoint.cloud && !endpoint.apiKey ? signIns[endpoint.cloud] : undefined;
  switch (kind) {
    case "bad-key":
      if (signIn) return `Sign Kody's machine in to ${endpoint.label} (${signIn}), or set ${endpoint.keyVariable}.`;
      return `Set ${endpoint.keyVariable} to a valid key, which Kody's operator can do at /settings.`;
    case "quota":
      return `Add credit to the account of ${endpoint.keyVariable}, or raise its spending limit.`;
    case "forbidden":
      return `Check that ${signIn ? `the account that Kody signs in to ${endpoint.label} with` : endpoint.keyVariable} may use ${model}.`;
    case "unknown-model":
      return `Check the name ${model} in KODY_MODEL, agent.model or --model, and the address in ${endpoint.addressSetting}.`;
    case "unreachable":
    case "stalled":
      return `Check that Kody can reach ${endpoint.label} (its address is set by ${endpoint.addressSetting}).`;
    case "outage":
    case "rate-limit":
      return "Try again later, or add another provider's model to KODY_MODEL.";
    case "overflow":
      return "Choose a model with a larger window, or shorten the task.";
    case "protocol":
      return `Set ${providerVariables(provider).protocol}=responses.`;
    case "declined":
      return "Reword the request, or try another model with `--model`.";
    case "blocked":
      return "Kody did not send it again, since repeats can count against the account. If the block is a mistake, take it up with the provider.";
    default:
      return endpoint.toolsHint ?? "Name a model that supports tool calls in KODY_MODEL or agent.model.";
  }
}
