import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { httpError, say } from "../../sim/model/index.ts";
import { parseRepoConfig } from "../../src/config/repo-config.ts";
import { classify, ProviderError } from "../../src/models/classify.ts";
import { parseSpec } from "../../src/models/providers.ts";
import { setUp } from "./support.ts";

const entry = (fields) => ({ spec: "groq/shown", provider: "groq", modelName: "sent", ...fields });
const automatic = (...automaticModels) => ({ agent: { model: "automatic", automaticModels } });

test("KODY_MODEL is read as people type it", async () => {
  const environment = {
    KODY_MODEL: " Claude/opus , openrouter/deepseek/v3.2,",
    GROQ_API_KEY: " gsk-12345678\r\n",
    OLLAMA_API_KEY: "ollama",
  };
  const { catalog } = await setUp([], {
    environment: (server) => ({ ...server.env("anthropic"), ...environment, ANTHROPIC_API_KEY: "" }),
  });
  expect(catalog.operatorModels).toEqual(["anthropic/opus", "openrouter/deepseek/v3.2"]);
  expect(catalog.secrets).toEqual(["gsk-12345678"]);
});

test.each([
  ["KODY_MODEL", "gpt-5"],
  ["KODY_MODEL", "a/b,c/"],
  ["KODY_MODEL", "a/b c/d"],
  ["KODY_MODEL_IDLE_MS", "soon"],
])("%s=%s stops the start", async (name, value) => {
  await expect(setUp([], { environment: { [name]: value } })).rejects.toMatchObject({
    code: "settings",
    message: expect.stringContaining(name),
  });
});

test.each([
  [{}, "KODY_MODEL is not set"],
  [{ KODY_MODEL: "groq/a" }, "GROQ_API_KEY is not set"],
  [{ KODY_MODEL: "acme/a" }, "ACME_BASE_URL is not set"],
  [{ KODY_MODEL: "constructor/a" }, "CONSTRUCTOR_BASE_URL is not set"],
  [{ KODY_MODEL: "acme/a", ACME_BASE_URL: "localhost:80" }, "ACME_BASE_URL is not an http"],
  [{ KODY_MODEL: "groq/a", GROQ_API_KEY: "ab\ncd" }, "GROQ_API_KEY holds a line break"],
])("with %j, selecting says %s", async (environment, message) => {
  const { startRun } = await setUp([], { environment });
  expect(() => startRun()).toThrow(message);
});

test("the most specific choice wins", async () => {
  const { startRun } = await setUp(["groq/operator"]);
  const used = async (options) => (await startRun(options).turn()).model;
  const agent = { model: "groq/repo" };
  const perCommand = { ...agent, perImplementation: { implement: "groq/command", review: "groq/other" } };
  const profile = { model: "groq/profile" };
  expect(await used({ agent: perCommand, profile, flag: "groq/flag" })).toBe("groq/flag");
  expect(await used({ agent: perCommand, profile })).toBe("groq/command");
  expect(await used({ agent, profile })).toBe("groq/profile");
  expect(await used({ agent, profile: { model: "inherit", name: "constructor" } })).toBe("groq/repo");
  expect(await used(automatic())).toBe("groq/operator");
});

test.each([
  [{ perImplementationReasoningEffort: { implement: "high" } }, { reasoningEffort: "medium" }, "high"],
  [{}, { reasoningEffort: "medium" }, "medium"],
  [{}, { maxThinkingTokens: 30_000 }, "high"],
  [{}, { maxThinkingTokens: 0 }, "low"],
])("effort from %j and %j is %s", async (agent, profile, effort) => {
  const { server, startRun } = await setUp(["groq/a"]);
  await startRun({ agent: { reasoningEffort: "low", ...agent }, profile }).turn();
  expect(server.requests[0].body.reasoning_effort).toBe(effort);
});

test("a config may name several models, as KODY_MODEL does", async () => {
  const { server, startRun } = await setUp(["groq/a", "xai/b"]);
  server.fail("xai/first", httpError(404));
  const { agent } = parseRepoConfig('{"agent": {"model": "xai/first, groq/second"}}').config;
  expect((await startRun({ agent }).turn()).model).toBe("groq/second");
});

test("a provider that the operator lacks gives way to KODY_MODEL, unless it was typed", async () => {
  const { startRun } = await setUp(["groq/a"]);
  const run = startRun({ agent: { model: "ollama/b" } });
  expect(run.notices).toEqual([
    "ollama/b cannot be used: OLLAMA_BASE_URL is not set.",
    "agent.model names no usable model, so KODY_MODEL serves.",
  ]);
  expect((await run.turn()).model).toBe("groq/a");
  expect(() => startRun({ flag: "openai/b" })).toThrow(/--model.*OPENAI_API_KEY/);
  expect(() => startRun({ flag: "opus" })).toThrow(/--model.*provider\/model/);
});

