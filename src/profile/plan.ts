import { closest } from "fastest-levenshtein";
import { z } from "zod";
import type { Target } from "../command/inputs.ts";
import { findWord, isRecord } from "../config/lenient.ts";
import { describeIssues } from "../errors.ts";
import { findFile } from "./folders.ts";
import type { ListedStep, ProfileFile } from "./schema.ts";
import type { Findings, PlannedStep, Profile, ProfileFiles, StepCatalog, StepDeclaration, Trait } from "./types.ts";

const DEFAULT_SHELL_SECONDS = 300;

const contextSteps = {
  task: ["loadTaskState", "loadConventions", "loadPriorArt", "loadCoverageRules"],
  "ci-fix": ["loadTaskState", "loadConventions", "loadCoverageRules"],
  minimal: [],
};

interface Planning {
  file: ProfileFile;
  profile: Pick<Profile, "role" | "schedule" | "targets" | "files">;
  catalog: StepCatalog;
  findings: Findings;
}

type Lists = Record<"preflight" | "postflight", ListedStep[]>;

const named = (...names: (string | false)[]): ListedStep[] =>
  names.flatMap((script) => (script ? { script, with: {} } : []));

export function promptsIn(files: ProfileFiles): string[] {
  return Object.keys(files).filter((path) => /^(prompt|prompts\/.+)\.md$/.test(path));
}

export function hasTrait({ steps }: Profile, trait: Trait): boolean {
  return steps.some(({ step }) => step.traits?.includes(trait));
}

export function givesFact(step: StepDeclaration | undefined, fact: string): boolean {
  return Object.values(step?.gives ?? {}).some(({ name }) => name === fact);
}

/** A profile's steps in order, with those that it implies, and checked so that a wrong one fails before any spend. */
export function planSteps(planning: Planning): Pick<Profile, "steps" | "runsAgent"> {
  const { file, profile, catalog, findings } = planning;
  const { preflight, postflight } = file.lifecycle ? aroundPullRequest(planning) : withDefaults(planning);
  const has = (entry: ListedStep, trait: Trait) => catalog.get(entry.script ?? "")?.traits?.includes(trait);
  const lists = (name: string) => [...preflight, ...postflight].some(({ script }) => script === name);

  const prompts = promptsIn(profile.files);
  for (const path of prompts) findFile(profile.files, path, "prompt.md", findings);
  const composesPrompt = anyGives(planning, preflight, "prompt");
  const skips = preflight.filter((entry) => has(entry, "skipsAgent"));
  if (composesPrompt && prompts.length === 0)
    findings.problem("prompt.md", "is missing; add it beside profile.json, with what the agent should do");
  if (!composesPrompt && prompts.length > 0 && skips.length === 0)
    findings.ignore("prompt.md (scripts.preflight has no composePrompt)");

  const isContainer = profile.role === "container";
  const runsAgent =
    !isContainer && composesPrompt && skips.every(({ runWhen = {} }) => Object.keys(runWhen).length > 0);
  // An answer that was paid for is shown even if no step is listed for that. A stored one is meant for a flow's next command.
  const isUnshown = runsAgent && postflight.every((entry) => entry.shell || has(entry, "showsNoAnswer"));
  const answer = [
    ...named("parseAgentResult"),
    { script: "postAgentComment", with: { onlyAlone: lists("persistArtifacts") } },
  ];
  const before = [
    ...named(file.input.artifacts.length > 0 && !lists("resolveArtifacts") && "resolveArtifacts"),
    ...preflight,
  ];
  const after = [
    ...named(isContainer && "children", runsAgent && "agent"),
    ...(isUnshown ? [...answer, ...postflight.filter(({ script }) => script !== "parseAgentResult")] : postflight),
    ...named(file.output.artifacts.length > 0 && !lists("persistArtifacts") && "persistArtifacts"),
  ];

  const steps: PlannedStep[] = [];
  for (const entry of [...before, ...after]) {
    const planned = planStep(planning, entry, steps);
    if (planned) steps.push({ ...planned, isPreflight: before.includes(entry) });
  }
  // Children and steps share one set of names, in the journal and for `retry --from`.
  for (const [index, { exec }] of file.children.entries()) {
    if (steps.some(({ id }) => id === exec))
      findings.problem(`children[${index}].exec`, `"${exec}" is also a step of this container; rename the command`);
  }
  return { steps, runsAgent };
}

