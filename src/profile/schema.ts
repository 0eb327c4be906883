import { z } from "zod";
import { blankAsAbsent, oneOf } from "../config/lenient.ts";
import { commandNameSchema, modelSchema, reasoningEffortSchema } from "../config/repo-config.ts";
import { phases } from "../store/run-record.ts";
import { type ToolName, toolNames } from "./types.ts";

const text = z.string().trim().min(1);
export const names = z.array(text).max(100);
const scalar = z.union([z.string(), z.number(), z.boolean()], "is not text, a number, true or false");
const limit = z.int().min(0).optional();

/** An entry that may be written as its name alone. */
function named<Schema extends z.ZodType>(schema: Schema) {
  const expand = (value: unknown) => (typeof value === "string" ? { name: value } : value);
  return z.preprocess(expand, schema).meta({ type: ["object", "string"] });
}

const runWhen = z
  .record(
    z.string(),
    z.union([scalar.nullable(), z.array(scalar.nullable())], "is not a value or a list of values to compare with"),
  )
  .optional()
  .describe("Dotted paths and the value, or list of values, that each must have.");

const input = z.object({
  name: text.regex(/^[a-z][\w-]*$/i, "is not a name; use letters, digits, _ and -").describe("Its name in `args`."),
  flag: text
    .regex(/^-{0,2}[a-z][\w-]*$/i, "is not a flag; write one such as --dry-run")
    .optional()
    .describe("How it is typed. Absent: `--` and the name."),
  type: oneOf(["int", "string", "bool", "enum"])
    .optional()
    .describe("Absent: `int` for `issue` and `pr`, `enum` with `values`, else `string`."),
  values: names.optional().describe("What an `enum` may be."),
  required: z.boolean().optional().describe("The command is refused without it."),
  requiredWhen: z
    .record(z.string(), z.union([scalar, z.array(scalar)], "is not a value or a list of values"))
    .optional()
    .describe("Required when any of these other inputs has a listed value."),
  bindsCommentRest: z.boolean().optional().describe("Takes the comment's free text."),
  describe: z.string().optional().describe("Shown in help."),
});

const step = z.object({
  script: text.optional().describe("The name of one of Kody's steps."),
  shell: text.optional().describe("A bash file in the profile's folder."),
  with: z
    .record(z.string(), z.unknown())
    .default({})
    .describe("The step's settings. A shell step gets the values as arguments."),
  runWhen,
  trusted: z
    .boolean()
    .optional()
    .describe(
      "A shell step gets the secrets that the operator grants, and a fresh checkout of the default branch in place of the run's files.",
    ),
  timeoutSec: z.number().positive().max(86_400).optional().describe("A shell step's time limit. Absent: 300."),
});

export const childSchema = z.object({
  exec: commandNameSchema.optional().describe("The command to run."),
  target: oneOf(["issue", "pr"])
    .default("issue")
    .describe("Whether it runs on the task's issue or pull request. Absent: `issue`."),
  next: z
    .record(z.string(), commandNameSchema)
    .describe("For each action type, or `*`: another child, `done` or `abort`."),
  maxVisits: z.int().min(1).max(50).default(3).describe("How often one flow may run this child."),
  runWhen,
  with: z.record(z.string(), scalar).optional().describe("Arguments for the command."),
});

const mcpServer = z.object({
  name: text.regex(/^[\w-]+$/, "is not a name; use letters, digits, _ and -").describe("The prefix of its tools."),
  command: text.describe("The program, which runs in the sandbox and speaks MCP over stdio."),
  args: z.array(z.string()).default([]).describe("Its arguments."),
  env: z.record(z.string(), z.string()).default({}).describe("Its environment variables."),
});

export const agentSchema = z.object({
  model: z
    .preprocess((value) => (/^\s*(inherit)?\s*$/i.test(String(value)) ? undefined : value), modelSchema.optional())
    .optional()
    .meta({
      description: "`provider/model`, `automatic`, or `inherit` for the config's model.",
      pattern: "^(inherit|automatic|[^/]+/.+)$",
    }),
  reasoningEffort: blankAsAbsent(reasoningEffortSchema).describe("How much the model thinks before it acts."),
  maxTurns: limit.describe("The most model turns. Absent or 0: the config's limit."),
  maxThinkingTokens: limit.describe("A thinking budget, used in place of the config's `reasoningEffort`."),
  systemPromptAppend: blankAsAbsent(text).describe("Added to the system prompt."),
  tools: names.optional().describe("The agent's tools. Absent: those that read, or all with a `lifecycle`."),
  disallowedTools: names.default([]).describe("Tools to take away."),
  skills: names.default([]).describe("Folders `skills/<name>/` with a `SKILL.md`, which the agent reads on demand."),
  subagents: names.default([]).describe("Files `agents/<name>.md`, each a read-only helper."),
  mcpServers: z.array(mcpServer).max(20).default([]).describe("MCP servers whose tools the agent gets."),
});

