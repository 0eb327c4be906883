import { z } from "zod";
import type { RepoConfig } from "../config/repo-config.ts";
import type { Change, Mirror, RunStore } from "../git/types.ts";
import type { Sandbox } from "../sandbox/types.ts";

/** A workspace at one moment. Any worker can rebuild it from the packs of all checkpoints so far. */
export interface Checkpoint {
  /** The commit that the work sits on, then the other side of a merge in progress. */
  parents: string[];
  tree: string;
  /** Objects that neither the remote nor an earlier checkpoint has. */
  pack: Buffer;
  /** Conflicts that no marker shows, such as a file changed on one side and deleted on the other. */
  unsettled?: string[];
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
  /** Tracked files that the build changed. The gates after it saw those, and not the tree's. */
  rewrote: z.array(z.string()).optional(),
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
  /** Whether `setup` is the config's own text. A detected one is detected again for a tree with other manifests. */
  setupIsConfigured: boolean;
  /** Whether a change to this path can alter what the gates do: their scripts, manifests and tool configs. */
  steersGates(path: string): boolean;
}

export interface Workspace {
  /** The agent's sandbox. It starts in the background as soon as the workspace is opened. */
  sandbox(): Promise<Sandbox>;
  /**
   * Undefined when nothing changed since the last one. Its objects are in the run's store when it resolves.
   * It may call `onRead` before that, and from then on the files are free to change.
   */
  checkpoint(onRead?: () => void): Promise<Checkpoint | undefined>;
  candidate(): Promise<Candidate>;
  /** Drops uncommitted work and checks out a commit from the mirror or the run's store. */
  moveTo(commit: string): Promise<void>;
  /** Starts a merge and leaves it uncommitted. `prefer` settles conflicting hunks only. */
  merge(commit: string, prefer?: "ours" | "theirs"): Promise<{ conflicted: string[] }>;
  /** Ends its processes and removes its files. */
  close(): Promise<void>;
}

/** The places where one run executes a repository's code. */
export interface RunSandboxes {
  /** Opens the agent's workspace at a commit, or at a checkpoint whose objects are in the run's store. */
  openWorkspace(start: { branch: string; parents: string[]; tree?: string; unsettled?: string[] }): Workspace;
  /** A hint that gates will be asked for: their view is checked out in the background. */
  prepareGates(): void;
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

/** What a repository's set-up is made from, with what the operator grants it. */
export interface SetupSource {
  repoId: number;
  mirror: Mirror;
  /** The commit of the default branch that the config came from. It is in the mirror. */
  trustedCommit: string;
  project: Project;
  hosts: readonly string[];
  mounts: readonly string[];
  secrets: Record<string, string>;
}

export interface WorkspaceOptions extends SetupSource {
  runId: string;
  store: RunStore;
  config: RepoConfig;
  /** Open to trusted views alone, even at a private address. */
  trustedHosts?: readonly string[];
  /** Stops installs and gates. Checkpoints still work after it, so that a stopped run keeps its work. */
  signal: AbortSignal;
  onRefusedHost(host: string): void;
  /** Told of slow work as it starts, in words for the thread. */
  onActivity(activity: string): void;
}

export interface WorkspaceManager {
  open(options: WorkspaceOptions): RunSandboxes;
  /** Fetches new tags, and builds the set-up snapshot if there is none. A failure is logged, and the next run reports it. */
  warm(source: SetupSource): Promise<void>;
  removeRepository(repoId: number): Promise<void>;
  /** Removes what dead runs and interrupted set-ups left behind. */
  sweep(isLive: (runId: string) => Promise<boolean>): Promise<void>;
  /** Removes mirrors and snapshots that no run uses, least recently used first, until the rest fit. */
  enforceQuota(megabytes: number): Promise<void>;
  /** Stops set-ups in progress and waits for folders that are still being removed. */
  close(): Promise<void>;
}
