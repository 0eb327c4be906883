import type { Args } from "../../command/inputs.ts";
import type { Profile } from "../../profile/types.ts";
import type { StepRun } from "../../runner/step.ts";
import type { TaskRecord } from "../../thread/task-record.ts";

/** What containers and orchestrator tables share. */

export function withFlow(task: TaskRecord, flow: TaskRecord["state"]["flow"]): TaskRecord {
  return { ...task, state: { ...task.state, flow } };
}

/** Notes in the task's state that the flow with this id is at `step`. It takes the place of any other flow. */
export async function recordFlow(run: StepRun, flow: { id: string; step: string; hops: number }): Promise<void> {
  await run.updateTask((task) => {
    const known = task.state.flow?.id === flow.id ? task.state.flow : undefined;
    const startedAt = known?.startedAt ?? new Date(run.createdAt).toISOString();
    return withFlow(task, { name: run.profile.name, issueNumber: task.number, startedAt, ...flow });
  });
}

/**
 * The arguments for a command that this run starts: its target, the run's own arguments of the same name, and the free
 * text. Undefined if the command needs a pull request and the task has none.
 */
export async function argsFor(run: StepRun, command: Profile, target: "issue" | "pr"): Promise<Args | undefined> {
  const { issue, pr: ownPull, ...own } = run.args;
  const task = await run.task();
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
