import { z } from "zod";
import { oneOf } from "../../config/lenient.ts";
import { commandNameSchema } from "../../config/repo-config.ts";
import { labelSchema } from "../../github/labels.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { defineFact, outcomeFact, StepFailure } from "../../runner/step.ts";
import { flowWords } from "../../thread/wording/steps/flows.ts";
import { taskStateFact } from "../agent/context.ts";
import { actionType, completed, defineStep, failed } from "../step.ts";
import { foreseePush } from "./foresee.ts";
import { isTable, queueNext, resultToRoute } from "./hand-off.ts";

/**
 * An orchestrator is a table of `runWhen` rows. It runs once to start its flow, and again after each command that it
 * queued (see `moveFlowOn`), and each time exactly one row acts.
 */

const transitionFact = defineFact("transition", z.string());
const uses = { transition: transitionFact };
const gives = { transition: transitionFact, outcome: outcomeFact };
const target = oneOf(["issue", "pr"]).default("issue");

const enterFlow = defineStep({
  name: "enterFlow",
  describe:
    "Makes `lastOutcome` the action of the flow's last command, or null in a new flow. Kody adds it to a table.",
  gives: { taskState: taskStateFact },
  async run(run) {
    const { state } = await run.thread.task();
    const result = resultToRoute(run);
    const core = { ...state.core, lastOutcome: result?.action ?? null };
    return { taskState: { ...state, core, flow: result && state.flow } };
  },
});

const startFlow = defineStep({
  name: "startFlow",
  describe: "Begins a flow by queuing `entry`, in place of any earlier flow. It does nothing in a flow under way.",
  with: z.object({ entry: commandNameSchema, target }),
  queues: "entry",
  uses,
  gives,
  async run(run, { transition }, { entry, target }) {
    if (transition || resultToRoute(run)) return undefined;
    await foreseePush(run);
    return { transition: entry, outcome: await queueNext(run, entry, target) };
  },
});

const dispatch = defineStep({
  name: "dispatch",
  describe: "Queues the command `next`, unless an earlier row has acted. It posts no comment.",
  with: z.object({ next: commandNameSchema, target }),
  queues: "next",
  uses,
  gives,
  async run(run, { transition }, { next, target }) {
    if (transition || (isTable(run) && !resultToRoute(run))) return undefined;
    return { transition: next, outcome: await queueNext(run, next, target) };
  },
});

const finishFlow = defineStep({
  name: "finishFlow",
  describe: "Ends the flow with a comment. It has failed if `label` or `reason` has the word `failed` or `aborted`.",
  with: z.object({
    reason: z.string().default("completed"),
    label: labelSchema.shape.name.optional(),
    color: labelSchema.shape.color,
    description: labelSchema.shape.description,
  }),
  uses,
  gives,
  async run(run, { transition }, { reason, label, ...look }) {
    if (transition || (isTable(run) && !resultToRoute(run))) return undefined;
    const hasFailed = /\b(failed|aborted)\b/i.test(`${label} ${reason}`);
    const { prUrl } = (await run.thread.task()).state.core;
    run.thread.progress.label({ name: label ?? "kody:orchestrating", ...look });
    const type = actionType(run, hasFailed ? "FAILED" : "COMPLETED");
    const end = {
      type,
      payload: { reason, prUrl },
      ...flowWords.tableEnded(run.profile.name, reason, hasFailed, prUrl),
    };
    if (hasFailed) throw new StepFailure(end, { transition: "finish" });
    return { transition: "finish", outcome: completed(run, end.headline, end) };
  },
});

const leaveFlow = defineStep({
  name: "leaveFlow",
  describe: "Fails the flow if no row of the table has acted. Kody adds it to a table.",
  uses,
  gives: { outcome: outcomeFact },
  async run(run, { transition }) {
    if (transition) return undefined;
    const result = resultToRoute(run);
    const reason = result
      ? `\`${result.command}\` gave ${inlineCode(result.action.type)}, for which the flow has no route.`
      : flowWords.neverBegan;
    run.thread.progress.label({ name: "kody:orchestrating" });
    throw failed(run, reason, flowWords.addRow(run.profile.name));
  },
});

export const tableSteps = [enterFlow, startFlow, dispatch, finishFlow, leaveFlow];
