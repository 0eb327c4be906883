import { posix } from "node:path";
import { closest } from "fastest-levenshtein";
import { controlNamed } from "../command/controls.ts";
import { canonicalCommand, type RepoConfig } from "../config/repo-config.ts";
import { parseSpec, presetFor, providerName, providerVariables } from "../models/providers.ts";
import type { Contents } from "./contents.ts";
import { flowProblems, noCommand } from "./flows.ts";
import { givesFact, promptsIn } from "./plan.ts";
import { standingTokens, tokensIn } from "./templates.ts";
import type { Profile, StepCatalog, StepDeclaration } from "./types.ts";

/** One thing that `kody check` says about a file. Only an error fails the check. */
export interface Finding {
  file: string;
  level: "error" | "warning" | "ignored" | "ok";
  text: string;
}

/** A key, and the name that stands under it. */
type Use = [key: string, name: string | undefined];

export function findingsOf(contents: Contents, steps: StepCatalog): Finding[] {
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
          ...unknownProviders(providersOf("agent.model", profile.agent.model, contents.config)),
          ...emptyTokens(profile, steps),
          ...untrustedScripts(profile),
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
  const { model, escalate, perImplementation, automaticModels } = config.agent;
  return [
    ...providersOf("agent.model", model, config),
    ...escalate.flatMap((rung, index) => providersOf(`agent.escalate[${index}]`, rung.model, config)),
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

/** More than this in one prompt are not slips, and would bury the rest of a report. */
const MOST_NAMED = 20;

const tokensOf = ({ gives }: StepDeclaration) => Object.values(gives).flatMap(({ tokens }) => Object.keys(tokens));

/** A path may lead into a token that holds an object, as `artifacts.plan` does. */
const isAmong = (tokens: string[], path: string) => tokens.some((token) => `${path}.`.startsWith(`${token}.`));

/** A warning for each token of a profile's prompts that nothing fills. */
export function emptyTokens(profile: Profile, steps: StepCatalog): string[] {
  const planned = profile.steps.map(({ step }) => step);
  const composedAt = planned.findLastIndex((step) => givesFact(step, "prompt"));
  if (composedAt < 0) return [];
  const filled = [
    ...standingTokens,
    ...["issue", "pr", ...profile.inputs.map(({ name }) => name)].map((name) => `args.${name}`),
    ...planned.slice(0, composedAt).flatMap(tokensOf),
  ];

  function fixFor(path: string): string {
    const givers = [...steps.values()].filter((step) => isAmong(tokensOf(step), path)).map(({ name }) => `\`${name}\``);
    if (givers.length > 0) return `list ${givers.join(" or ")} before \`composePrompt\``;
    return `the nearest token is {{${closest(path, filled)}}}`;
  }

  return promptsIn(profile.files).flatMap((file) =>
    tokensIn(profile.files[file] ?? "")
      .filter((path) => path !== "args" && !isAmong(filled, path))
      .slice(0, MOST_NAMED)
      .map((path) => `${file}: {{${path}}} is always empty; ${fixFor(path)}`),
  );
}

const credential =
  /\$\{?\w*(TOKEN|KEY|SECRET|PASSWORD|WEBHOOK)\w*|(^|[\s(`|;])gh \w+|\b(npm|pnpm|yarn|cargo|poetry|uv) publish\b/m;

/** Only the operator knows the secrets' names, so this is a guess, and `"trusted": false` ends it. */
function untrustedScripts({ steps, files }: Profile): string[] {
  return steps.flatMap(({ key, step, options: { file, trusted } }) => {
    if (!givesFact(step, "shell") || trusted !== undefined) return [];
    const script = files[String(file)] ?? "";
    const siblings = Object.keys(files).filter((path) => path.endsWith(".sh") && script.includes(posix.basename(path)));
    const found = [script, ...siblings.map((path) => files[path])].join("\n").match(credential)?.[0];
    if (!found) return [];
    return `${key}: ${file} uses "${found.replace(/^[\s(`|;]/, "")}" and gets no secrets; add "trusted": true to this step if it needs them, else "trusted": false`;
  });
}
