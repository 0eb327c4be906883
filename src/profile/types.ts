import type { z } from "zod";
import type { Args, Input, Target, Value } from "../command/inputs.ts";
import type { ReasoningEffort } from "../config/repo-config.ts";
import type { Phase } from "../store/run-record.ts";

export const toolNames = [
  "read",
  "write",
  "edit",
  "grep",
  "glob",
  "bash",
  "verify",
  "ask",
  "github",
  "fetch",
  "browser",
] as const;
export type ToolName = (typeof toolNames)[number];

/** A profile's folder: text by relative path, with forward slashes. */
export type ProfileFiles = Record<string, string>;

export type RunWhen = Record<string, Value | null | (Value | null)[]>;

/** Something that one step finds out and later ones use. It is journalled, so it must be plain JSON. */
export interface Fact<T = unknown> {
  name: string;
  schema: z.ZodType<T>;
  /** What prompts, and `runWhen` paths under `data`, see of it. */
  tokens: Record<string, (value: never) => unknown>;
}

/** What the planner and dispatch must know of a step, so that they need not know its name. */
export type Trait =
  /** A command with it is pinned to the commit that the person saw. */
  | "merges"
  /** A command with it is refused on a closed issue. */
  | "opensBranch"
  /** A command with it takes `--base`. */
  | "startsFromBase"
  /** `unwatch` ends a command with it, and the command sees for itself when its pull request is closed. */
  | "watches"
  | "pushes"
  /** A command with it takes `--attempts`. */
  | "repairsWork"
  /** The run's workspace opens with no install, no build and no gates, which may be what is broken. */
  | "installsNothing"
  | "skipsAgent"
  /** With only such steps after the agent, nobody would see its answer. */
  | "showsNoAnswer";

export interface StepDeclaration {
  /** As profiles write it under `script`. */
  name: string;
  /** One sentence for the reference. */
  describe: string;
  /** Its line in the state comment's checklist, if it takes long enough to deserve one. */
  label?: string;
  with: z.ZodType;
  /** The facts that an earlier step must give. */
  needs: Record<string, Fact>;
  /** The facts that it reads if they are there. */
  uses: Record<string, Fact>;
  gives: Record<string, Fact>;
  traits?: Trait[];
  /** The key of `with` that names a command which it queues. */
  queues?: string;
}

export type StepCatalog = ReadonlyMap<string, StepDeclaration>;

export interface PlannedStep {
  /** Its name, or a script's file, numbered from its second use. `retry --from` takes it. */
  id: string;
  /** Where profile.json has it, for messages. */
  key: string;
  step: StepDeclaration;
  /** Its `with`, parsed. */
  options: Record<string, unknown>;
  runWhen?: RunWhen | undefined;
  isPreflight: boolean;
}

export interface Child {
  exec: string;
  target: Target;
  /** From an action type or `*` to another child's `exec`, `done` or `abort`. */
  next: Record<string, string>;
  maxVisits: number;
  runWhen?: RunWhen;
  with?: Args;
}

export interface McpServer {
  name: string;
  command: string;
  args: string[];
  env: Record<string, string>;
  /** The only tools of this server that the agent gets. Undefined: all. */
  tools?: string[];
  disallowedTools: string[];
}

export interface Skill {
  name: string;
  description: string;
  /** Its `SKILL.md` in the profile's `files`. The rest of that folder belongs to it. */
  path: string;
}

export interface Subagent {
  name: string;
  description: string;
  prompt: string;
}

export interface AgentSettings {
  model?: string;
  reasoningEffort?: ReasoningEffort;
  maxTurns?: number;
  maxThinkingTokens?: number;
  systemPromptAppend?: string;
  tools: ToolName[];
  mcpServers: McpServer[];
  skills: Skill[];
  subagents: Subagent[];
}

export interface CliTool {
  name: string;
  required: boolean;
  checkCommand: string;
  installCommand?: string;
  verify?: string;
  usage?: string;
  allowedUses: string[];
}

/** A command, with every default filled in and every shorthand expanded.  */
export interface Profile {
  name: string;
  describe: string;
  role: "primitive" | "orchestrator" | "watch" | "utility" | "container";
  /** Five cron fields in UTC, for a profile that runs by itself. */
  schedule?: string;
  /** The config values without which the schedule is off. */
  scheduleWhen?: RunWhen;
  phase?: Phase;
  /** `RUN` in `RUN_COMPLETED`. */
  actionStem: string;
  targets: Target[];
  inputs: Input[];
  agent: AgentSettings;
  cliTools: CliTool[];
  steps: PlannedStep[];
  runsAgent: boolean;
  inputArtifacts: { name: string; required: boolean }[];
  outputArtifacts: { name: string; from: string; format: string }[];
  /** The JSON Schema of the agent's result. */
  resultSchema: Record<string, unknown>;
  children: Child[];
  /** Without BOMs, and with LF line ends. */
  files: ProfileFiles;
}

/** Where the parts of the loader leave what they find, so that one error can list it all. */
export interface Findings {
  problem(key: string, message: string): void;
  ignore(key: string): void;
}
