import { toFailure } from "../errors.ts";
import { sections } from "../state/markdown.ts";
import { isLive, type RunRecord, taskOf } from "../store/run-record.ts";
import { type CommandEvent, eventSchema } from "./events.ts";
import { moveFlowOn } from "./move-flow.ts";
import { runLink, type Services } from "./services.ts";
import { recordResult, shownWork } from "./tasks.ts";
import { say, syncThread } from "./thread.ts";

/** Waits after which the same conversation goes on, and so still hears what was said to it. */
const agentWaits = ["answer", "cooldown", "takeover"];

/**
 * Tells the thread that a run has ended or parked. It is safe to repeat, and until it gets through, the run stays on
 * the list of unreported ones for the sweep.
 */
export async function report(services: Services, { id, epoch }: { id: string; epoch: number }): Promise<void> {
  const { store, log } = services;
  const run = await store.runs.get(id);
  try {
    if (run?.epoch === epoch && (run.end || run.wait)) await tellThread(services, run);
  } catch (err) {
    log.warn({ err, run: id }, "could not report a run");
    if (toFailure(err).retryable) return;
  }
  await store.runs.markReported({ id, epoch });
}

export function resultKey({ id, epoch }: Pick<RunRecord, "id" | "epoch">): string {
  return `${id}:${epoch}`;
}

async function tellThread(services: Services, run: RunRecord): Promise<void> {
  const { request, end, wait } = run;
  const api = services.github.forRepo(request.repo);
  // The task's last result stays that of the command which superseded this one.
  if (end && end.status !== "superseded") {
    const task = await recordResult(services, request, { key: resultKey(run), command: request.command, end });
    await supersedeWaits(services, run, shownWork(task));
  }
  const flowNews = end && (await moveFlowOn(services, run, end));
  await services.scheduler.wakeLater(run);
  if (run.status !== "cancelled" && !agentWaits.includes(wait?.kind ?? "")) await passOnUnheard(services, run);

  try {
    await postComment(services, run, flowNews);
  } finally {
    await syncThread(services, api, taskOf(request), { comment: true, labels: true });
  }
}

/** Posts the comment of a run's end or wait, unless it is there. Gives that comment, if the run has one. */
export async function postComment(services: Services, run: RunRecord, more?: string) {
  const { request, end, wait } = run;
  const text = sections(end?.comment ?? wait?.comment, more);
  if (!text || !request.place) return undefined;
  const key = wait ? `${run.id} ${wait.key} ${wait.since}` : resultKey(run);
  const api = services.github.forRepo(request.repo);
  return say(services, api, key, request.place, { text, runLink: runLink(services, run.id) });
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
    if (await services.store.runs.endIdle(run.id, end)) await report(services, run);
  }
}
