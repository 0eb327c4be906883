import { z } from "zod";
import { isRecord, oneOf } from "../../config/lenient.ts";
import { commandNameSchema } from "../../config/repo-config.ts";
import {
  agentSchema,
  childSchema,
  defaultTools,
  lifecycleSchema,
  names,
  type ProfileFile,
  profileFileSchema,
} from "../schema.ts";
import type { Findings } from "../types.ts";
import { translateSteps } from "./steps.ts";

/** The keys of profile.json that `@kody-ade/kody-engine` has and Kody does not. */

const claudeCodeSchema = agentSchema.extend({
  permissionMode: oneOf(["default", "acceptEdits", "plan", "bypassPermissions"])
    .optional()
    .describe("`plan` takes away `write` and `edit`. The others change nothing."),
  enableVerifyTool: z.boolean().default(false).describe("Adds `verify`, which runs the gates."),
  enableSubmitTool: z.boolean().default(false).describe("Refused: it stores the state of a job."),
  hooks: names.default([]).describe("`block-write` takes away `write` and `edit`; `block-git` changes nothing."),
  commands: names.default([]).describe("Refused: Claude Code's slash commands."),
  plugins: names.default([]).describe("Refused: Claude Code's plugins."),
});

type ClaudeCode = z.output<typeof claudeCodeSchema>;

/** `profile.json` in either spelling. */
export const writtenProfileSchema = profileFileSchema.extend({
  // That engine names a member of its staff here.
  agent: z
    .preprocess((value) => (isRecord(value) ? value : {}), profileFileSchema.shape.agent)
    .prefault({})
    .describe("The agent."),
  claudeCode: claudeCodeSchema.optional().describe("Another name of `agent`."),
  kind: z.string().trim().toLowerCase().optional().describe("`scheduled`, or anything else to ignore `schedule`."),
  lifecycleConfig: lifecycleSchema
    .extend({
      advance: z.boolean().default(true).describe("Changes nothing: a flow always moves on."),
      mirrorState: z.boolean().default(false).describe("Changes nothing: an issue and its pull request share a state."),
      finalize: z.boolean().default(false).describe("Makes `shipped` the default `phase`."),
    })
    .prefault({})
    .describe("Settings for `lifecycle`."),
  children: z
    .array(childSchema.extend({ implementation: commandNameSchema.optional().describe("Another name of `exec`.") }))
    .max(50)
    .default([])
    .describe("A container's commands. It starts with the first."),
});

const toolsByOlderName = new Map([
  ["multiedit", "edit"],
  ["ls", "glob"],
  ["mcp__kody-verify", "verify"],
  ["mcp__kody-verify__verify", "verify"],
]);

/** The same profile in Kody's own spelling. */
export function translateProfile(written: z.output<typeof writtenProfileSchema>, findings: Findings): ProfileFile {
  const { claudeCode, kind = "scheduled", ...file } = written;
  if (written.kind === "scheduled" && !file.schedule)
    findings.problem("schedule", 'write five cron fields, such as "0 8 * * MON"');
  if (kind !== "scheduled" && file.schedule) findings.ignore("schedule");
  const isFinal = file.lifecycle && file.lifecycleConfig.finalize;
  return translateSteps(
    {
      ...file,
      agent: claudeCode ? translateAgent(claudeCode, defaultTools(file), findings) : file.agent,
      schedule: kind === "scheduled" ? file.schedule : undefined,
      phase: file.phase ?? (isFinal ? "shipped" : undefined),
      children: file.children.map(({ implementation, ...child }) => ({ ...child, exec: child.exec ?? implementation })),
    },
    findings,
  );
}

function translateAgent(written: ClaudeCode, defaults: readonly string[], findings: Findings): ProfileFile["agent"] {
  refuseUnsupported(written, findings);
  const renamed = (tools: readonly string[]) => tools.map((name) => toolsByOlderName.get(name.toLowerCase()) ?? name);
  const isReadOnly = written.hooks.includes("block-write") || written.permissionMode === "plan";
  return {
    ...written,
    tools: [...renamed(written.tools ?? defaults), ...(written.enableVerifyTool ? ["verify"] : [])],
    disallowedTools: [...renamed(written.disallowedTools), ...(isReadOnly ? ["write", "edit"] : [])],
  };
}

function refuseUnsupported(written: ClaudeCode, findings: Findings): void {
  const refuse = (key: string, feature: string, fix: string) =>
    findings.problem(`claudeCode.${key}`, `Kody does not support ${feature}; ${fix}`);
  if (written.plugins.length > 0) refuse("plugins", "Claude plugins", "use skills, subagents or mcpServers");
  if (written.commands.length > 0) refuse("commands", "Claude plugin commands", "make each a skill");
  if (written.enableSubmitTool || written.tools?.some((name) => name.startsWith("mcp__kody-submit"))) {
    refuse(written.enableSubmitTool ? "enableSubmitTool" : "tools", "jobs", "give the result an outputContract.schema");
  }
  for (const hook of written.hooks.filter((name) => name !== "block-write" && name !== "block-git")) {
    refuse("hooks", `Claude plugin hooks such as "${hook}"`, "use disallowedTools or a shell step");
  }
}
