import { z } from "zod";
import type { RepoConfig } from "../config/repo-config.ts";
import type { CommentTarget } from "../github/posts.ts";
import type { RepoApi } from "../github/repo-api.ts";
import type { Catalog } from "../profile/catalog.ts";
import type { Fact } from "../profile/types.ts";
import type { Durable, Invocation } from "../runner/durable.ts";
import { type Step, StepFailure } from "../runner/step.ts";
import { runLink, type Services } from "../services/services.ts";
import { type End, type RunRequest, taskOf } from "../store/run-record.ts";
import type { Discussion } from "../thread/discussion.ts";
import type { ProgressTracker } from "../thread/progress.ts";
import { say } from "../thread/say.ts";
import { getTask, type TaskRecord, updateTask, withNothingToDo } from "../thread/tasks.ts";
import { commandWords } from "../thread/wording/commands.ts";
import { runWords } from "../thread/wording/endings.ts";
import type { AgentSession } from "../work/agent/session.ts";
import { readThread } from "../work/context/read.ts";
import type { Work } from "../work/work.ts";

/** The task's thread, as a step reads and writes it. */
interface Thread {
  progress: ProgressTracker;
  /** Markdown that leads to the run's page. */
  runLink: string;
  /** An issue or pull request. What an outsider wrote in it is as it stood when the command was given. */
  read(number: number, options?: { isBrief: boolean }): Promise<Discussion>;
  /** Posts a comment once, by default where the command was given. */
  say(key: string, text: string, target?: CommentTarget): Promise<{ id: number; url: string }>;
  task(): Promise<TaskRecord>;
  updateTask(change: (task: TaskRecord) => TaskRecord): Promise<TaskRecord>;
}

/** What a step works with. */
export interface StepContext extends Pick<Invocation, "profile" | "args"> {
  request: RunRequest;
  config: RepoConfig;
  /** The repository's commands, and the commit that they and the config come from. */
  catalog: Catalog;
  signal: AbortSignal;
  durable: Durable;
  github: RepoApi;
  thread: Thread;
  work: Work;
  agent: AgentSession;
  services: Services;
}

type Facts = Record<string, Fact>;
type None = Record<never, Fact>;
type Optional = "with" | "needs" | "uses" | "gives";

/** A step may be cut off anywhere and run again, so all that it does outside must converge or go through `durable`. */
export function defineStep<
  Options = unknown,
  Needs extends Facts = None,
  Uses extends Facts = None,
  Gives extends Facts = None,
>(
  step: Omit<Step<StepContext, Options, Needs, Uses, Gives>, Optional> & {
    with?: z.ZodType<Options>;
    needs?: Needs;
    uses?: Uses;
    gives?: Gives;
  },
): Step<StepContext> {
  return { with: z.object({}), needs: {}, uses: {}, gives: {}, ...step } as Step<StepContext>;
}

export function threadFor(work: Work, profile: Invocation["profile"], durable: Durable): Thread {
  const { attempt } = work;
  const { id, services, github, request, progress } = attempt;
  const link = runLink(services, id);
  return {
    progress,
    runLink: link,
    read: (number, options) => readThread(work, number, { profile, scope: durable.at.scope, ...options }),
    async say(key, text, target = request.place) {
      if (!target) throw commandWords.noThread(durable.at.step);
      return say(services, github, `${id} ${durable.key(key)}`, target, { text, runLink: link });
    },
    task: async () => (await getTask(services, taskOf(request))) ?? updateTask(services, request, (task) => task),
    updateTask: (change) => attempt.beforeWrite().then(() => updateTask(services, request, change)),
  };
}

/** The state comment has room for a summary of each command, but not for a whole plan. */
export const SUMMARY_IN_STATE = 1500;

export function actionType({ profile, args }: StepContext, suffix: string): string {
  const stem = typeof args.mode === "string" ? args.mode.toUpperCase().replace(/[^A-Z0-9]+/g, "_") : profile.actionStem;
  return `${stem}_${suffix}`;
}

/** The action `<STEM>_COMPLETED`, unless `more` says otherwise. */
export function completed(run: StepContext, headline: string = runWords.done, more: Partial<End> = {}): End {
  return { status: "succeeded", type: actionType(run, "COMPLETED"), payload: {}, headline, ...more };
}

/** To be thrown: the action `<STEM>_FAILED`. `more` follows the reason in the comment. */
export function failed(run: StepContext, reason: string, more?: string, facts?: Record<string, unknown>): StepFailure {
  const payload = { reason: reason.slice(0, SUMMARY_IN_STATE) };
  return new StepFailure(
    { type: actionType(run, "FAILED"), payload, ...runWords.failed(run.profile.name, reason, more) },
    facts,
  );
}

/** Ends a run early and well. One that nobody asked for then leaves no trace. */
export function nothingToDo(run: StepContext, headline: string, more: Partial<End> = {}) {
  const end = { type: actionType(run, "NO_CHANGE"), payload: { reason: headline }, comment: `ℹ️ ${headline}`, ...more };
  return { outcome: withNothingToDo(run.request, completed(run, headline, end)), last: true } as const;
}

/** The branch that new work starts from, and that releases are made of. */
export const baseName = ({ config, request }: StepContext) =>
  request.base ?? config.git.defaultBranch ?? request.repo.defaultBranch;
