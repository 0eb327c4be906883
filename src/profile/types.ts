import type { Args, Input, Target, Value } from "../command/inputs.ts";
import type { ReasoningEffort } from "../config/repo-config.ts";
import type { Phase } from "../thread/task-state.ts";

export const toolNames = ["read", "write", "edit", "grep", "glob", "bash", "verify", "ask", "github"] as const;
export type ToolName = (typeof toolNames)[number];

/** A profile's folder: text by relative path, with forward slashes. */
export type ProfileFiles = Record<string, string>;

export type RunWhen = Record<string, Value | null | (Value | null)[]>;

interface StepSettings {
  with: Record<string, unknown>;
  runWhen?: RunWhen;
  /** Where profile.json has it, if a lifecycle moved it. */
  key?: string;
}

export type Step =
  | (StepSettings & { script: string; shell?: undefined; timeoutSec?: undefined })
  /** `shell` is a key of the profile's `files`. */
  | (StepSettings & { shell: string; script?: undefined; timeoutSec: number });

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

/** A command, with every default filled in and every shorthand expanded. It is plain JSON. */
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
  preflight: Step[];
  postflight: Step[];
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
