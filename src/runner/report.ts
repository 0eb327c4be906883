import { toFailure } from "../errors.ts";
import { isLockedOut } from "../github/failure.ts";
import { sections } from "../markdown.ts";
import { type CommandEvent, eventSchema, writeDue } from "../services/events.ts";
import { runLink, type Services } from "../services/services.ts";
import { isLive, type RunRecord, taskOf } from "../store/run-record.ts";
import { say, whenSaid } from "../thread/say.ts";
import { watchScheduledRun } from "../thread/scheduled-runs.ts";
import { syncThread, viewTask } from "../thread/sync.ts";
import { getRun, getTask, recordResult, shownWork } from "../thread/tasks.ts";
import { describeTask } from "../thread/wording/state-comment.ts";
import { moveFlowOn } from "./move-flow.ts";
import { wasUnneeded } from "./unneeded.ts";

type Ending = Pick<RunRecord, "id" | "epoch">;

/** Waits after which the same conversation goes on, and so still hears what was said to it. */
const agentWaits = ["answer", "cooldown", "takeover"];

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

export function resultKey({ id, epoch }: Ending): string {
  return `${id}:${epoch}`;
}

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

async function tellThread(services: Services, run: RunRecord, flowNews: string | undefined): Promise<void> {
  const api = services.github.forRepo(run.request.repo);
  try {
    await postComment(services, run, flowNews);
  } finally {
    await syncThread(services, api, taskOf(run.request), { comment: true, labels: true }).catch((error) => {
      if (!isLockedOut(error)) throw error;
      return postInPlaceOfState(services, run);
    });
  }
}

/** An end with no comment of its own shows only in the state comment, which a lock keeps Kody from writing. */
async function postInPlaceOfState(services: Services, run: RunRecord): Promise<void> {
  if (!run.end || run.end.comment || wasUnneeded(run)) return;
  const task = await getTask(services, taskOf(run.request));
  const view = task && (await viewTask(services, task));
  if (!view || !run.request.place) return;
  const text = describeTask({ ...view, run, others: [], runLink: runLink(services, run.id) });
  await say(services, services.github.forRepo(run.request.repo), `${resultKey(run)} state`, run.request.place, {
    text,
  });
}

function commentKey(run: RunRecord): string {
  return run.wait ? `${run.id} ${run.wait.key} ${run.wait.since}` : resultKey(run);
}

/** Posts the comment of a run's end or wait, unless it is there. */
async function postComment(services: Services, run: RunRecord, more: string | undefined): Promise<void> {
  const { request, end, wait } = run;
  const text = sections(end?.comment ?? wait?.comment, more);
  if (!text || !request.place) return;
  const api = services.github.forRepo(request.repo);
  await say(services, api, commentKey(run), request.place, { text, runLink: runLink(services, run.id) });
}

/** When the thread was told of a run's end or wait, if it has been. */
export async function whenReported(services: Services, run: RunRecord): Promise<string | undefined> {
  const { repo, place } = run.request;
  return place && whenSaid(services, services.github.forRepo(repo), commentKey(run), place);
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
    const headline = `A later \`${by.request.command}\` changed the work that was shown, so \`${run.request.command}\` no longer waits for ${run.wait.label}.`;
    const comment = `↪️ ${headline}${run.progress.hasPatch ? ` Its patch is kept at ${runLink(services, run.id)}.` : ""}`;
    const end = { status: "superseded", type: "SUPERSEDED", payload: {}, headline, comment } as const;
    if (await services.store.runs.endIdle(run.id, end)) await reportLater(services, run);
  }
}
