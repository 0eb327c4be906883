import { z } from "zod";
import { hasCode } from "../../errors.ts";
import type { Models } from "../../models/types.ts";
import { Conversation } from "../conversation.ts";
import { runAgent } from "../loop.ts";
import { oneLine } from "../text.ts";
import type { AgentEnd, AgentHost, Tool } from "../types.ts";
import { defineTool, toParameters } from "./define-tool.ts";

const DEFAULT_TURNS = 40;
const MAX_DESCRIPTION_LENGTH = 1024;
const ROLE = "You work for another agent, and can only read. It sees nothing but the report that you submit.";

interface SubagentOptions {
  subagents: readonly { name: string; description: string; prompt: string }[];
  /** Of these, a subagent gets the read-only ones. */
  tools: readonly Tool[];
  models: Models;
  host: AgentHost;
  /** For each call of a subagent. */
  maxTurns?: number;
}

/** Nested loops that read and report. They spend the run's budget and time, but leave its context alone. */
export function subagentTool({ subagents, tools, models, host, maxTurns = DEFAULT_TURNS }: SubagentOptions): Tool {
  const readOnlyTools = tools.filter(({ readOnly }) => readOnly);
  const resultSchema = toParameters(z.object({ report: z.string() }));
  const list = subagents.map(({ name, description }) => `- ${name}: ${oneLine(description, MAX_DESCRIPTION_LENGTH)}`);

  return defineTool({
    name: "subagent",
    description: [
      "Get a report from a read-only subagent, which knows only the task that you give it. Several can run in one turn.",
      ...list,
    ].join("\n"),
    input: z.object({ name: z.enum(subagents.map(({ name }) => name)), task: z.string().min(1) }),
    readOnly: true,
    async run({ name, task }, signal) {
      const end = await runAgent(new Conversation(), [{ key: "task", text: task }], {
        system: `${subagents.find((subagent) => subagent.name === name)?.prompt}\n\n${ROLE}`,
        tools: readOnlyTools,
        mayAsk: false,
        resultSchema,
        resultFromText: (text) => (text.trim() ? { report: text } : undefined),
        // The signal carries the run's deadline.
        limits: { turns: maxTurns, turnsUsed: 0, deadline: Number.POSITIVE_INFINITY },
        models,
        host: nestedHost(host, name),
        signal,
      }).catch((error: unknown) => {
        // The agent can do the work itself, and meets a lasting model failure in its own next request.
        throw hasCode(error, "agent") || hasCode(error, "model") ? new Error(error.message) : error;
      });
      if (end.kind === "submitted") return String(end.result.report);
      throw new Error(`The subagent ${name} gave no report: ${whyStopped(end)}`);
    },
  });
}

/** Nothing is stored: the report is the call's result, and a subagent changes no file. */
function nestedHost(host: AgentHost, name: string): AgentHost {
  return {
    record() {},
    recorded: async () => {},
    messages: () => [],
    diff: async () => "",
    loadImage: host.loadImage,
    shouldPause: () => host.shouldPause(),
    charge: (usage, model) => host.charge(usage, model),
    budget: () => host.budget(),
    activity: (text) => host.activity(`${name}: ${text}`),
  };
}

function whyStopped(end: AgentEnd): string {
  if (end.kind === "limit") return `it reached ${end.what}.`;
  return end.kind === "cooling" ? end.detail : "the run was paused.";
}
