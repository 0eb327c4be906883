import type { ReasoningEffort, Rung } from "../config/repo-config.ts";
import { firstChoice, type Selection, selectReasoning } from "./selection.ts";
import { efforts, traitsOf } from "./traits.ts";

/**
 * What a run climbs, from where it starts. An empty rung stands for the other settings. Whoever names a model with
 * `--model` wants that one, and gets no ladder.
 */
export function ladderOf(selection: Selection): Rung[] {
  const { escalate } = selection.agent;
  const [first, second] = escalate;
  if (!first || selection.flag) return [{}];
  const [model, effort] = [firstChoice(selection)?.text, selectReasoning(selection)?.effort.replace("none", "off")];
  // A list that does not name what the config chooses says where to go from there.
  const startsBelow = first.model
    ? model && !escalate.some((rung) => rung.model === model)
    : effort && !escalate.some((rung) => rung.effort === effort);
  const ladder: Rung[] = startsBelow || !second ? [{}] : [];
  for (const rung of escalate) ladder.push({ ...rung, model: rung.model ?? ladder.at(-1)?.model });
  return ladder;
}

/**
 * The effort for a repair, if `model` has more to give than it uses. A model that may not reason at all is left alone,
 * since some servers refuse a request with an effort.
 */
export function repairEffort(selection: Selection, model: string): ReasoningEffort | undefined {
  const { family, defaultEffort, adaptive, neverReasons } = traitsOf(model);
  const isHighByItself = adaptive && !defaultEffort;
  const usual = isHighByItself ? "high" : family && family !== "claude" && !neverReasons ? "medium" : defaultEffort;
  const { effort = usual } = selectReasoning(selection) ?? {};
  if (!effort || effort === "none") return undefined;
  const higher = effort === "high" && isHighByItself ? "xhigh" : "high";
  return efforts.indexOf(effort) < efforts.indexOf(higher) ? higher : undefined;
}