function planStep({ profile, catalog, findings }: Planning, entry: ListedStep, earlier: PlannedStep[]) {
  const { key = "scripts", script, shell, runWhen, timeoutSec, trusted } = entry;
  if (!script === !shell) return void findings.problem(key, 'needs exactly one of "script" and "shell"');
  if (script === "shell")
    return void findings.problem(`${key}.script`, 'is no name of a step; write {"shell": "file.sh"}');
  for (const setting of ["timeoutSec", "trusted"] as const) {
    if (script && entry[setting] !== undefined)
      findings.problem(`${key}.${setting}`, "is for shell steps only; remove it");
  }
  const name = script ?? findFile(profile.files, shell ?? "", `${key}.shell`, findings);
  const step = catalog.get(script ?? "shell");
  if (!step) findings.problem(key, `Kody has no step \`${script}\`; docs/steps.md lists them`);
  if (!step || !name) return undefined;

  const asScript = { file: name, values: entry.with, timeoutSec: timeoutSec ?? DEFAULT_SHELL_SECONDS, trusted };
  const { options, faults } = readOptions(step, shell ? asScript : entry.with);
  for (const fault of faults) findings.problem(`${key}.with`, fault);
  for (const fact of Object.values(step.needs)) {
    if (earlier.some((other) => givesFact(other.step, fact.name))) continue;
    const givers = [...catalog.values()]
      .filter((other) => givesFact(other, fact.name))
      .map(({ name }) => `\`${name}\``);
    findings.problem(key, `\`${step.name}\` needs the ${fact.name}; list ${givers.join(" or ")} before it`);
  }
  const uses = earlier.filter(({ id }) => id.replace(/#\d+$/, "") === name).length;
  return { id: uses > 0 ? `${name}#${uses + 1}` : name, key, step, options, runWhen };
}

/** Keys may be in any letter case. An unknown one is refused, since the step would quietly do something else without it. */
function readOptions(step: StepDeclaration, written: ListedStep["with"]) {
  const keys = step.with instanceof z.ZodObject ? Object.keys(step.with.shape) : [];
  const entries = Object.entries(written).map(([key, value]) => [findWord(keys, key) ?? key, value] as const);
  const unknown = entries.flatMap(([key]) => {
    if (keys.includes(key)) return [];
    const fix = keys.length > 0 ? `the nearest that it has is \`${closest(key, keys)}\`` : "it takes none";
    return `\`${step.name}\` has no setting "${key}"; ${fix}`;
  });
  const { data, error } = step.with.safeParse(Object.fromEntries(entries));
  return { options: isRecord(data) ? data : {}, faults: [...unknown, ...(error ? describeIssues(error) : [])] };
}

function anyGives({ catalog }: Planning, entries: ListedStep[], fact: string): boolean {
  return entries.some(({ script = "" }) => givesFact(catalog.get(script), fact));
}

/** With a prompt, a profile answers in the thread. With shell steps and no prompt, it needs no agent. */
function withDefaults(planning: Planning): Lists {
  const { role, schedule, files } = planning.profile;
  const own = planning.file.scripts;
  const written = own.preflight ?? [];
  if (role === "container") return { preflight: written, postflight: own.postflight ?? [] };
  const hasThread = role !== "watch" && !schedule;
  const hasPrompt = promptsIn(files).length > 0;
  const decidesOnAgent = anyGives(planning, written, "prompt") || written.some(({ script }) => script === "skipAgent");
  // A profile that writes out both lists has said all that it does.
  const leavesPromptToKody = !own.preflight || (hasPrompt && !own.postflight && !decidesOnAgent);
  const added = leavesPromptToKody
    ? named(hasThread && !anyGives(planning, written, "issue") && "loadIssueContext", "composePrompt")
    : named(!hasPrompt && written.length > 0 && written.every(({ shell }) => shell) && "skipAgent");
  const preflight = [...written, ...added];
  const answer = anyGives(planning, preflight, "prompt")
    ? named("parseAgentResult", hasThread && "postAgentComment")
    : [];
  return { preflight, postflight: own.postflight ?? answer };
}

function aroundPullRequest(planning: Planning): Lists {
  const {
    label: { name: label, ...look },
    context,
    contextExtras,
    sync,
    verify,
  } = planning.file.lifecycleConfig;
  const { preflight = [], postflight = [] } = planning.file.scripts;
  const { targets } = planning.profile;
  // A command that works on both gets either an issue or a pull request as its argument.
  const on = (target: Target, script: string, options = {}): ListedStep[] => {
    const runWhen = { [target === "pr" ? "args.issue" : "args.pr"]: "undefined" };
    return targets.includes(target) ? [{ script, with: options, ...(targets.length > 1 && { runWhen }) }] : [];
  };
  const checkout = [...on("issue", "checkOutIssue"), ...on("pr", "loadFeedback", { needsFeedback: false })];
  const extras = named(...contextExtras).map((entry) => ({ ...entry, key: "lifecycleConfig.contextExtras" }));
  const push = targets.includes("pr") ? "commitAndPushFix" : "commitAndPush";
  return {
    preflight: [
      ...(sync ? on("pr", "syncWithBase") : []),
      { key: "lifecycleConfig.label", script: "setLifecycleLabel", with: { label, ...look } },
      ...(anyGives(planning, preflight, "branch") ? [] : checkout),
      ...preflight,
      ...named(...contextSteps[context]).toSpliced(1, 0, ...extras),
      ...named("composePrompt"),
    ],
    postflight: [
      ...named("parseAgentResult"),
      ...postflight,
      ...named(verify && "verifyWithRetry", push, "ensurePr", "reportChange"),
    ],
  };
}
