import { parseDocument } from "yaml";
import { findFile } from "./files.ts";
import type { ProfileFile } from "./schema.ts";
import {
  type AgentSettings,
  type Findings,
  type McpServer,
  type ProfileFiles,
  type ToolName,
  toolNames,
} from "./types.ts";

type Written = ProfileFile["claudeCode"];

const readingTools: ToolName[] = ["read", "grep", "glob", "github"];

const toolsByName = new Map<string, ToolName>([
  ...toolNames.map((name) => [name, name] as const),
  ["multiedit", "edit"],
  ["ls", "glob"],
  ["mcp__kody-verify", "verify"],
  ["mcp__kody-verify__verify", "verify"],
]);

/** Claude Code's names for what listing `subagents` gives here. */
const subagentTools = ["agent", "task"];

export function agentSettings(file: ProfileFile, files: ProfileFiles, findings: Findings): AgentSettings {
  const written = file.claudeCode;
  refuseUnsupported(written, findings);
  const mayDelegate = !written.disallowedTools.some((name) => subagentTools.includes(name.toLowerCase()));
  const read = (path: string, key: string) => {
    const found = findFile(files, path, `claudeCode.${key}`, findings);
    return { path: found ?? path, ...splitFrontMatter(found ? (files[found] ?? "") : "") };
  };
  return {
    model: written.model,
    reasoningEffort: written.reasoningEffort,
    maxTurns: written.maxTurns || undefined,
    maxThinkingTokens: written.maxThinkingTokens || undefined,
    systemPromptAppend: written.systemPromptAppend,
    tools: chooseTools(written, file.lifecycle ? toolNames : readingTools, findings),
    mcpServers: chooseServers(written),
    skills: written.skills.map((name, index) => {
      const { path, description } = read(`skills/${name}/SKILL.md`, `skills[${index}]`);
      return { name, description, path };
    }),
    subagents: (mayDelegate ? written.subagents : []).map((name, index) => {
      const { description, body } = read(`agents/${name}.md`, `subagents[${index}]`);
      return { name, description, prompt: body };
    }),
  };
}

function refuseUnsupported(written: Written, findings: Findings): void {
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

function chooseTools(written: Written, defaults: readonly ToolName[], findings: Findings): ToolName[] {
  const translate = (key: "tools" | "disallowedTools") =>
    written[key]?.flatMap((name, index) => {
      const path = `claudeCode.${key}[${index}]`;
      const tool = toolsByName.get(name.toLowerCase());
      const isServer = written.mcpServers.some((server) => `${name}__`.startsWith(`mcp__${server.name}__`));
      // Reading a rule such as Bash(git:*) as the whole tool, or as nothing, would allow more than was meant.
      if (name.includes("(")) findings.problem(path, `Kody cannot limit a tool as "${name}" does; name a whole tool`);
      else if (!tool && !isServer && !subagentTools.includes(name.toLowerCase())) findings.ignore(path);
      return tool ?? [];
    });

  const allowed = new Set(translate("tools") ?? defaults);
  if (written.enableVerifyTool) allowed.add("verify");
  const denied = new Set(translate("disallowedTools"));
  if (written.hooks.includes("block-write") || written.permissionMode === "plan") denied.add("write").add("edit");
  return toolNames.filter((tool) => allowed.has(tool) && !denied.has(tool));
}

function chooseServers({ mcpServers, tools = [], disallowedTools }: Written): McpServer[] {
  return mcpServers.flatMap((server) => {
    const prefix = `mcp__${server.name}__`;
    const namesAll = (list: string[]) => list.includes(`mcp__${server.name}`) || list.includes(`${prefix}*`);
    const own = (list: string[]) =>
      list.filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length));
    if (namesAll(disallowedTools)) return [];
    const only = namesAll(tools) || own(tools).length === 0 ? undefined : own(tools);
    return { ...server, tools: only, disallowedTools: own(disallowedTools) };
  });
}

/** The description is the front matter's, else the text's first line. */
function splitFrontMatter(text: string): { description: string; body: string } {
  const [whole = "", frontMatter = ""] = /^---\n([\s\S]{0,10000}?)\n---(?:\n|$)/.exec(text) ?? [];
  const body = text.slice(whole.length).trim();
  const described = parseDocument(frontMatter).get("description");
  const firstLine = body.split("\n", 1).join().replace(/^#+ */, "");
  return { description: typeof described === "string" ? described.trim() : firstLine, body };
}
