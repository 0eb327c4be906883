import { closest } from "fastest-levenshtein";
import { planSteps } from "../profile/plan.ts";
import { promptsIn } from "../profile/steps.ts";
import { tokensIn } from "../profile/templates.ts";
import type { Profile } from "../profile/types.ts";
import { composePrompt, standingTokens } from "../steps/agent/agent.ts";
import { steps } from "../steps/index.ts";
import type { Step } from "./step.ts";

/** More than this in one prompt are not slips, and would bury the rest of a report. */
const MOST_NAMED = 20;

const tokensOf = ({ gives }: Step) => Object.values(gives).flatMap(({ tokens }) => tokens);

/** A path may lead into a token that holds an object, as `artifacts.plan` does. */
const isAmong = (tokens: string[], path: string) => tokens.some((token) => `${path}.`.startsWith(`${token}.`));

/** A warning for each token of a profile's prompts that nothing fills. */
export function emptyTokens(profile: Profile): string[] {
  const planned = planSteps(profile, steps).map(({ step }) => step);
  if (!planned.includes(composePrompt)) return [];
  const filled = [
    ...standingTokens,
    ...["issue", "pr", ...profile.inputs.map(({ name }) => name)].map((name) => `args.${name}`),
    ...planned.slice(0, planned.lastIndexOf(composePrompt)).flatMap(tokensOf),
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
