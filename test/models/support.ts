import { onTestFinished } from "vitest";
import { startModel } from "../../sim/model/index.ts";
import { serverConfigSchema } from "../../src/config/server-config.ts";
import { createModelCatalog } from "../../src/models/index.ts";
import { messageSchema } from "../../src/models/types.ts";

export const oneOfEachProtocol = ["deepseek/deepseek-chat", "openai/gpt-5.5", "anthropic/claude-sonnet-4-6"];
export const everyDialect = [
  ...oneOfEachProtocol,
  "gemini/gemini-3-pro",
  "openrouter/z-ai/glm-5",
  "minimax/MiniMax-M2",
  "groq/llama",
  "mistral/devstral",
  "xai/grok-4",
  "ollama/qwen3:8b",
  "acme/coder",
];

const tools = ["read", "write", "submit"].map((name) => ({ name, description: name, parameters: { type: "object" } }));

/** A scripted server, and a catalog whose KODY_MODEL is `specs`. */
export async function setUp(
  specs,
  { environment = {}, serverConfig = () => ({}), timings = {}, cooldowns = undefined } = {},
) {
  const server = await startModel();
  onTestFinished(() => server.close());
  const shared = {};
  const catalog = createModelCatalog({
    environment: Object.assign(
      { KODY_MODEL: specs.join(",") },
      ...specs.map((it) => server.env(it.split("/")[0])),
      typeof environment === "function" ? await environment(server) : environment,
    ),
    serverConfig: serverConfigSchema.parse(serverConfig(server)),
    cooldowns: cooldowns ?? {
      get: async () => shared,
      set: async (key, value) => void Object.assign(shared, { [key]: value }),
    },
    log: { warn() {} },
    timings: { backoffMs: [1, 1, 1], ...timings },
  });

  function startRun({
    agent = {},
    profile = {},
    flag = undefined,
    messages = [{ role: "user", text: "the task" }],
    reserve = undefined,
  } = {}) {
    const notices = [];
    const switches = [];
    const unfinished = [];
    const models = catalog.select({
      agent: { automaticModels: [], perImplementation: {}, perImplementationReasoningEffort: {}, ...agent },
      profile: { name: "implement", ...profile },
      flag,
      reserve,
      onNotice: (text) => notices.push(text),
      onSwitch: (change) => switches.push(change),
      onUnfinished: (usage, model) => unfinished.push({ ...usage, model }),
    });
    /** One turn. The reply is kept as a journal would keep it, and each call is answered. */
    async function turn(signal = new AbortController().signal, onCall = undefined) {
      const completion = await models.complete({ system: "Be brief.", tools, messages, onCall }, signal);
      if (completion.kind !== "reply") return completion;
      messages.push(messageSchema.parse(JSON.parse(JSON.stringify(completion.message))));
      const results = completion.message.calls.map(({ id, name, broken }) => ({
        id,
        output: broken ?? `${name} done`,
        isError: Boolean(broken),
      }));
      if (results.length > 0) messages.push({ role: "tool", results });
      return completion;
    }
    return { models, messages, notices, switches, unfinished, turn };
  }

  return { server, catalog, shared, startRun, asked: () => server.requests.map(({ provider }) => provider) };
}
