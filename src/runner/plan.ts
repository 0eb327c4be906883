import { describeIssues, KodyError } from "../errors.ts";
import type { Profile } from "../profile/types.ts";
import { promptFact } from "./facts.ts";
import type { Step } from "./step.ts";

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
  with: unknown;
  runWhen?: PlannedStep["runWhen"];
}

/** A profile's steps in order, checked so that a wrong profile fails at load, before any spend. */
export function planSteps(profile: Profile, steps: StepCatalog): PlannedStep[] {
  const planned: PlannedStep[] = [];
  const given = new Set<string>();
  const problems: string[] = [];

  function add(listed: Listed): void {
    const step = steps.get(listed.name);
    if (!step)
      return void problems.push(`${listed.key}: Kody has no step \`${listed.name}\`; docs/steps.md lists them`);
    const options = step.with.safeParse(listed.with ?? {});
    if (!options.success)
      problems.push(...describeIssues(options.error).map((problem) => `${listed.key}.with: ${problem}`));
    for (const fact of Object.values(step.needs).filter(({ name }) => !given.has(name))) {
      const givers = [...steps.values()]
        .filter((other) => Object.values(other.gives).includes(fact))
        .map(({ name }) => `\`${name}\``);
      problems.push(`${listed.key}: \`${step.name}\` needs the ${fact.name}; list ${givers.join(" or ")} before it`);
    }
    for (const fact of Object.values(step.gives)) given.add(fact.name);
    const name = listed.id ?? listed.name;
    const uses = planned.filter(({ id }) => id.replace(/#\d+$/, "") === name).length;
    planned.push({ id: uses > 0 ? `${name}#${uses + 1}` : name, step, options: options.data, runWhen: listed.runWhen });
  }

  function addAll(phase: "preflight" | "postflight"): void {
    for (const [index, entry] of profile[phase].entries()) {
      const shared = { key: `scripts.${phase}[${index}]`, runWhen: entry.runWhen };
      if (entry.script) add({ ...shared, name: entry.script, with: entry.with });
      else
        add({
          ...shared,
          name: "shell",
          id: entry.shell,
          with: { file: entry.shell, values: entry.with, timeoutSec: entry.timeoutSec },
        });
    }
  }

  addAll("preflight");
  const neverAgent = profile.preflight.some(
    ({ script, runWhen = {} }) => script === "skipAgent" && Object.keys(runWhen).length === 0,
  );
  if (profile.role === "container") add({ key: "children", name: "children", with: {} });
  else if (given.has(promptFact.name) && !neverAgent) add({ key: "scripts.preflight", name: "agent", with: {} });
  addAll("postflight");

  if (problems.length === 0) return planned;
  throw new KodyError(
    "profile",
    `${profile.name}/profile.json cannot be used:\n${problems.map((problem) => `- ${problem}`).join("\n")}`,
    {
      hint: "Correct the file on the default branch. `kody check` tests a checkout before you push.",
    },
  );
}
