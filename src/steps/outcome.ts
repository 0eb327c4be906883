import { z } from "zod";
import { sections } from "../markdown.ts";
import { defineStep, type StepRun } from "../runner/step.ts";
import type { End } from "../store/run-record.ts";
import { actionType } from "./agent/agent.ts";
import { outcomeFact } from "./facts.ts";

function outcomeSoFar(run: StepRun): End {
  const completed = {
    status: "succeeded",
    type: actionType(run, "COMPLETED"),
    payload: {},
    headline: "Done.",
  } as const;
  return run.find(outcomeFact) ?? completed;
}

export const recordOutcome = defineStep({
  name: "recordOutcome",
  describe: "Sets the action to `<STEM>_COMPLETED` or `<STEM>_FAILED`, by whether any step has failed.",
  gives: { outcome: outcomeFact },
  async run(run) {
    const outcome = outcomeSoFar(run);
    const failed = outcome.status === "failed";
    const payload = { exitCode: failed ? 1 : 0, ...outcome.payload };
    return { outcome: { ...outcome, type: actionType(run, failed ? "FAILED" : "COMPLETED"), payload } };
  },
});

export const notifyTerminal = defineStep({
  name: "notifyTerminal",
  describe: "Makes a run that succeeds end with a comment, under `label`. One that fails always does.",
  with: z.object({ label: z.string().optional() }),
  gives: { outcome: outcomeFact },
  async run(run, _needs, { label = run.profile.name }) {
    const outcome = outcomeSoFar(run);
    if (outcome.status !== "succeeded") return undefined;
    return { outcome: { ...outcome, comment: sections(`✅ **${label}** has finished.`, outcome.comment) } };
  },
});
