import { z } from "zod";
import { Conversation, runAgent } from "../../src/agent/index.ts";
import { defineTool } from "../../src/agent/tools/index.ts";
import { agentEntrySchema } from "../../src/agent/types.ts";

export const TASK = [{ key: "task", text: "Fix the cart total." }];
const summarySchema = { type: "object", properties: { summary: { type: "string" } }, required: ["summary"] };

export const call = (name, input = {}, extra = {}) => ({ name, arguments: input, ...extra });
export const submit = (summary = "done") => call("submit", { summary });
export const submitted = (summary = "done") => ({ kind: "submitted", result: { summary } });

export const tool = (name, run, readOnly = false) =>
  defineTool({ name, description: name, input: z.looseObject({}), readOnly, run });

export const tokensOf = (request) => Math.ceil(JSON.stringify(request).length / 4);
export const isSummaryRequest = (request) => request.messages.at(-1).text?.includes("about to be reset") ?? false;

/** Refuses what providers refuse: a call without its result, an empty turn, a history that ends with the model. */
function checkHistory(messages) {
  if (messages[0]?.role !== "user" || messages.at(-1).role === "assistant") throw new Error("Bad first or last role");
  for (const [at, message] of messages.entries()) {
    if (message.role === "assistant" && !message.text && message.calls.length === 0) throw new Error("Empty turn");
    const ids = (message.calls ?? []).map(({ id }) => id).join();
    if (ids !== (messages[at + 1]?.results ?? []).map(({ id }) => id).join()) throw new Error("Unpaired call");
  }
}

/**
 * An agent with a scripted model and a host that stores entries as JSON. `script` is a list of steps or a function
 * that gives them. A step is a call, a list of calls, a text, `{ text, calls, finish }` or a whole completion.
 */
export function setUp(script, { entries = [], window, host: hostOverrides, ...taskOverrides } = {}) {
  const stored = [...entries];
  const checkpoints = [];
  const requests = [];
  const charges = [];
  const inbox = [];
  const models = {
    contextWindow: () => window,
    async complete(request, signal) {
      checkHistory(request.messages);
      requests.push(structuredClone(request));
      let step = Array.isArray(script) ? script[requests.length - 1] : script;
      if (typeof step === "function") step = await step(request, signal);
      if (step === undefined) throw new Error("The script has run out");
      if (step.kind) return step;
      if (typeof step === "string") step = { text: step };
      else if (Array.isArray(step) || step.name) step = { calls: [step].flat() };
      const calls = (step.calls ?? []).map((made, at) => ({ id: `c${requests.length}-${at}`, ...made }));
      const message = { role: "assistant", text: step.text ?? "", calls };
      const usage = step.usage ?? { input: tokensOf(request), cached: 0, output: tokensOf(message), usd: 0.01 };
      return { kind: "reply", model: "test/model", message, finish: step.finish ?? "stop", usage };
    },
  };
  const host = {
    record(entry, { touchedFiles }) {
      stored.push(agentEntrySchema.parse(JSON.parse(JSON.stringify(entry))));
      if (touchedFiles) checkpoints.push(stored.length);
    },
    recorded: async () => {},
    messages: () => inbox,
    shouldPause: () => false,
    charge: (usage) => charges.push(usage),
    budget: () => ({ level: "ok" }),
    diff: async () => "+the diff",
    activity() {},
    ...hostOverrides,
  };
  const task = {
    system: "You fix bugs.",
    tools: [],
    mayAsk: true,
    resultSchema: summarySchema,
    limits: { turns: 1000, turnsUsed: 0, deadline: Date.now() + 3_600_000 },
    models,
    host,
    signal: new AbortController().signal,
    ...taskOverrides,
  };
  const conversation = new Conversation(entries);
  return {
    ...{ stored, checkpoints, requests, charges, inbox, conversation, models, host },
    run: (say = TASK, overrides = {}) => runAgent(conversation, say, { ...task, ...overrides }),
    results: () => stored.flatMap((entry) => entry.results ?? []),
    asides: () => stored.filter((entry) => entry.aside).map((entry) => entry.text),
    restarts: () => stored.filter((entry) => entry.type === "restarted"),
  };
}

export const limits = (overrides) => ({ turns: 1000, turnsUsed: 0, deadline: Date.now() + 3_600_000, ...overrides });
