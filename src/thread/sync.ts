import { hash } from "node:crypto";
import { toFailure } from "../errors.ts";
import { type Label, labelGroup, removeLabel, setLabel } from "../github/labels.ts";
import { editComment, ensureComment } from "../github/posts.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { runLink, runUrl, type Services } from "../services/services.ts";
import { isLive, type RunRecord, type TaskId, taskKey } from "../store/run-record.ts";
import { hasStateBlock, renderStateBlock } from "./state-block.ts";
import { currentRun, getTask, idOf, type TaskRecord, updateThread } from "./tasks.ts";
import { describeTask, type TaskView } from "./wording/state-comment.ts";

/** The rest of GitHub's limit is for the part that people read. */
export const STATE_BLOCK_LIMIT = 50_000;

export const failedLabel = { name: "kody:failed", color: "e11d21", description: "Kody stopped and needs a person" };
const endLabels: Partial<Record<RunRecord["status"], Label>> = {
  succeeded: { name: "kody:done", color: "0e8a16", description: "Kody has finished" },
  failed: failedLabel,
};

export async function viewTask(services: Services, task: TaskRecord): Promise<TaskView | undefined> {
  const { runs } = services.store;
  const [current, live] = await Promise.all([currentRun(services, idOf(task)), runs.liveOfTask(idOf(task))]);
  const run = current ?? (await runs.latest(idOf(task)));
  if (!run) return undefined;
  const others = live.filter(({ id }) => id !== run.id);
  return {
    run,
    others,
    prUrl: task.state.core.prUrl,
    runLink: runLink(services, run.id),
    runUrl: runUrl(services, run.id),
  };
}

interface Parts {
  /** `rebuild` writes the comment even if Kody has nothing new to say, since a person changed it. */
  comment?: true | "rebuild";
  labels?: true;
}

/** Makes the state comment and the labels agree with Redis. It writes only what differs, so anyone may call it. */
export async function syncThread(services: Services, api: RepoApi, id: TaskId, parts: Parts): Promise<void> {
  if (id.number === 0) return;
  await services.store.locks.with(`thread:${taskKey(id)}`, async () => {
    const task = await getTask(services, id);
    const view = task && (await viewTask(services, task));
    if (!task || !view) return;
    const remember = (thread: Partial<TaskRecord["thread"]>) => updateThread(services, id, thread);

    // Labels go first, so that whoever sees the comment say that the run has ended finds them settled too.
    if (parts.labels) await syncLabels(services, api, task, view, remember);
    if (parts.comment) await syncComment(api, task, view, parts.comment === "rebuild", remember);
  });
}

type Remember = (thread: Partial<TaskRecord["thread"]>) => Promise<unknown>;

async function syncComment(api: RepoApi, task: TaskRecord, view: TaskView, rebuild: boolean, remember: Remember) {
  const { run } = view;
  const live = isLive(run) && ({ status: "running", currentExecutable: run.request.command } as const);
  const state = { ...task.state, core: { ...task.state.core, ...live, runUrl: view.runUrl } };
  const post = { text: describeTask(view), trailer: renderStateBlock(state, STATE_BLOCK_LIMIT), runLink: view.runLink };
  const commentHash = hash("sha256", post.text + post.trailer);
  const { commentId, commentSent } = task.thread;
  if (commentHash === task.thread.commentHash && !rebuild) return;
  if (commentId && (await editComment(api, commentId, post))) {
    await remember({ commentHash });
    return;
  }
  await remember({ commentSent: true, commentId: undefined, commentHash: undefined });
  const comment = await ensureComment(api, task, post, { matches: hasStateBlock, lookFirst: commentSent });
  // One that was found, not made, holds an older text.
  if (!comment.body.endsWith(api.redact(post.trailer))) await editComment(api, comment.id, post);
  await remember({ commentId: comment.id, commentHash });
}

/** A label never fails a run, but a failure that may pass is worth another try. */
async function syncLabels(services: Services, api: RepoApi, task: TaskRecord, view: TaskView, remember: Remember) {
  const { run, others } = view;
  const isProgress = (name: string) => labelGroup(name) === "kody:";
  // A run that sets no labels leaves them alone, but for one that says that Kody works when nothing does.
  const saysBusy = (name: string) => isProgress(name) && !Object.values(endLabels).some((end) => end.name === name);
  const isLeftOver = !isLive(run) && others.length === 0 && task.thread.labels.some(saysBusy);
  if (run.progress.labels.length === 0 && !isLeftOver) return;
  // A run that has queued the next command of its flow has not finished the task.
  const endLabel = others.some(({ status, request }) => status === "queued" && request.flow)
    ? undefined
    : endLabels[run.status];
  const wanted = isLive(run)
    ? run.progress.labels
    : [...run.progress.labels.filter(({ name }) => !isProgress(name)), endLabel ?? []].flat();
  const carried = task.thread.labels.filter(
    (name) => !isProgress(name) || wanted.some((label) => isProgress(label.name)),
  );
  try {
    // A label may arrive though its request fails, so it counts as unsettled from before it is sent.
    const missing = wanted.filter(({ name }) => !task.thread.labels.includes(name) || task.thread.labelsInDoubt);
    const stale = task.thread.labels.filter((name) => !carried.includes(name));
    if (missing.length + stale.length === 0) return;
    await remember({ labels: [...task.thread.labels, ...missing.map(({ name }) => name)], labelsInDoubt: true });
    await Promise.all([
      ...missing.map((label) => setLabel(api, task.number, label)),
      ...[...new Set(stale)].map((name) => removeLabel(api, task.number, name)),
    ]);
    await remember({ labels: wanted.map(({ name }) => name), labelsInDoubt: false });
  } catch (err) {
    if (toFailure(err).retryable) throw err;
    services.log.warn({ err, run: run.id }, "could not set labels");
  }
}
