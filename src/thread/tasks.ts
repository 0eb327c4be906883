import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { findOwn, listComments } from "../github/posts.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { type Comment, pullSchema, type RepoRef, repoRefSchema, type Subject } from "../github/schemas.ts";
import type { Services } from "../services/services.ts";
import { retention } from "../store/keys.ts";
import { type End, type RunRecord, type RunRequest, type TaskId, taskKey, taskOf } from "../store/run-record.ts";
import { reduce } from "./reducer.ts";
import { hasStateBlock, readStateBlock } from "./state-block.ts";
import { emptyState, type TaskState, taskStateSchema } from "./task-state.ts";
import { readShownArtifact } from "./wording/artifacts.ts";
import { commandWords } from "./wording/commands.ts";

const RECORDED_RESULTS_KEPT = 50;

/** From a pull request of Kody's to the number of its issue. */
const pullKind = { name: "pull-task", schema: z.number(), keptMs: retention.task };

export function idOf(task: TaskRecord): TaskId {
  return { repoId: task.repo.id, number: task.number };
}

export function getTask({ store }: Services, task: TaskId): Promise<TaskRecord | undefined> {
  return store.records(taskKind).get(taskKey(task));
}

export function updateTask(
  { store }: Services,
  { repo, task: number }: { repo: RepoRef; task: number },
  change: (task: TaskRecord) => TaskRecord,
): Promise<TaskRecord> {
  return store
    .records(taskKind)
    .update(taskKey({ repoId: repo.id, number }), (known) =>
      change(known ?? newTaskRecord({ repo, number, state: emptyState() })),
    );
}

/** Notes what the thread shows. After a flush of Redis it makes no record, which would hide what the comment holds. */
export function updateThread({ store }: Services, id: TaskId, thread: Partial<TaskRecord["thread"]>) {
  return store.records(taskKind).update(taskKey(id), (now) => now && { ...now, thread: { ...now.thread, ...thread } });
}

/**
 * A run, in its repository as the task's last command found it. One that waited, or is retried, may have outlived the
 * repository's name or its owner's installation.
 */
export async function getRun(services: Services, id: string): Promise<RunRecord | undefined> {
  const run = await services.store.runs.get(id);
  const task = run && run.request.task > 0 ? await getTask(services, taskOf(run.request)) : undefined;
  if (!run || !task) return run;
  // The run's pinned commit is of the default branch that it began with.
  return { ...run, request: { ...run.request, repo: { ...task.repo, defaultBranch: run.request.repo.defaultBranch } } };
}

export function linkPull({ store }: Services, repo: RepoRef, pr: number, issue: number): Promise<void> {
  return store.records(pullKind).set(taskKey({ repoId: repo.id, number: pr }), issue);
}

/** The number of the task that an issue or pull request belongs to. */
export async function taskNumberOf({ store }: Services, api: RepoApi, subject: Subject): Promise<number> {
  if (subject.type === "issue" || !(await api.isKody(subject.author))) return subject.number;
  const linked = await store.records(pullKind).get(taskKey({ repoId: api.repo.id, number: subject.number }));
  return linked ?? readTaskMarker(subject.body) ?? subject.number;
}

/** The task as Redis has it, else as its state comment has it, else a new one. `comments` are the subject's. */
export async function openTask(
  services: Services,
  api: RepoApi,
  subject: Subject,
  comments = () => listComments(api, subject.number),
): Promise<TaskRecord> {
  const { repo } = api;
  const number = await taskNumberOf(services, api, subject);
  const known = await getTask(services, { repoId: repo.id, number });
  if (known)
    return isDeepStrictEqual(known.repo, repo)
      ? known
      : updateTask(services, { repo, task: number }, (now) => ({ ...now, repo }));
  const restored = await restoreTask(
    api,
    number,
    await (number === subject.number ? comments() : listComments(api, number)),
  );
  const task = subject.type === "pr" ? { pr: subject.number, ...restored } : restored;
  return services.store.records(taskKind).update(taskKey(idOf(task)), (meanwhile) => meanwhile ?? task);
}

async function restoreTask(api: RepoApi, number: number, comments: Comment[]): Promise<TaskRecord> {
  const { repo } = api;
  const comment = await findOwn(api, comments, hasStateBlock);
  const block = comment && readStateBlock(comment.body);
  if (!comment || !block || block.kind === "absent") return newTaskRecord({ repo, number, state: emptyState() });
  if (block.kind === "corrupt") {
    throw commandWords.unreadableState(comment.html_url, block.reason);
  }
  const { prUrl, branch, ...core } = block.state.core;
  const pull = await ownPull(api, number, prUrl);
  // Anyone with write access can edit the comment, so it cannot point Kody at another task's branch or pull request.
  const ownBranch = pull?.head.ref ?? (branch && isBranchOfTask(branch, number) ? branch : undefined);
  const state: TaskState = {
    ...block.state,
    core: { ...core, prUrl: pull?.html_url, branch: ownBranch },
    artifacts: await fillArtifacts(api, block.state.artifacts, comments),
  };
  return newTaskRecord({
    repo,
    number,
    state,
    ...(pull && { pr: pull.number }),
    thread: { commentId: comment.id, commentSent: true },
  });
}

async function ownPull(api: RepoApi, task: number, url: string | undefined) {
  const number = url?.match(/\/pull\/(\d{1,10})$/)?.[1];
  const pull = number ? await api.find(`pulls/${number}`, pullSchema) : undefined;
  if (!pull || pull.head.repo?.id !== api.repo.id) return undefined;
  return (await api.isKody(pull.user)) && pull.body.includes(taskMarker(task)) ? pull : undefined;
}

