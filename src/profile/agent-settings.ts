import { isSeq, parseDocument } from "yaml";
import { findFile } from "./folders.ts";
import { defaultTools, type ProfileFile } from "./schema.ts";
import {
  type AgentSettings,
  type Findings,
  type McpServer,
  type ProfileFiles,
  type ToolName,
  toolNames,
} from "./types.ts";

type Written = ProfileFile["agent"];

/** Claude Code's names for what listing `subagents` gives here. */
const subagentTools = ["agent", "task"];

export function agentSettings(file: ProfileFile, files: ProfileFiles, findings: Findings): AgentSettings {
  const written = file.agent;
  const mayDelegate = !written.disallowedTools.some((name) => subagentTools.includes(name.toLowerCase()));
  const read = (path: string, key: string) => {
    const found = findFile(files, path, `agent.${key}`, findings);
    return { path: found ?? path, ...splitFrontMatter(found ? (files[found] ?? "") : "") };
  };
  return {
    model: written.model,
    reasoningEffort: written.reasoningEffort,
    maxTurns: written.maxTurns || undefined,
    maxThinkingTokens: written.maxThinkingTokens || undefined,
    systemPromptAppend: written.systemPromptAppend,
    tools: chooseTools(written, defaultTools(file), findings),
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

function chooseTools(written: Written, defaults: readonly ToolName[], findings: Findings): ToolName[] {
  const translate = (key: "tools" | "disallowedTools") =>
    written[key]?.flatMap((name, index) => {
      const path = `agent.${key}[${index}]`;
      const tool = toolNames.find((known) => known === name.toLowerCase());
      const isServer = written.mcpServers.some((server) => `${name}__`.startsWith(`mcp__${server.name}__`));
      // Reading a rule such as Bash(git:*) as the whole tool, or as nothing, would allow more than was meant.
      if (name.includes("(")) findings.problem(path, `Kody cannot limit a tool as "${name}" does; name a whole tool`);
      else if (!tool && !isServer && !subagentTools.includes(name.toLowerCase())) findings.ignore(path);
      return tool ?? [];
    });

  const allowed = new Set(translate("tools") ?? defaults);

  const denied = new Set(translate("disallowedTools"));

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
export function splitFrontMatter(text: string) {
  const [whole = "", frontMatter = ""] = /^---\n([\s\S]{0,10000}?)\n---(?:\n|$)/.exec(text) ?? [];
  const body = text.slice(whole.length).trim();
  // Cursor writes patterns without quotes, where YAML takes a star for an alias.
  const quoted = frontMatter.replace(/^(\w+: *| *- )(\*.*)$/gm, (_, key, value) => key + JSON.stringify(value));
  const document = parseDocument(quoted);
  const field = (name: string): unknown => {
    const value = document.get(name);
    return isSeq(value) ? value.items.map(String) : value;
  };
  const described = field("description");
  const firstLine = body.split("\n", 1).join().replace(/^#+ */, "");
  return { description: typeof described === "string" ? described.trim() : firstLine, body, field };
}
