import type { Fault, FaultKind } from "./classify.ts";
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
  /** How long other runs skip a model with a failure that only a person can fix. */
  brokenMs: number;
  /** After this long a model is tried again, whatever wait it asked for. */
  longestCoolMs: number;
}

export const defaultTimings: Timings = {
  idleMs: 240_000,
  backoffMs: [500, 2000, 6000],
  longestWaitMs: 20_000,
  coolMs: 60_000,
  brokenMs: 600_000,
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
  rejected: { reason: "request refused", nature: "refused" },
};

export function isBroken(reason: string): boolean {
  return Object.values(policies).some((policy) => policy.nature === "broken" && policy.reason === reason);
}

export function describeFault(target: Target, fault: Fault): string {
  return `${target.spec}: ${policies[fault.kind].reason} (${fault.detail}).`;
}

/** What to change, naming the setting. */
export function fixFor({ endpoint, model }: Target, kind: FaultKind): string {
  switch (kind) {
    case "bad-key":
      return `Set ${endpoint.keyVariable} to a valid key.`;
    case "quota":
      return `Add credit to the account of ${endpoint.keyVariable}, or raise its spending limit.`;
    case "forbidden":
      return `Check that ${endpoint.keyVariable} may use ${model}.`;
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
    default:
      return endpoint.toolsHint ?? "Name a model that supports tool calls in KODY_MODEL or agent.model.";
  }
}
