import { closest } from "fastest-levenshtein";
import { z } from "zod";
import { InvalidFile } from "../config/jsonc.ts";
import { findWord } from "../config/lenient.ts";
import { describeIssues } from "../errors.ts";
import type { Step } from "../runner/step.ts";
import { alwaysDone } from "./original/steps.ts";
import type { Profile } from "./types.ts";

export type StepCatalog = ReadonlyMap<string, Step>;

export interface PlannedStep {
  /** Its name, numbered from its second use. `retry --from` takes it. */
  id: string;
  step: Step;
  options: unknown;
  runWhen: Profile["preflight"][number]["runWhen"];
}

interface Listed {
  /** Where the profile lists it, for messages. */
  key: string;
  name: string;
  id?: string;
  with: Record<string, unknown>;
  runWhen?: PlannedStep["runWhen"];
}

const showNoAnswer = [
  "parseAgentResult",
  "persistArtifacts",
  "approval",
  "waitForSignal",
  "recordOutcome",
  "notifyTerminal",
  "setLifecycleLabel",
];

export function lists({ preflight, postflight }: Profile, step: string): boolean {
  return [...preflight, ...postflight].some(({ script }) => script === step);
}

/** A profile's steps in order, checked so that a wrong profile fails at load, before any spend. */
export function planSteps(profile: Profile, steps: StepCatalog): PlannedStep[] {
  const planned: PlannedStep[] = [];
  const given = new Set<string>();
  const problems: string[] = [];

  function add(listed: Listed): void {
    const step = steps.get(listed.name);
    if (!step && alwaysDone.has(listed.name)) return;
    if (!step)
      return void problems.push(`${listed.key}: Kody has no step \`${listed.name}\`; docs/steps.md lists them`);
    const { options, faults } = readOptions(step, listed.with);
    problems.push(...faults.map((fault) => `${listed.key}.with: ${fault}`));
    for (const fact of Object.values(step.needs).filter(({ name }) => !given.has(name))) {
      const givers = [...steps.values()]
        .filter((other) => Object.values(other.gives).includes(fact))
        .map(({ name }) => `\`${name}\``);
      problems.push(`${listed.key}: \`${step.name}\` needs the ${fact.name}; list ${givers.join(" or ")} before it`);
    }
    for (const fact of Object.values(step.gives)) given.add(fact.name);
    const name = listed.id ?? listed.name;
    const uses = planned.filter(({ id }) => id.replace(/#\d+$/, "") === name).length;
    planned.push({ id: uses > 0 ? `${name}#${uses + 1}` : name, step, options, runWhen: listed.runWhen });
  }

  function addAll(phase: "preflight" | "postflight", except: string[] = []): void {
    for (const [index, entry] of profile[phase].entries()) {
      const shared = { key: entry.key ?? `scripts.${phase}[${index}]`, runWhen: entry.runWhen };
      if (entry.script) {
        if (!except.includes(entry.script)) add({ ...shared, name: entry.script, with: entry.with });
        continue;
      }
      // After a failure, preflight goes on through its shell steps and no further.
      const stopsOnFailure = phase === "preflight" && profile.preflight[index + 1]?.script !== undefined;
      const script = { file: entry.shell, values: entry.with, timeoutSec: entry.timeoutSec, stopsOnFailure };
      add({ ...shared, name: "shell", id: entry.shell, with: script });
    }
  }

  /** A step that the profile needs, and need not list. */
  function imply(name: string, key: string): void {
    if (!lists(profile, name)) add({ key, name, with: {} });
  }

  if (profile.inputArtifacts.length > 0) imply("resolveArtifacts", "input.artifacts");
  addAll("preflight");
  if (profile.role === "container") add({ key: "children", name: "children", with: {} });
  else if (runsAgent(profile)) add({ key: "scripts.preflight", name: "agent", with: {} });
  // An answer that was paid for is shown even if the profile lists no step for that.
  const listed = profile.postflight.flatMap(({ script }) => (script && !alwaysDone.has(script) ? script : []));
  const isUnshown = runsAgent(profile) && listed.every((name) => showNoAnswer.includes(name));
  if (isUnshown) {
    add({ key: "scripts.postflight", name: "parseAgentResult", with: {} });
    // In a flow, an answer that is stored as an artifact is meant for the next command.
    add({
      key: "scripts.postflight",
      name: "postAgentComment",
      with: { onlyAlone: lists(profile, "persistArtifacts") },
    });
  }
  const isTable = lists(profile, "startFlow");
  if (isTable) imply("enterFlow", "scripts.postflight");
  addAll("postflight", isUnshown ? ["parseAgentResult"] : []);
  if (isTable) imply("leaveFlow", "scripts.postflight");
  if (profile.outputArtifacts.length > 0) imply("persistArtifacts", "output.artifacts");

  // Children and steps share one set of names, in the journal and for `retry --from`.
  for (const [index, { exec }] of profile.children.entries()) {
    if (planned.some(({ id }) => id === exec))
      problems.push(`children[${index}].exec: "${exec}" is also a step of this container; rename the command`);
  }

  if (problems.length === 0) return planned;
  throw new InvalidFile({ file: `${profile.name}/profile.json`, code: "profile" }, problems);
}

/** Keys may be in any letter case. An unknown one is refused, since the step would quietly do something else without it. */
function readOptions(step: Step, written: Listed["with"]): { options: unknown; faults: string[] } {
  const keys = step.with instanceof z.ZodObject ? Object.keys(step.with.shape) : [];
  const entries = Object.entries(written).map(([key, value]) => [findWord(keys, key) ?? key, value] as const);
  const unknown = entries.flatMap(([key]) => {
    if (keys.includes(key)) return [];
    const fix = keys.length > 0 ? `the nearest that it has is \`${closest(key, keys)}\`` : "it takes none";
    return `\`${step.name}\` has no setting "${key}"; ${fix}`;
  });
  const { data, error } = step.with.safeParse(Object.fromEntries(entries));
  return { options: data, faults: [...unknown, ...(error ? describeIssues(error) : [])] };
}

export function runsAgent({ role, preflight }: Profile): boolean {
  const isSkipped = preflight.some(
    ({ script, runWhen = {} }) => script === "skipAgent" && Object.keys(runWhen).length === 0,
  );
  return role !== "container" && !isSkipped && preflight.some(({ script }) => script === "composePrompt");
}
