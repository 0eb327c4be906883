import { controlNamed } from "../command/controls.ts";
import { canonicalCommand, type RepoConfig } from "../config/repo-config.ts";
import { parseSpec, presetFor, providerName, providerVariables } from "../models/providers.ts";
import { emptyTokens } from "../runner/empty-tokens.ts";
import type { Contents } from "./catalog.ts";
import { flowProblems, noCommand } from "./flows.ts";
import type { Profile } from "./types.ts";

/** One thing that `kody check` says about a file. Only an error fails the check. */
export interface Finding {
  file: string;
  level: "error" | "warning" | "ignored" | "ok";
  text: string;
}

/** A key, and the name that stands under it. */
type Use = [key: string, name: string | undefined];

export function findingsOf(contents: Contents): Finding[] {
  const commands = [...contents.profiles.keys(), ...contents.broken.keys()];
  const unknown = (uses: Use[]) =>
    uses.flatMap(([key, name]) =>
      name === undefined || commands.includes(canonicalCommand(name)) ? [] : `${key}: ${noCommand(name)}`,
    );

  return contents.sources.flatMap(({ file, profile, problems, ignoredKeys }) => {
    const say = (level: Finding["level"], texts: string[]) => texts.map((text) => ({ file, level, text }));
    if (problems.length > 0) return say("error", problems);
    const errors = profile ? flowProblems(profile, contents) : [];
    const warnings = profile
      ? [
          ...unknownProviders(providersOf("claudeCode.model", profile.agent.model, contents.config)),
          ...emptyTokens(profile),
        ]
      : [...unknown(commandsIn(contents.config)), ...unknownProviders(providersIn(contents.config))];
    return [
      ...say("error", errors),
      ...say("warning", warnings),
      ...say("ignored", ignoredKeys.length > 0 ? [ignoredKeys.join(", ")] : []),
      ...say("ok", errors.length > 0 ? [] : [profile ? describeCommand(profile) : "it loads"]),
    ];
  });
}

export function formatFinding({ file, level, text }: Finding): string {
  return `${file}: ${level}: ${text}`;
}

export function hasErrors(findings: Finding[]): boolean {
  return findings.some(({ level }) => level === "error");
}

export function summarize(findings: Finding[]): string {
  const counts = (["error", "warning"] as const).map((level) => {
    const { length } = findings.filter((finding) => finding.level === level);
    return `${length || "no"} ${level}${length === 1 ? "" : "s"}`;
  });
  return `Found ${counts.join(" and ")}`;
}

function describeCommand({ name, targets, schedule }: Profile): string {
  const places = targets.map((target) => (target === "pr" ? "pull requests" : "issues")).join(" and ");
  return `@kody ${name}, on ${places}${schedule ? `, and by itself at "${schedule}" UTC` : ""}`;
}

function commandsIn(config: RepoConfig): Use[] {
  const { agent, aliases } = config;
  return [
    ["defaultImplementation", config.defaultImplementation],
    ["defaultPrImplementation", config.defaultPrImplementation],
    ["onPullRequest", config.onPullRequest],
    ...Object.entries(aliases).map(([alias, name]): Use => [`aliases.${alias}`, controlNamed(name) ? undefined : name]),
    ...(["perImplementation", "perImplementationReasoningEffort"] as const).flatMap((key) =>
      Object.keys(agent[key]).map((name): Use => [`agent.${key}.${name}`, name]),
    ),
  ];
}

function providersIn(config: RepoConfig): Use[] {
  const { model, perImplementation, automaticModels } = config.agent;
  return [
    ...providersOf("agent.model", model, config),
    ...Object.entries(perImplementation).flatMap(([name, text]) =>
      providersOf(`agent.perImplementation.${name}`, text, config),
    ),
    // With a `baseURL`, the address chooses among the operator's providers, and `provider` is only a name.
    ...automaticModels.map(
      ({ provider, baseURL }, index): Use => [
        `agent.automaticModels[${index}].provider`,
        baseURL ? undefined : providerName(provider),
      ],
    ),
  ];
}

/** An entry of `automaticModels` gives its `spec` a provider of its own. */
function providersOf(key: string, models: string | undefined, { agent }: RepoConfig): Use[] {
  const entries = agent.automaticModels.map(({ spec }) => parseSpec(spec)?.spec);
  const named = (models ?? "").split(",").flatMap((text) => parseSpec(text) ?? []);
  return named.filter(({ spec }) => !entries.includes(spec)).map(({ provider }) => [key, provider]);
}

function unknownProviders(uses: Use[]): string[] {
  return uses.flatMap(([key, provider]) =>
    provider === undefined || presetFor(provider)
      ? []
      : `${key}: Kody knows no provider "${provider}"; correct it, or have the operator set ${providerVariables(provider).baseURL}`,
  );
}