const cliTool = z.object({
  name: text.regex(/^\w[\w.+-]*$/, "is not a program's name").describe("The program."),
  install: z
    .object({
      required: z.boolean().default(false).describe("The run fails without it."),
      checkCommand: blankAsAbsent(text).describe("Succeeds if it is there. Absent: a look on `PATH`."),
      installCommand: blankAsAbsent(text).describe("Installs it if it is not."),
    })
    .prefault({})
    .describe("How it is found and installed."),
  verify: blankAsAbsent(text).describe("Succeeds if it works."),
  usage: blankAsAbsent(text).describe("Advice for the agent."),
  allowedUses: names.default([]).describe("Subcommands to recommend to the agent. They are not enforced."),
});

export const lifecycleSchema = z.object({
  label: z
    .object({
      name: text.default("kody:running").describe("The label, which starts with `kody`."),
      color: text.default("fbca04").describe("Its colour, in hex."),
      description: text.default("Kody is working on this").describe("Its description."),
    })
    .prefault({})
    .describe("The label that the task carries during the run."),
  context: oneOf(["task", "ci-fix", "minimal"])
    .default("task")
    .describe("What the prompt gets. Absent: `task`. `ci-fix` drops `priorArt`; `minimal` loads nothing."),
  contextExtras: names.default([]).describe("Further steps that load context."),
  sync: z.boolean().default(true).describe("Merges the base into the pull request first."),
  verify: z.boolean().default(true).describe("Runs the gates and `testRequirements`."),
});

const steps = z.array(step).max(100).optional();

/** `profile.json` as it is written. Its descriptions are the reference in the docs and in the JSON Schema. */
export const profileFileSchema = z.object({
  name: text.optional().describe("The stem of its action types. The command's name is always the folder's."),
  describe: z.string().trim().default("").describe("One line for `@kody help`."),
  role: oneOf(["primitive", "orchestrator", "watch", "utility", "container"])
    .optional()
    .describe("Absent: `container` with `children`, `watch` with a `schedule`, else `primitive`."),
  schedule: blankAsAbsent(text).describe("When it runs by itself: five cron fields, in UTC."),
  scheduleWhen: runWhen.describe("Paths that start with `config.`, and the values without which the schedule is off."),
  phase: oneOf(phases).optional().describe("The task's phase after a run that succeeds."),
  actionStem: text
    .regex(/^[A-Z][A-Z0-9_]*$/, "is not a stem; write one such as FIX_CI")
    .optional()
    .describe("What its action types start with. Absent: the name in capitals."),
  inputs: z.array(input).max(50).optional().describe("Its arguments. Absent: free text, as `request`."),
  agent: agentSchema.prefault({}).describe("The agent."),
  cliTools: z.array(named(cliTool)).max(50).default([]).describe("Programs that it needs."),
  scripts: z
    .object({
      preflight: steps.describe("Steps before the agent. Absent: load the issue and compose the prompt."),
      postflight: steps.describe("Steps after the agent. Absent: post its answer."),
    })
    .prefault({})
    .describe("The steps."),
  lifecycle: oneOf(["pr-branch"]).optional().describe("Wraps the steps in those that make a checked pull request."),
  lifecycleConfig: lifecycleSchema.prefault({}).describe("Settings for `lifecycle`."),
  input: z
    .object({
      artifacts: z
        .array(
          named(
            z.object({
              name: text.describe("The artifact's name."),
              required: z.boolean().default(false).describe("The run is refused without it."),
            }),
          ),
        )
        .default([])
        .describe("Artifacts of earlier runs that it reads."),
    })
    .prefault({})
    .describe("What it reads from the task."),
  output: z
    .object({
      artifacts: z
        .array(
          z.object({
            name: text.describe("The artifact's name."),
            from: text.describe("A dotted path into the run's data."),
            format: text.default("text").describe("Such as `markdown` or `json`."),
          }),
        )
        .default([])
        .describe("Artifacts that it stores."),
    })
    .prefault({})
    .describe("What it stores on the task."),
  outputContract: z
    .object({
      schema: z
        .record(z.string(), z.unknown())
        .optional()
        .describe("A JSON Schema for the object that the agent submits. Absent: `{summary, blocked?}`."),
    })
    .prefault({})
    .describe("The agent's result."),
  children: z.array(childSchema).max(50).default([]).describe("A container's commands. It starts with the first."),
});

export type ProfileFile = z.output<typeof profileFileSchema>;

export function defaultTools({ lifecycle }: Pick<ProfileFile, "lifecycle">): readonly ToolName[] {
  return lifecycle ? toolNames : ["read", "grep", "glob", "github"];
}

/** One entry of `scripts`. `key` is its place in profile.json, for messages. */
export type ListedStep = z.output<typeof step> & { key?: string };