/** A large artifact is stored as a reference to the comment that shows it. */
async function fillArtifacts(api: RepoApi, artifacts: TaskState["artifacts"], comments: Comment[]) {
  const filled: TaskState["artifacts"] = {};
  for (const [name, artifact] of Object.entries(artifacts)) {
    const shown = await findOwn(
      api,
      comments.filter(({ id }) => id === artifact.commentId),
      () => true,
    );
    const content = artifact.content ?? (shown && readShownArtifact(shown.body));
    if (content !== undefined) filled[name] = { ...artifact, content };
  }
  return filled;
}

/** Adds a command's result to the task's state, once for each `key`, which is its run's id, a colon and more. */
export function recordResult(
  services: Services,
  request: { repo: RepoRef; task: number },
  { key, command, end, cost }: { key: string; command: string; end: End; cost?: TaskRecord["spent"] },
): Promise<TaskRecord> {
  const action = { type: end.type, payload: end.payload, timestamp: new Date().toISOString() };
  const status = end.status === "superseded" ? "cancelled" : end.status;
  return updateTask(services, request, (task) => {
    if (task.recorded.includes(key)) return task;
    const state = reduce(task.state, { profile: command, action, status, phase: end.phase });
    return {
      ...task,
      state,
      spent: { ...task.spent, ...(task.number > 0 && cost) },
      recorded: [...task.recorded, key].slice(-RECORDED_RESULTS_KEPT),
    };
  });
}

/** The run that the task's state comment shows, and that `retry` is about. */
export async function currentRun(services: Services, id: TaskId): Promise<RunRecord | undefined> {
  const { runs } = services.store;
  const latest = await runs.latest(id);
  if (!latest || !wasUnneeded(latest)) return latest;
  const waiting = (await runs.liveOfTask(id)).findLast(({ startedAt }) => startedAt);
  const lastRecorded = (await getTask(services, id))?.recorded.at(-1)?.split(":")[0];
  return waiting ?? (lastRecorded ? runs.get(lastRecorded) : undefined);
}

/** Changes whenever the task's pushed code or its artifacts do. */
export function shownWork(task: TaskRecord): string {
  return JSON.stringify([task.pushed, Object.values(task.state.artifacts).map((artifact) => artifact.createdAt)]);
}

/**
 * Whether Kody named this branch after the task's issue, under any `git.branchPrefix`, which may have changed since.
 * A release's branch, for one, is not such a branch.
 */
export function isBranchOfTask(branch: string, task: number): boolean {
  return branch.match(/(?:^|\/)(?!.*kody-setup-\d+$)(?:[A-Za-z_-]*[_-])?(\d+)(?:-[^/]*)?$/)?.[1] === String(task);
}

/** A run that nobody asked for can find that it has nothing to do. The task then stays as the run before left it. */
export function withNothingToDo({ trigger }: RunRequest, end: End): End {
  return trigger === "automatic" ? { ...end, payload: { ...end.payload, nothingToDo: true }, comment: undefined } : end;
}

/** In a flow such a run still counts, since its action decides what follows. */
export function wasUnneeded({ request, end }: Pick<RunRecord, "request" | "end">): boolean {
  return request.trigger === "automatic" && !request.flow && end?.payload.nothingToDo === true;
}

const taskRecordSchema = z.object({
  format: z.literal(1),
  repo: repoRefSchema,
  number: z.number(),
  /** The part that the state comment carries, and so the part that outlives Redis. */
  state: taskStateSchema,
  /** The task's pull request. */
  pr: z.number().optional(),
  /** The commit that Kody last pushed for it. */
  pushed: z.string().optional(),
  /** Other people's pull requests that close the issue, and that Kody has pointed out. */
  otherPulls: z.array(z.string()).optional(),
  /** What a maintainer approved with a push that outsiders had steered. If Redis loses it, they are asked again. */
  approved: z
    .object({
      title: z.string(),
      explanations: z.array(z.string()),
      /** Digests of the outsiders' posts that it stands in for. */
      covers: z.array(z.string()),
      at: z.number(),
    })
    .optional(),
  /** The results already in `state`, so that a repeated report counts none twice. */
  recorded: z.array(z.string()).default([]),
  /** The dollars that each of its runs has cost. */
  spent: z.record(z.string(), z.number()).default({}),
  /** When `cancel` was last typed, by GitHub's clock. */
  cancelledAt: z.number().default(0),
  /** Signals that no step has taken yet. */
  signals: z.array(z.object({ id: z.string(), name: z.string(), by: z.string() })).default([]),
  /** What GitHub shows. */
  thread: z
    .object({
      commentId: z.number().optional(),
      /** Set before the comment is first sent: from then on it may exist. */
      commentSent: z.boolean().default(false),
      commentHash: z.string().optional(),
      labels: z.array(z.string()).default([]),
      labelsInDoubt: z.boolean().default(false),
    })
    .prefault({}),
});

export type TaskRecord = z.infer<typeof taskRecordSchema>;

const taskKind = { name: "task", schema: taskRecordSchema, keptMs: retention.task };

function newTaskRecord(fields: Omit<z.input<typeof taskRecordSchema>, "format">): TaskRecord {
  return taskRecordSchema.parse({ format: 1, ...fields });
}

export function withBranch(task: TaskRecord, branch: string): TaskRecord {
  return { ...task, state: { ...task.state, core: { ...task.state.core, branch } } };
}

/** In the body of Kody's pull request, naming the issue that it belongs to. */
export function taskMarker(issue: number): string {
  return `<!-- kody:task:${issue} -->`;
}

function readTaskMarker(body: string): number | undefined {
  return Number(body.match(/<!-- kody:task:(\d{1,10}) -->/)?.[1]) || undefined;
}

export function withFlow(task: TaskRecord, flow: TaskRecord["state"]["flow"]): TaskRecord {
  return { ...task, state: { ...task.state, flow } };
}
