import type { Services } from "../services/services.ts";
import { withFlow } from "../steps/flow/hand-off.ts";
import { type End, type RunRecord, taskOf } from "../store/run-record.ts";
import { snapshotOf } from "../thread/snapshot.ts";
import { getTask, updateTask } from "../thread/tasks.ts";
import { journalEntrySchema } from "./journal.ts";
import { Mailbox } from "./mailbox.ts";
import { headToMerge } from "./merge-head.ts";
import { runIdFor } from "./start.ts";

/**
 * What the end of a run means for its flow. A table's command hands its action back to the table, and a flow with
 * nothing left to run leaves the task's state. It is safe to repeat. Gives a line for the thread if a flow broke off.
 */
export async function moveFlowOn(services: Services, run: RunRecord, end: End): Promise<string | undefined> {
  const { store, scheduler } = services;
  const { request } = run;
  const { flow } = request;
  const task = await getTask(services, taskOf(request));
  const active = task?.state.flow;
  const table = flow?.result ? undefined : flow?.table;
  const isReplaced = active !== undefined && active.id !== flow?.id;
  const mailbox = new Mailbox(store.runs, run.id);
  await mailbox.catchUp(run.mailCount);
  // A cancel that came as the run was ending still stops what would follow it.
  const stopped = end.stoppedBy !== undefined || end.status === "superseded" || mailbox.cancellation() !== undefined;

  if (flow && table && !isReplaced && !stopped) {
    const action = {
      type: end.type,
      payload: end.payload,
      timestamp: new Date(run.endedAt ?? Date.now()).toISOString(),
    };
    const snapshot = await snapshotOf(services, run.id);
    const head = headToMerge(
      snapshot,
      await store.runs.journal(run.id, journalEntrySchema),
      request.args.pr ?? task?.pr,
    );
    // The id follows from the hop, so a result that is reported twice is routed once.
    await store.runs.create(
      runIdFor(request.repo.id, `${flow.id} hop ${flow.hops}`),
      { ...request, ...table, flow: { ...flow, result: { command: request.command, action } } },
      snapshot && { ...snapshot, head },
    );
    await scheduler.advance(taskOf(request));
  }

  if (active && (active.id === run.id || active.id === flow?.id)) {
    const live = await store.runs.liveOfTask(taskOf(request));
    if (!live.some((other) => other.id === active.id || other.request.flow?.id === active.id))
      await updateTask(services, request, (now) => (now.state.flow?.id === active.id ? withFlow(now, undefined) : now));
  }
  if (!table || !stopped || isReplaced) return undefined;
  return `The flow \`${table.command}\` ends here${end.stoppedBy ? `, unless \`@kody retry\` finishes \`${request.command}\`` : ""}.`;
}
