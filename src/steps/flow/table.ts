import { z } from "zod";
import { oneOf } from "../../config/lenient.ts";
import { commandNameSchema } from "../../config/repo-config.ts";
import { labelSchema } from "../../github/labels.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { profileFrom } from "../../profile/catalog.ts";
import { lists } from "../../profile/plan.ts";
import { defineFact } from "../../runner/fact.ts";
import { headToMerge } from "../../runner/merge-head.ts";
import { startRun } from "../../runner/start.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import type { End } from "../../store/run-record.ts";
import { snapshotOf } from "../../thread/snapshot.ts";
import { actionType, failedOutcome } from "../agent/agent.ts";
import { taskStateFact } from "../agent/context.ts";
import { outcomeFact } from "../facts.ts";
import { argsFor, recordFlow } from "./hand-off.ts";

/**
 * An orchestrator is a table of `runWhen` rows. It runs once to start its flow, and again after each command that it
 * queued (see `moveFlowOn`), and each time exactly one row acts.
 */

const MOST_HOPS = 25;

const transitionFact = defineFact("transition", z.string());
const gives = { transition: transitionFact, outcome: outcomeFact };
const target = oneOf(["issue", "pr"]).default("issue");

const isTable = ({ profile }: StepRun) => lists(profile, "startFlow");

/** The result that this run of a table is to decide on. Undefined when the flow is new. */
function resultToRoute({ request, at }: StepRun) {
  return at.scope === "" ? request.flow?.result : undefined;
}

function mayAct(run: StepRun): boolean {
  return run.find(transitionFact) === undefined && run.find(outcomeFact)?.status !== "failed";
}

/** Queues a command behind this run, as the next hop of its chain. Gives the run's outcome. */
export async function queueNext(run: StepRun, command: string, on: "issue" | "pr"): Promise<End> {
  const { services, request, profile } = run;
  const next = profileFrom(run.catalog, command);
  const args = await argsFor(run, next, on);
  if (!args) {
    const reason = `\`${command}\` works on a pull request, and this task has none.`;
    return { ...failedOutcome(run, reason, "`@kody implement` opens one."), type: "AGENT_NOT_RUN" };
  }
  const hops = (request.flow?.hops ?? 0) + 1;
  if (hops > MOST_HOPS) {
    const reason = `The flow has queued ${MOST_HOPS} commands, the most that one may, so \`${command}\` does not run.`;
    return failedOutcome(run, reason, `Look for a loop in ${profile.name}/profile.json.`);
  }
  const table = isTable(run) ? { command: profile.name, args: run.args } : undefined;
  const id = (table && !resultToRoute(run) ? undefined : request.flow?.id) ?? run.id;
  if (table) await recordFlow(run, { id, step: command, hops });
  const snapshot = await snapshotOf(services, run.id);
  const head = headToMerge(snapshot, run.journal.all("step", "pushed"), run.args.pr ?? (await run.task()).pr);
  await run.beforeWrite();
  await startRun(services, {
    cause: `${run.id} queues ${command}`,
    profile: next,
    snapshot: snapshot && { ...snapshot, head },
    request: { ...request, args, flow: { id, hops, table } },
  });
  const payload = { next: command };
  return { status: "succeeded", type: actionType(run, "COMPLETED"), payload, headline: `\`${command}\` is next.` };
}

const enterFlow = defineStep({
  name: "enterFlow",
  describe:
    "Makes `lastOutcome` the action of the flow's last command, or null in a new flow. Kody adds it to a table.",
  gives: { taskState: taskStateFact },
  async run(run) {
    const { state } = await run.task();
    const result = resultToRoute(run);
    const core = { ...state.core, lastOutcome: result?.action ?? null };
    return { taskState: { ...state, core, flow: result && state.flow } };
  },
});

const startFlow = defineStep({
  name: "startFlow",
  describe: "Begins a flow by queuing `entry`, in place of any earlier flow. It does nothing in a flow under way.",
  with: z.object({ entry: commandNameSchema, target }),
  gives,
  async run(run, _needs, { entry, target }) {
    if (!mayAct(run) || resultToRoute(run)) return undefined;
    return { transition: entry, outcome: await queueNext(run, entry, target) };
  },
});

const dispatch = defineStep({
  name: "dispatch",
  describe: "Queues the command `next`, unless an earlier row has acted. It posts no comment.",
  with: z.object({ next: commandNameSchema, target }),
  gives,
  async run(run, _needs, { next, target }) {
    if (!mayAct(run) || (isTable(run) && !resultToRoute(run))) return undefined;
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
  gives,
  async run(run, _needs, { reason, label, ...look }) {
    if (!mayAct(run) || (isTable(run) && !resultToRoute(run))) return undefined;
    const failed = /\b(failed|aborted)\b/i.test(`${label} ${reason}`);
    const { prUrl } = (await run.task()).state.core;
    run.progress.label({ name: label ?? "kody:orchestrating", ...look });
    const headline = `The flow \`${run.profile.name}\` has ended: ${inlineCode(reason)}.`;
    const outcome: End = {
      status: failed ? "failed" : "succeeded",
      type: actionType(run, failed ? "FAILED" : "COMPLETED"),
      payload: { reason, prUrl },
      headline,
      comment: `${failed ? "⚠️" : "✅"} ${headline}${prUrl ? ` The pull request is ${prUrl}.` : ""}`,
    };
    return { transition: "finish", outcome };
  },
});

const leaveFlow = defineStep({
  name: "leaveFlow",
  describe: "Fails the flow if no row of the table has acted. Kody adds it to a table.",
  gives: { outcome: outcomeFact },
  async run(run) {
    if (!mayAct(run)) return undefined;
    const result = resultToRoute(run);
    const reason = result
      ? `\`${result.command}\` gave ${inlineCode(result.action.type)}, for which the flow has no route.`
      : "No `startFlow` row matched, so the flow did not begin.";
    run.progress.label({ name: "kody:orchestrating" });
    return { outcome: failedOutcome(run, reason, `Add a row for it to ${run.profile.name}/profile.json.`) };
  },
});

export const tableSteps = [enterFlow, startFlow, dispatch, finishFlow, leaveFlow];
