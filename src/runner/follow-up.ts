import { z } from "zod";
import { toFailure } from "../errors.ts";
import { type CommandEvent, eventSchema, writeDue } from "../services/events.ts";
import { runLink, type Services } from "../services/services.ts";
import type { MailOf } from "../store/mail.ts";
import { type End, isLive, type RunRecord, type RunRequest, taskOf } from "../store/run-record.ts";
import { resultKey, tellThread } from "../thread/report.ts";
import { watchScheduledRun } from "../thread/scheduled-runs.ts";
import { snapshotOf } from "../thread/snapshot.ts";
import { getRun, getTask, recordResult, shownWork, updateTask, wasUnneeded, withFlow } from "../thread/tasks.ts";
import { sections } from "../thread/wording/markdown.ts";
import { flowWords } from "../thread/wording/steps/flows.ts";
import { waitWords } from "../thread/wording/waits.ts";
import { type JournalEntry, journalEntrySchema } from "./journal.ts";
import { Mailbox } from "./mailbox.ts";
import { runIdFor } from "./start.ts";

/** Waits after which the same conversation goes on, and so still hears what was said to it. */
const agentWaits = ["answer", "cooldown", "takeover"];

/** All that follows from an end or a wait within Kody. Gives a line for the thread if a flow broke off. */
async function settle(services: Services, run: RunRecord): Promise<string | undefined> {
  const { request, end, wait } = run;
  // The task's last result stays that of the command which superseded this one.
  if (end && end.status !== "superseded" && !wasUnneeded(run)) {
    const task = await recordResult(services, request, { key: resultKey(run), command: request.command, end });
    await supersedeWaits(services, run, shownWork(task));
  }
  const flowNews = end && (await moveFlowOn(services, run, end));
  await services.scheduler.wakeLater(run);
  if (run.status !== "cancelled" && !agentWaits.includes(wait?.kind ?? "")) await passOnUnheard(services, run);
  if (!request.place) await watchScheduledRun(services, run.id);
  return flowNews;
}

/**
 * What the end of a run means for its flow. A table's command hands its action back to the table, and a flow with
 * nothing left to run leaves the task's state. It is safe to repeat. Gives a line for the thread if a flow broke off.
 */
async function moveFlowOn(services: Services, run: RunRecord, end: End): Promise<string | undefined> {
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
    const snapshot = await snapshotToHandOn(
      services,
      run.id,
      await store.runs.journal(run.id, journalEntrySchema),
      request.args.pr ?? task?.pr,
    );
    // The id follows from the hop, so a result that is reported twice is routed once.
    await store.runs.create(
      runIdFor(request.repo.id, `${flow.id} hop ${flow.hops}`),
      {
        ...request,
        ...table,
        text: textToHandOn(
          request,
          mailbox.all("say").filter(({ id }) => run.progress.heard.includes(id)),
        ),
        flow: { ...flow, result: { command: request.command, action } },
      },
      snapshot,
    );
    await scheduler.advance(taskOf(request));
  }

  if (active && (active.id === run.id || active.id === flow?.id)) {
    const live = await store.runs.liveOfTask(taskOf(request));
    if (!live.some((other) => other.id === active.id || other.request.flow?.id === active.id))
      await updateTask(services, request, (now) => (now.state.flow?.id === active.id ? withFlow(now, undefined) : now));
  }
  if (!table || !stopped || isReplaced) return undefined;
  return flowWords.endsHere(table.command, end.stoppedBy && request.command);
}

/** What people added during a run holds for the runs that it queues. */
export function textToHandOn({ text }: RunRequest, added: MailOf<"say">[]): string {
  return sections(text, ...added.map((mail) => `${mail.by} adds:\n${mail.text}`));
}

/** The part of the `pr` fact that says which commit a step read. */
const readSchema = z.object({ number: z.number(), head: z.object({ sha: z.string() }) });

/** What the person saw, with the `head` that may be merged: the commit that its steps last read or pushed, else the one that its command was about. */
export async function snapshotToHandOn(services: Services, runId: string, journal: JournalEntry[], pr: unknown) {
  const heads = journal.flatMap((entry) => {
    if (entry.type === "pushed") return entry.commit;
    const read = entry.type === "step" ? readSchema.safeParse(entry.gave.pr).data : undefined;
    return read && read.number === pr ? read.head.sha : [];
  });
  const snapshot = await snapshotOf(services, runId);
  return snapshot && { ...snapshot, head: heads.at(-1) ?? snapshot.head };
}

/** What a person said too late for the agent to hear follows as the next command. */
async function passOnUnheard({ store, scheduler }: Services, run: RunRecord): Promise<void> {
  if (run.mailCount === 0) return;
  for (const mail of await store.runs.mail(run.id)) {
    if (mail.type !== "say" || !mail.event || run.progress.heard.includes(mail.id)) continue;
    const event = eventSchema.parse(JSON.parse(mail.event)) as CommandEvent;
    await scheduler.accept({ ...event, id: `${event.id}-late`, late: true, receivedAt: Date.now() });
    await store.runs.dropMail(run.id, mail.id);
  }
}

/** An approval or an answer is about the work as it was shown. Once that has changed, the question is void. */
async function supersedeWaits(services: Services, by: RunRecord, shownNow: string): Promise<void> {
  for (const run of await services.store.runs.liveOfTask(taskOf(by.request))) {
    if (!isLive(run) || run.wait?.shown === undefined || run.wait.shown === shownNow) continue;
    const words = waitWords.superseded(
      by.request.command,
      run.request.command,
      run.wait.label,
      run.progress.hasPatch && runLink(services, run.id),
    );
    const end = { status: "superseded", type: "SUPERSEDED", payload: {}, ...words } as const;
    if (await services.store.runs.endIdle(run.id, end)) await reportLater(services, run);
  }
}

type Ending = Pick<RunRecord, "id" | "epoch">;

/**
 * Tells the thread that a run has ended or parked. It is safe to repeat, and until it gets through, the run stays on
 * the list of unreported ones for the sweep.
 */
export async function report(services: Services, ending: Ending): Promise<void> {
  await reportOrThrow(services, ending).catch((err) =>
    services.log.warn({ err, run: ending.id }, "a report must wait"),
  );
}

/** Throws a failure that may pass. After any other, the run counts as reported. */
export async function reportOrThrow(services: Services, { id, epoch }: Ending): Promise<void> {
  const { store, log } = services;
  const run = await getRun(services, id);
  try {
    if (run?.epoch === epoch && (run.end || run.wait)) await tellThread(services, run, await settle(services, run));
  } catch (err) {
    if (toFailure(err).retryable) throw err;
    log.warn({ err, run: id }, "could not report a run");
  }
  await store.runs.markReported({ id, epoch });
}

/** For whoever must not wait for GitHub: the task moves on now, and the thread is told in its own time. */
export async function reportLater(services: Services, { id }: Pick<RunRecord, "id">): Promise<void> {
  const run = await getRun(services, id);
  if (!run?.end) return;
  await settle(services, run);
  const write = { type: "report", run: id, epoch: run.epoch } as const;
  await services.scheduler.accept(writeDue(resultKey(run), run.request, run.request.task, write));
}
