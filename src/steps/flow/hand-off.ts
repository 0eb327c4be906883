import type { Args } from "../../command/inputs.ts";
import { profileFrom } from "../../profile/catalog.ts";
import type { Profile } from "../../profile/types.ts";
import { textToHandOn } from "../../runner/follow-up.ts";
import { startRun } from "../../runner/start.ts";
import { StepFailure } from "../../runner/step.ts";
import type { End } from "../../store/run-record.ts";
import { withFlow } from "../../thread/tasks.ts";
import { flowWords } from "../../thread/wording/steps/flows.ts";
import { completed, failed, type StepContext } from "../step.ts";
import { seenBy } from "../target-pull.ts";

/** What containers, `classify` and orchestrator tables share. */

/** Notes in the task's state that the flow with this id is at `step`. It takes the place of any other flow. */
export async function recordFlow(run: StepContext, flow: { id: string; step: string; hops: number }): Promise<void> {
  await run.thread.updateTask((task) => {
    const known = task.state.flow?.id === flow.id ? task.state.flow : undefined;
    const startedAt = known?.startedAt ?? new Date(run.work.attempt.createdAt).toISOString();
    return withFlow(task, { name: run.profile.name, issueNumber: task.number, startedAt, ...flow });
  });
}

/**
 * The arguments for a command that this run starts: its target, the run's own arguments of the same name, and the free
 * text. Undefined if the command needs a pull request and the task has none.
 */
export async function argsFor(run: StepContext, command: Profile, target: "issue" | "pr"): Promise<Args | undefined> {
  const { issue, pr: ownPull, ...own } = run.args;
  const task = await run.thread.task();
  const pr = ownPull ?? task.pr;
  // A task that is a pull request alone has no issue.
  const onPull =
    target === "pr" || !command.targets.includes("issue") || (pr === task.number && command.targets.includes("pr"));
  if (onPull && !pr) return undefined;

  const restOf = ({ inputs }: Profile) => inputs.find((input) => input.bindsCommentRest)?.name ?? "";
  // What was said about an issue is not feedback on its pull request. The child's prompt still shows it.
  const text = onPull && !ownPull ? undefined : own[restOf(run.profile)];
  const shared = command.inputs.flatMap(({ name, bindsCommentRest }) => {
    const value = own[name] ?? (bindsCommentRest ? text : undefined);
    return value === undefined ? [] : [[name, value]];
  });
  const on = onPull ? { pr } : task.number > 0 && { issue: issue ?? task.number };
  return { ...Object.fromEntries(shared), ...on };
}

const MOST_HOPS = 25;

export const isTable = ({ profile }: StepContext) => profile.steps.some(({ step }) => step.name === "startFlow");

/** The result that this run of a table is to decide on. Undefined when the flow is new. */
export function resultToRoute({ request, durable }: StepContext) {
  return !durable.isChild ? request.flow?.result : undefined;
}

/** Queues a command behind this run, as the next hop of its chain. Gives the run's outcome. */
export async function queueNext(run: StepContext, command: string, on: "issue" | "pr"): Promise<End> {
  const { services, request, profile } = run;
  const next = profileFrom(run.catalog, command);
  const args = await argsFor(run, next, on);
  if (!args) {
    const reason = flowWords.needsPull(command);
    throw new StepFailure({ ...failed(run, reason, flowWords.openPullFirst).end, type: "AGENT_NOT_RUN" });
  }
  const hops = (request.flow?.hops ?? 0) + 1;
  if (hops > MOST_HOPS) {
    const reason = flowWords.tooManyHops(MOST_HOPS, command);
    throw failed(run, reason, flowWords.lookForLoop(profile.name));
  }
  const table = isTable(run) ? { command: profile.name, args: run.args } : undefined;
  const id = (table && !resultToRoute(run) ? undefined : request.flow?.id) ?? run.durable.runId;
  if (table) await recordFlow(run, { id, step: command, hops });
  const snapshot = await seenBy(run, run.args.pr ?? (await run.thread.task()).pr);
  await run.durable.beforeWrite();
  await startRun(services, {
    cause: `${run.durable.runId} queues ${command}`,
    profile: next,
    snapshot,
    request: { ...request, args, text: textToHandOn(request, run.agent.heard), flow: { id, hops, table } },
  });
  return completed(run, `\`${command}\` is next.`, { payload: { next: command } });
}
