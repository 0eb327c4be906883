import { canResume } from "../../dispatch/controls.ts";
import type { RunRecord, StepProgress } from "../../store/run-record.ts";
import type { Retry } from "../api-types.ts";

/** The ways to go on with a run that failed or was cancelled, best first. Each is a form of `@kody retry`. */
export function retriesOf(run: RunRecord): Retry[] {
  const { steps } = run.progress;
  const listed = steps.filter(({ id }) => !id.includes("/"));
  const within = ({ id }: StepProgress) => steps.filter((step) => step.id.startsWith(`${id}/`));
  const hadAgent = (step: StepProgress) =>
    [step, ...within(step)].some(({ id, startedAt }) => startedAt && /(^|\/)agent$/.test(id));
  const lastWithAgent = run.progress.turns > 0 ? listed.findLast(hadAgent) : undefined;
  const stoppedBy = run.end?.stoppedBy;
  const failedChild = stoppedBy
    ? undefined
    : listed.findLast((step) => step.status === "failed" && within(step).length > 0);
  // To go on from a denial is to ask for the same approval again, which is of use only if nothing can be redone.
  const canGoOn = canResume(run, undefined) && !(stoppedBy === "denied" && lastWithAgent);

  const from = (step: StepProgress): Retry => ({
    label: within(step).length > 0 ? `Retry from ${step.label ?? step.id}` : "Retry with the work so far",
    effect:
      within(step).length > 0
        ? "Does that step and those after it again. Earlier ones are kept, and not paid for twice."
        : "The agent goes on with its conversation and its changes, and all is checked again.",
    from: step.id,
    takesNote: hadAgent(step),
  });
  const goOn: Retry =
    stoppedBy === "denied"
      ? { label: "Ask for approval again", effect: "Shows the same request once more.", takesNote: false }
      : {
          label: "Retry from where it stopped",
          effect: "Keeps all that it has done.",
          takesNote: run.progress.turns > 0,
        };
  const redone = canGoOn ? undefined : (failedChild ?? lastWithAgent);
  return [
    ...(canGoOn ? [goOn] : []),
    ...(redone ? [from(redone)] : []),
    {
      label: "Retry from the start",
      effect: "A new run of the same command, which pays for every step again.",
      fresh: true,
      takesNote: true,
    },
  ];
}
