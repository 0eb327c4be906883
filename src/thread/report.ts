import { isLockedOut } from "../github/failure.ts";
import { runLink, type Services } from "../services/services.ts";
import { type RunRecord, taskOf } from "../store/run-record.ts";
import { say, whenSaid } from "./say.ts";
import { syncThread, viewTask } from "./sync.ts";
import { getTask, wasUnneeded } from "./tasks.ts";
import { sections } from "./wording/markdown.ts";
import { describeTask } from "./wording/state-comment.ts";

export function resultKey({ id, epoch }: Pick<RunRecord, "id" | "epoch">): string {
  return `${id}:${epoch}`;
}

export async function tellThread(services: Services, run: RunRecord, flowNews: string | undefined): Promise<void> {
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
