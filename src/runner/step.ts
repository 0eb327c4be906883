import { z } from "zod";
import type { RepoConfig } from "../config/repo-config.ts";
import type { Place } from "../github/posts.ts";
import type { Profile } from "../profile/types.ts";
import type { End, RunRequest } from "../store/run-record.ts";
import type { TaskRecord } from "../thread/task-record.ts";
import type { AgentSession } from "../work/agent/session.ts";
import type { Attempt, Position } from "./attempt.ts";
import type { Fact } from "./fact.ts";
import type { Halt } from "./halt.ts";

type Facts = Record<string, Fact>;
type Values<Of extends Facts> = { [Name in keyof Of]: Of[Name] extends Fact<infer T> ? T : never };

/** What a step works with. */
export interface StepRun extends Attempt {
  at: Position;
  profile: Profile;
  args: RunRequest["args"];
  config: RepoConfig;
  agent: AgentSession;
  /** A fact that the step can do without. */
  find<T>(fact: Fact<T>): T | undefined;
  /** All facts so far, as prompt tokens see them. */
  view(): Record<string, unknown>;
  /** Does `work` unless an earlier attempt at this step did. */
  once<T>(key: string, schema: z.ZodType<T>, work: () => Promise<T> | T): Promise<T>;
  /** Posts a comment once, by default where the command was given. */
  say(key: string, text: string, place?: Place): Promise<{ id: number; url: string }>;
  task(): Promise<TaskRecord>;
  updateTask(change: (task: TaskRecord) => TaskRecord): Promise<TaskRecord>;
  /** Runs another profile inside this run, under a name of its own. */
  runChild(child: { id: string; profile: Profile; args: RunRequest["args"] }): Promise<End | Halt>;
}

/** The facts that a step gives. With `last`, the steps after it are skipped. */
type Given<Gives extends Facts> = Partial<Values<Gives>> & { last?: true };

interface StepDefinition<Options, Needs extends Facts, Gives extends Facts> {
  /** As profiles write it under `script`. */
  name: string;
  /** One sentence for the reference. */
  describe: string;
  /** Its line in the state comment's checklist, if it takes long enough to deserve one. */
  label?: string;
  with?: z.ZodType<Options>;
  needs?: Needs;
  gives?: Gives;
  run(run: StepRun, needs: Values<Needs>, options: Options): Promise<Given<Gives> | Halt | undefined>;
}

export interface Step extends Required<Omit<StepDefinition<unknown, Facts, Facts>, "label">> {
  label?: string;
}

/** A step may be cut off anywhere and run again, so all that it does outside must converge or go through `once`. */
export function defineStep<
  Options = unknown,
  Needs extends Facts = Record<never, Fact>,
  Gives extends Facts = Record<never, Fact>,
>(definition: StepDefinition<Options, Needs, Gives>): Step {
  return { with: z.object({}), needs: {}, gives: {}, ...definition } as Step;
}