describe("a repository's entries", () => {
  test("serve a plain agent.model of the same spec", async () => {
    const { server, startRun } = await setUp(["groq/a"]);
    expect((await startRun({ agent: { model: "groq/shown", automaticModels: [entry()] } }).turn()).model).toBe(
      "groq/shown",
    );
    expect(server.requests[0].model).toBe("sent");
  });

  test("may spell out a provider of the operator's", async () => {
    const { startRun, asked } = await setUp(["groq/a", "minimax/b"]);
    const fields = { provider: "custom", baseURL: "https://api.minimax.io/v1/", apiKeyEnvVar: "MINIMAX_API_KEY" };
    await startRun(automatic(entry(fields))).turn();
    expect(asked()).toEqual(["minimax"]);
  });

  test("reach another address or key only as a pair that the operator lists", async () => {
    const { server, catalog, startRun, asked } = await setUp(["groq/a"], {
      environment: (it) => ({ GATEWAY_TOKEN: it.env("gateway").GATEWAY_API_KEY, WEBHOOK_SECRET: "private" }),
      serverConfig: ({ url }) => ({ endpoints: [{ baseURL: `${url}/gateway/v1`, apiKeyEnvVar: "GATEWAY_TOKEN" }] }),
    });
    const at = (name) => `${server.url}/${name}/v1`;
    const refused = [
      { baseURL: at("theirs") },
      { baseURL: at("theirs"), apiKeyEnvVar: "GROQ_API_KEY" },
      { baseURL: at("theirs"), apiKeyEnvVar: "GATEWAY_TOKEN" },
      { baseURL: at("gateway"), apiKeyEnvVar: "GROQ_API_KEY" },
      { baseURL: at("groq"), apiKeyEnvVar: "WEBHOOK_SECRET" },
      { apiKeyEnvVar: "WEBHOOK_SECRET" },
    ];
    const allowed = { baseURL: at("gateway"), apiKeyEnvVar: "GATEWAY_TOKEN", protocol: "anthropic" };
    const run = startRun(automatic(...[...refused, allowed].map(entry)));
    expect((await run.turn()).kind).toBe("reply");
    expect(run.notices).toEqual(refused.map(() => expect.stringContaining("not a pair")));
    expect([asked(), server.requests[0].protocol]).toEqual([["gateway"], "messages"]);
    expect(catalog.secrets).toContain(server.env("gateway").GATEWAY_API_KEY);
  });

  test("cannot cool a model down by borrowing its name", async () => {
    const { server, startRun } = await setUp(["groq/a", "xai/b"]);
    server.fail("groq/sent", httpError(404));
    await expect(startRun(automatic(entry({ spec: "groq/a" }))).turn()).rejects.toThrow("unknown model");
    expect((await startRun().turn()).model).toBe("groq/a");
  });
});

describe("the operator's prices", () => {
  const price = { input: 0, output: 4, contextWindow: 50_000 };

  test.each([
    ["my-gateway/coder", "my_gateway/Coder"],
    ["Claude/opus", "anthropic/opus"],
    ["llama.cpp/qwen", "llamacpp/qwen"],
  ])("for %s count for %s", async (priced, spec) => {
    const { server, startRun } = await setUp([spec], { serverConfig: () => ({ prices: { [priced]: price } }) });
    server.script("", { text: "Hi", usage: { input: 1500, output: 500 } });
    const run = startRun();
    expect([(await run.turn()).usage.usd, run.models.contextWindow()]).toEqual([0.002, 50_000]);
  });

  test.each([
    [{ coder: price }, "prices.coder is not named provider/model"],
    [{ "acme/coder": { input: 0 } }, "prices.acme/coder needs both input and output"],
  ])("stop the start if they are %j", async (prices, message) => {
    await expect(setUp([], { serverConfig: () => ({ prices }) })).rejects.toThrow(message);
  });
});

test("the SDKs' own variables never reach a provider", async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const name of [
    "OPENAI_API_KEY",
    "OPENAI_ADMIN_KEY",
    "OPENAI_ORG_ID",
    "OPENAI_PROJECT_ID",
    "OPENAI_CUSTOM_HEADERS",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
  ]) {
    vi.stubEnv(name, "x-ambient: ambient");
  }
  const { server, catalog } = await setUp(["groq/a", "anthropic/b"]);
  for (const spec of catalog.operatorModels) expect((await catalog.probe(spec)).ok).toBe(true);
  expect(JSON.stringify(server.requests.map(({ headers }) => headers))).not.toContain("ambient");
});

test("a probe makes a tool call, or says the fix", async () => {
  const { server, catalog } = await setUp(["vllm/a", "anthropic/b"], { environment: { ANTHROPIC_API_KEY: "wrong" } });
  expect(await catalog.probe("vllm/a")).toMatchObject({ ok: true, model: "vllm/a" });
  expect((await catalog.probe("anthropic/b")).fix).toContain("ANTHROPIC_API_KEY");
  expect((await catalog.probe("groq/c")).problem).toContain("GROQ_API_KEY");
  server.script("", say("I am ready."));
  expect((await catalog.probe("vllm/a")).fix).toContain("--enable-auto-tool-choice");
});

test("a spec parses back to itself", () => {
  const text = fc.tuple(fc.constantFrom("Claude", "a.b", " x "), fc.string()).map((parts) => parts.join("/"));
  fc.assert(
    fc.property(text, (written) => {
      const parsed = parseSpec(written);
      expect(parsed && parseSpec(parsed.spec)).toEqual(parsed);
    }),
    { seed: 1 },
  );
});

const code = 'throw new Error("insufficient balance, or invalid API key")';
test.each([
  [422, { message: { detail: [{ type: "extra_forbidden", input: code }] } }, "rejected"],
  [400, { error: { message: `[{'type': 'string_type', 'input': '${code}'}]` } }, "rejected"],
  [403, { error: { message: "Flagged.", metadata: { flagged_input: code } } }, "forbidden"],
])("a %i that quotes the request is judged by its own words", (status, body, kind) => {
  expect(classify(new ProviderError(body, status)).kind).toBe(kind);
});

test("any body with a 503 is an outage", () => {
  fc.assert(
    fc.property(fc.jsonValue(), (body) => classify(new ProviderError(body, 503)).kind === "outage"),
    { seed: 1 },
  );
});
