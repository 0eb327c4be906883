import { z } from "zod";
import type { RepoConfig } from "../config/repo-config.ts";
import type { RegistryLogin } from "../config/server-config.ts";
import type { Gate, Project } from "../environment/types.ts";
import type { Change, Mirror, MissingInLfs, RunStore } from "../git/types.ts";
import type { GrantedSubmodules } from "./submodules.ts";

/** A changed path that git's own rules, or its size, keep out of a commit. */
export const exclusionSchema = z.object({
  path: z.string(),
  cause: z.enum(["large", "nested", "ignored", "output", "lfs", "encrypted", "unreadable"]),
});

export type Exclusion = z.infer<typeof exclusionSchema>;

/** A workspace at one moment. Any worker can rebuild it from the packs of all checkpoints so far. */
export interface Checkpoint {
  /** The commit that the work sits on, then the other side of a merge in progress. */
  parents: string[];
  tree: string;
  /** Objects that neither the remote nor an earlier checkpoint has. */
  pack: Buffer;
  /** Conflicts that no marker shows, such as a file changed on one side and deleted on the other. */
  unsettled?: string[];
  excluded?: Exclusion[];
}

/** A commit before it has a message. Approvals and the results of gates bind to this. */
export interface Revision {
  tree: string;
  parents: string[];
}

/** The workspace as it would be committed, after the path policy. Its objects are in the run's store. */
export interface Candidate extends Revision {
  /** Against the first parent. */
  changes: Change[];
  heldBack: { path: string; reason: string }[];
  heldBackPatch: string;
  /** Files of a merge in progress that still hold conflict markers or were never settled. */
  conflicted: string[];
}

export const gateResultSchema = z.object({
  /** `setup`, `build`, or a gate's name */
  name: z.string(),
  command: z.string(),
  passed: z.boolean(),
  timedOut: z.boolean(),
  ms: z.number(),
  output: z.string(),
  /** Tracked files that it changed. They were put back before anything else ran. */
  rewrote: z.array(z.string()).optional(),
});

export type GateResult = z.infer<typeof gateResultSchema>;

export type { Gate, Project };

/** A repository at its default branch, with what the operator grants it. */
export interface Repository {
  repoId: number;
  mirror: Mirror;
  defaultBranch: string;
  /** The commit of the default branch that the config came from. It is in the mirror. */
  trustedCommit: string;
  project: Project;
  hosts: readonly string[];
  mounts: readonly string[];
  secrets: Record<string, string>;
  /** The private registries that the operator names, with their logins. */
  registries?: Record<string, RegistryLogin>;
  /** The owner's other repositories that the operator lets it have as submodules. */
  submodules?: (() => Promise<GrantedSubmodules>) | undefined;
}

export interface RunOptions extends Repository {
  runId: string;
  store: RunStore;
  config: RepoConfig;
  /** The remote's branches that the work builds on, with their commits, for `origin/NAME` in every clone. */
  branches?(): Record<string, string>;
  /** Open to trusted clones alone, even at a private address. */
  trustedHosts?: readonly string[];
  /** Stops installs and gates. Checkpoints still work after it, so that a stopped run keeps its work. */
  signal: AbortSignal;
  onRefusedHost(host: string): void;
  onRefusedWrite?(registry: string): void;
  /** Asked at each download from a private registry. Without it, only the default branch's install has the logins. */
  mayLogIn?(): boolean;
  /** Told of slow work as it starts, in words for the thread. */
  onActivity(activity: string): void;
  /** Is told of an install or a gate in place of `onActivity`, and then of its output and its end. */
  watch?(kind: "install" | "gate", activity: string): Watcher;
  onEmptySubmodules?(paths: string[]): void;
  onMissingInLfs?(missing: MissingInLfs): void;
}

export interface Watcher {
  /** The end of the output so far. */
  print(tail: string): void;
  end(passed: boolean): void;
}

export interface GateOptions {
  /** After such a result the other jobs get a moment more, and a gate that has not ended by then has no result. */
  isUrgent?(result: GateResult): boolean;
  /** Ends these gates alone. */
  signal?: AbortSignal | undefined;
  /** For gates in the background, which are not shown as what the run is doing. */
  isHidden?: boolean;
}
