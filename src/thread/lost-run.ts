import { labelGroup, removeLabel, setLabel } from "../github/labels.ts";
import { editComment } from "../github/posts.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { issueSchema, toSubject } from "../github/schemas.ts";
import { actionStemOf } from "../profile/parse-profile.ts";
import type { Services } from "../services/services.ts";
import { type RunRequest, taskKey } from "../store/run-record.ts";
import { reduce } from "./reducer.ts";
import { renderStateBlock } from "./state-block.ts";
import { failedLabel, STATE_BLOCK_LIMIT } from "./sync.ts";
import { getTask, idOf, openTask, type TaskRecord, updateTask } from "./tasks.ts";
import { runWords } from "./wording/endings.ts";

/**
 * Redis never holds a task as running: only the state comment says that. So a task that is "running" was restored from
 * its comment, and Redis has lost the run. This ends it, and has the comment and the labels say so.
 */
export async function settleLostRun(services: Services, api: RepoApi, task: TaskRecord): Promise<TaskRecord> {
  const { status, currentExecutable: command } = task.state.core;
  if (status !== "running" || !command || (await services.store.runs.liveOfTask(idOf(task))).length > 0) return task;
  const text = runWords.lost(command);
  const action = {
    type: `${actionStemOf(command)}_FAILED`,
    payload: { reason: runWords.lostReason },
    timestamp: new Date().toISOString(),
  };
  const state = reduce(task.state, { profile: command, action, status: "failed" });

  await services.store.locks.with(`thread:${taskKey(idOf(task))}`, async () => {
    if ((await getTask(services, idOf(task)))?.state.core.status !== "running") return;
    const { labels } = toSubject(await api.get(`issues/${task.number}`, issueSchema));
    const busy = labels.filter((name) => labelGroup(name) === "kody:");
    if (busy.length > 0) await setLabel(api, task.number, failedLabel);
    for (const name of busy.filter((name) => name !== failedLabel.name)) await removeLabel(api, task.number, name);
    if (task.thread.commentId)
      await editComment(api, task.thread.commentId, { text, trailer: renderStateBlock(state, STATE_BLOCK_LIMIT) });
    const shown = busy.length > 0 ? [failedLabel.name] : [];
    await updateTask(services, { repo: api.repo, task: task.number }, (now) => ({
      ...now,
      state,
      thread: { ...now.thread, labels: shown },
    }));
  });
  return (await getTask(services, idOf(task))) ?? task;
}

/** For a worker whose run vanished from Redis under it. */
export async function reportLostRun(services: Services, { repo, task }: RunRequest): Promise<void> {
  if (task === 0) return;
  const api = services.github.forRepo(repo);
  await settleLostRun(
    services,
    api,
    await openTask(services, api, toSubject(await api.get(`issues/${task}`, issueSchema))),
  );
}
