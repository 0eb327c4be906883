import { z } from "zod";
import type { Change } from "../git/types.ts";
import type { Sandbox } from "../sandbox/types.ts";

/** A workspace at one moment. Any worker can rebuild it from the packs of all checkpoints so far. */
export interface Checkpoint {
  /** The commit that the work sits on, then the other side of a merge in progress. */
  parents: string[];
  tree: string;
  /** Objects that neither the remote nor an earlier checkpoint has. */
  pack: Buffer;
}

/** The workspace as it would be committed, after the path policy. Its objects are in the run's store. */
export interface Candidate {
  parents: string[];
  tree: string;
  /** Against the first parent. */
  changes: Change[];
  heldBack: { path: string; reason: string }[];
  heldBackPatch: string;
  /** Files of a merge in progress that still hold conflict markers or were never settled. */
  conflicted: string[];
}

export const gateResultSchema = z.object({
  /** `setup`, `build`, `typecheck`, `test`, `lint` or `format` */
  name: z.string(),
  command: z.string(),
  passed: z.boolean(),
  timedOut: z.boolean(),
  ms: z.number(),
  output: z.string(),
});

export type GateResult = z.infer<typeof gateResultSchema>;

export interface Gate {
  name: string;
  command: string;
}

/** How a project is installed, built and checked: the config's word, else what was detected on the default branch. */
export interface Project {
  setup: string | undefined;
  build: string | undefined;
  gates: Gate[];
  /** Whether a change to this path can alter what the gates do: their scripts, manifests and tool configs. */
  steersGates(path: string): boolean;
}

export interface Workspace {
  /** The agent's sandbox. It starts in the background as soon as the workspace is opened. */
  sandbox(): Promise<Sandbox>;
  /** Undefined when nothing changed since the last one. Its objects are in the run's store when it resolves. */
  checkpoint(): Promise<Checkpoint | undefined>;
  candidate(): Promise<Candidate>;
  /** Drops uncommitted work and checks out a commit from the mirror or the run's store. */
  moveTo(commit: string): Promise<void>;
  /** Starts a merge and leaves it uncommitted. `prefer` settles conflicting hunks only. */
  merge(commit: string, prefer?: "ours" | "theirs"): Promise<{ conflicted: string[] }>;
  /** Ends its processes and removes its files. */
  close(): Promise<void>;
}

/** The places where one run executes a repository's code. */
export interface Workshop {
  /** Opens the agent's workspace at a commit, or at a checkpoint whose objects are in the run's store. */
  openWorkspace(start: { branch: string; parents: string[]; tree?: string }): Workspace;
  /**
   * Installs, builds and runs gates (the project's, unless others are given) in a fresh view that holds exactly
   * `tree`, checked out on top of `parent`. An install or build that fails is the last result.
   */
  runGates(view: { tree: string; parent: string }, gates?: Gate[]): Promise<GateResult[]>;
  /** Lends a fresh, installed view of a commit that no agent has touched. Only `trusted` ones get the secrets. */
  withView<T>(view: { commit: string; trusted: boolean }, use: (sandbox: Sandbox) => Promise<T>): Promise<T>;
  /** Ends everything that it opened. */
  close(): Promise<void>;
}
