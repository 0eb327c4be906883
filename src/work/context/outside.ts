import { hash } from "node:crypto";
import { z } from "zod";
import type { Tool } from "../../agent/types.ts";
import { issueSchema } from "../../github/schemas.ts";
import type { Attempt } from "../../runner/attempt.ts";
import { retention } from "../../store/keys.ts";
import { taskOf } from "../../store/run-record.ts";
import { createTrust } from "../../thread/discussion.ts";
import { snapshotOf } from "../../thread/snapshot.ts";
import type { TaskState } from "../../thread/task-state.ts";
import { getTask, type TaskRecord, updateTask } from "../../thread/tasks.ts";
import type { Work } from "../work.ts";

/** What outsiders could have steered, and how far a maintainer has approved it. */

const MOST_TEXTS_KEPT = 500;
const EXPLANATIONS_KEPT = 3;

/** Beside the journal, since a rewind takes back steps and leaves what the agent has read. */
const readingKind = {
  name: "outside-reading:1",
  schema: z.object({
    /** The profiles of the run whose agents were shown outsiders' text. */
    scopes: z.array(z.string()),
    /** Digests of the posts. */
    texts: z.array(z.string()),
    /** The profiles that had begun by the run's last approval. */
    approved: z.array(z.string()),
  }),
  keptMs: retention.run,
};
const nothingRead = { scopes: [], texts: [], approved: [] };

const readings = ({ services }: Attempt) => services.store.records(readingKind);
const union = (some: string[], more: string[]) => [...new Set([...some, ...more])];
const latestScope = ({ journal }: Attempt) => journal.all("agent").at(-1)?.scope ?? "";

export const digestOf = (text: string) => hash("sha256", text).slice(0, 16);

export const asksApproval = ({ request, catalog }: Attempt) =>
  !request.repo.private && catalog.config.access.approveOutsideWork;

/** To be awaited before a model is shown an outsider's text, image or page. `scope` is by default the working agent's. */
export async function noteOutsideText(work: Work, texts: string[] = [], scope = latestScope(work.attempt)) {
  const { attempt } = work;
  const { id, services, request } = attempt;
  if (request.repo.private) return;
  work.distrust();
  await readings(attempt).update(id, (read = nothingRead) => ({
    ...read,
    scopes: union(read.scopes, [scope]),
    texts: union(read.texts, texts.map(digestOf)).slice(-MOST_TEXTS_KEPT),
  }));
  // What this agent writes reaches later ones, as a plan, a summary or a comment.
  if (request.task > 0) await updateTask(services, request, (task) => withSteered(task, true));
}

/** For a tool that reaches outside the workspace, and marks what outsiders wrote as untrusted. */
export function notingOutsideText(work: Work, tool: Tool): Tool {
  const note = (text: string) => text.includes("<untrusted author=") && noteOutsideText(work);
  return {
    ...tool,
    async run(...input) {
      const result = await tool.run(...input).catch(async (error) => {
        await note(String(error));
        throw error;
      });
      await note(typeof result === "string" ? result : result.text);
      return result;
    },
  };
}

/** For a run that another attempt began. */
export async function recallOutsideText(work: Work): Promise<void> {
  if ((await readings(work.attempt).get(work.attempt.id))?.scopes.length) work.distrust();
}

function withSteered(task: TaskRecord, steered: true | undefined): TaskRecord {
  return { ...task, state: { ...task.state, core: { ...task.state.core, steered } } };
}

/** Whether outsiders could have steered the work of a profile in a way that no approval covers. `isAhead`: its agent is about to start. */
export async function isSteered(
  attempt: Attempt,
  { scope = latestScope(attempt), isAhead = false } = {},
): Promise<boolean> {
  const { id, request, journal, services, github } = attempt;
  const { scopes, approved } = (await readings(attempt).get(id)) ?? (nothingRead as z.infer<typeof readingKind.schema>);
  const given = journal.all("step").flatMap((step) => (step.gave.outsideText === true ? step.scope : []));
  const hasAgentRun = isAhead || journal.all("agent").length > 0;
  // An agent does not forget what it has read, and a flow hands its own facts down.
  if (
    [...(hasAgentRun ? scopes : []), ...given].some((reader) => scope.startsWith(reader) || !approved.includes(reader))
  )
    return true;
  if (request.task === 0 || !hasAgentRun) return false;
  const task = await getTask(services, taskOf(request));
  if (task?.state.core.steered || task?.approved) return task.state.core.steered === true;
  // An outsider's issue also reaches a model that never loads it: through the plan, the summaries and the pull request.
  const thread = await snapshotOf(services, id);
  if (thread?.subject.number === request.task) return !thread.trusted;
  return !(await createTrust(github)((await github.get(`issues/${request.task}`, issueSchema)).user));
}

/** A maintainer has approved a push with this explanation. From now on it stands in for all that its agent had read. */
export async function recordApproval(attempt: Attempt, explanation: { title: string; text: string }): Promise<void> {
  const { id, request, journal, services } = attempt;
  const task = request.task > 0 ? await getTask(services, taskOf(request)) : undefined;
  if (!task || hasPlanAhead(attempt, vettedState(task))) return;
  const begun = journal.all("began").map(({ scope }) => scope);
  const read = await readings(attempt).update(id, (known = nothingRead) => ({ ...known, approved: begun }));
  await updateTask(services, request, (task) => {
    const [first, ...later] = union(task.approved?.explanations ?? [], [explanation.text]);
    const approved = {
      title: task.approved?.title ?? explanation.title,
      explanations: [first ?? "", ...later.slice(1 - EXPLANATIONS_KEPT)],
      covers: union(task.approved?.covers ?? [], read.texts).slice(-MOST_TEXTS_KEPT),
      at: Date.now(),
    };
    return { ...withSteered(task, undefined), approved };
  });
}

/** A plan that this agent was not given is still to be followed, and its explanation does not speak for that. */
function hasPlanAhead(attempt: Attempt, { artifacts: { plan } }: TaskState): boolean {
  const { content = "" } = plan ?? {};
  if (!content || plan?.denied) return false;
  return !attempt.journal.all("agent").some(({ entry }) => entry.type === "told" && entry.text.includes(content));
}

/** The task's state without what agents wrote before its last approval, of which a maintainer approved nothing. */
export function vettedState({ state, approved }: TaskRecord): TaskState {
  if (!approved) return state;
  const isLater = (time = "") => Date.parse(time) > approved.at;
  const only = <T>(all: Record<string, T>, fits: (each: T) => boolean) =>
    Object.fromEntries(Object.entries(all).filter(([, each]) => fits(each)));
  return {
    ...state,
    artifacts: only(state.artifacts, ({ createdAt }) => isLater(createdAt)),
    executables: only(state.executables, ({ lastAction }) => isLater(lastAction?.timestamp)),
    history: state.history.filter(({ timestamp }) => isLater(timestamp)),
  };
}
