import type { ReasoningEffort, RepoConfig, Rung } from "../config/repo-config.ts";
import { type FailureCode, KodyError } from "../errors.ts";
import type { Reasoning } from "./adapters/adapter.ts";
import { type ModelSpec, parseSpec } from "./providers.ts";
import { type Operator, resolveEntry, resolveSpec, type Target, type Unavailable } from "./targets.ts";

export interface Selection {
  agent: RepoConfig["agent"];
  profile: { name: string; model?: string; reasoningEffort?: ReasoningEffort; maxThinkingTokens?: number };
  /** The command's `--model`. */
  flag?: string;
  /** Where the run stands on its ladder. */
  rung?: Rung;
}

/** A text that names models, with where it was written. */
interface Choice {
  text: string;
  setting: string;
  code: FailureCode;
}

export function parseSpecs({ text, setting, code }: Choice): ModelSpec[] {
  const written = text.split(",").filter((part) => part.trim());
  return written.map((part) => {
    const spec = parseSpec(part);
    if (spec) return spec;
    throw new KodyError(
      code,
      `${setting} holds ${JSON.stringify(part.trim().slice(0, 80))}, which is not provider/model.`,
      {
        hint: "Write it like anthropic/claude-sonnet-5-5. Separate several with commas.",
      },
    );
  });
}

function forProfile<T>(values: Record<string, T>, name: string): T | undefined {
  return Object.hasOwn(values, name) ? values[name] : undefined;
}

export function firstChoice({ agent, profile, flag, rung }: Selection): Choice | undefined {
  const inOrder: [string | undefined, string, FailureCode][] = [
    [flag, "--model", "input"],
    [rung?.model, "agent.escalate", "config"],
    [forProfile(agent.perImplementation, profile.name), `agent.perImplementation.${profile.name}`, "config"],
    [profile.model, `The model of the profile ${profile.name}`, "profile"],
    [agent.model, "agent.model", "config"],
  ];
  return inOrder
    .map(([text, setting, code]) => ({ text: text?.trim() ?? "", setting, code }))
    .find(({ text }) => text && text.toLowerCase() !== "inherit");
}

function resolveChoice(choice: Choice, { agent }: Selection, operator: Operator): (Target | Unavailable)[] {
  if (choice.text.toLowerCase() === "automatic") return agent.automaticModels.map((it) => resolveEntry(it, operator));
  const entryFor = (text: string) => agent.automaticModels.find(({ spec }) => (parseSpec(spec)?.spec ?? spec) === text);
  const named = entryFor(choice.text);
  if (named) return [resolveEntry(named, operator)];
  return parseSpecs(choice).map((spec) => {
    const entry = entryFor(spec.spec);
    return entry ? resolveEntry(entry, operator) : resolveSpec(spec, operator);
  });
}

const isTarget = (it: Target | Unavailable) => "endpoint" in it;
const problemsOf = (all: (Target | Unavailable)[]) =>
  all.flatMap((it) => ("problem" in it ? [`${it.spec} cannot be used: ${it.problem}.`] : []));

/** The models that a run tries, in order. */
export function selectTargets(selection: Selection, operator: Operator): { targets: Target[]; notices: string[] } {
  const choice = firstChoice(selection);
  const chosen = choice ? resolveChoice(choice, selection, operator) : [];
  const notices = problemsOf(chosen);
  if (chosen.some(isTarget)) return { targets: chosen.filter(isTarget), notices };

  const operators = operator.models.map((spec) => resolveSpec(spec, operator));
  const targets = operators.filter(isTarget);
  // Whoever typed a model's name wants that model, and is there to correct it.
  if (choice?.code === "input" && chosen.length > 0) {
    const offered = targets.map(({ spec }) => spec).join(", ");
    throw new KodyError("input", `--model: ${notices.join(" ")}`, {
      hint: offered
        ? `Leave out --model, or use one of: ${offered}.`
        : "Kody's operator needs to set that provider up.",
    });
  }
  const problems = [...new Set([...notices, ...problemsOf(operators)])];
  if (targets.length === 0) {
    const cause = operators.length > 0 ? "No model of KODY_MODEL can be used." : "KODY_MODEL is not set.";
    throw new KodyError("settings", [cause, ...problems].join(" "), {
      hint: "Kody's operator needs to set KODY_MODEL to provider/model, along with that provider's API key.",
    });
  }
  if (choice && chosen.length > 0) problems.push(`${choice.setting} names no usable model, so KODY_MODEL serves.`);
  return { targets, notices: problems };
}

export function selectReasoning({ agent, profile, rung }: Selection): Reasoning | undefined {
  const own =
    rung?.effort ?? forProfile(agent.perImplementationReasoningEffort, profile.name) ?? profile.reasoningEffort;
  const budget = profile.maxThinkingTokens ?? 0;
  if (!own && budget > 0) return { effort: budget <= 4096 ? "low" : budget <= 16_384 ? "medium" : "high", budget };
  const effort = own ?? agent.reasoningEffort;
  return effort ? { effort: effort === "off" ? "none" : effort } : undefined;
}
