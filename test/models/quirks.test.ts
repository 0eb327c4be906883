import { describe, expect, test } from "vitest";
import { call, httpError, inOrder, rawStream, say, stall, streamError, submit } from "../../sim/model/index.ts";
import { classify, ProviderError } from "../../src/models/classify.ts";
import { setUp } from "./support.ts";

const chunk = (delta, finish_reason = null, more = {}) => ({ choices: [{ delta, finish_reason }], ...more });
const usage = { prompt_tokens: 430, completion_tokens: 10, total_tokens: 440 };

/** Two turns, and the requests that the server took. */
async function converse(spec, { first = call("read"), options = {}, ...run } = {}) {
  const { server, startRun } = await setUp([spec], options);
  server.script("", [first, submit()]);
  const { turn, ...started } = startRun(run);
  const replies = [await turn(), await turn()];
  return { ...started, server, replies, taken: server.requests.filter(({ rejected }) => !rejected) };
}

describe("thinking", () => {
  test.each(["anthropic/claude-opus-5-5", "openrouter/m"])("unseen, %s is no stall", async (spec) => {
    const { server, startRun } = await setUp([spec], { timings: { idleMs: 500 } });
    server.script("", { text: "Done.", thinksMs: 800 });
    expect(await startRun().turn()).toMatchObject({ message: { text: "Done." } });
  });

  const adaptive = { type: "adaptive", display: "summarized" };
  test.each([
    ["anthropic/claude-opus-4-7", undefined, { thinking: adaptive }],
    ["anthropic/claude-haiku-4-5", undefined, { thinking: { type: "enabled" } }],
    ["openai/gpt-5.4", undefined, { reasoning: { effort: "medium" } }],
    ["openrouter/anthropic/claude-opus-4.6", undefined, { reasoning: { effort: "high" } }],
    ["anthropic/claude-sonnet-5-5", "off", { thinking: { type: "between_tools" } }],
    ["anthropic/claude-opus-5-5", "off", { thinking: adaptive, output_config: { effort: "low" } }],
    ["anthropic/claude-opus-4-6", "xhigh", { output_config: { effort: "high" } }],
    ["anthropic/claude-opus-5-5", "max", { output_config: { effort: "max" } }],
    ["openai/gpt-6.1-sol", "off", { reasoning: { effort: "low" } }],
    ["openai/gpt-5.1", "max", { reasoning: { effort: "high" } }],
  ])("%s with the effort %s gets %j", async (spec, reasoningEffort, body) => {
    const { server, taken } = await converse(spec, { agent: { reasoningEffort } });
    expect(taken).toMatchObject([{ body }, { body }]);
    expect(server.requests.length).toBeLessThanOrEqual(3);
  });

  test.each([
    ["groq/m", '"reasoning":"Let me see."'],
    ["ollama/m", '"reasoning":"Let me see."'],
    ["mistral/m", '{"type":"thinking","thinking":[{"type":"text","text":"Let me see."}]'],
    ["xai/grok-4.7", '"encrypted_content":"'],
  ])("goes back to %s", async (spec, field) => {
    const { taken, replies } = await converse(spec, { first: { ...call("read"), thinking: "Let me see." } });
    expect(replies[0].message.text).toBe("");
    expect(JSON.stringify(taken[1].body)).toContain(field);
  });

  test("goes back over Responses when it came unencrypted", async () => {
    const thought = { type: "reasoning", id: "rs_1", content: [{ type: "reasoning_text", text: "Hm." }] };
    const output = [thought, { type: "function_call", id: "fc_1", call_id: "c1", name: "read", arguments: "{}" }];
    const { taken } = await converse("openai/m", {
      first: rawStream({ type: "response.completed", response: { output } }),
      options: { environment: ({ url }) => ({ OPENAI_BASE_URL: `${url}/v1` }) },
    });
    expect(taken[1].body.input).toContainEqual(thought);
  });

  test("is left out for a server that sends it and will not take it back", async () => {
    const { replies } = await converse("acme/m", {
      first: rawStream(chunk({ reasoning: "Hm.", content: "A" }, "stop")),
    });
    expect(replies[1].kind).toBe("reply");
  });
});

describe("the output cap", () => {
  test.each([
    ["anthropic/claude-opus-5-5", 128_000],
    ["anthropic/claude-haiku-4-5", 64_000],
    ["openai/gpt-5.5", 128_000],
    ["gemini/gemini-3.5-flash", 65_536],
  ])("of %s is its own limit", async (spec, cap) => {
    expect((await converse(spec)).taken[0].cap).toBe(cap);
  });

  test("grows after a reply that it cut off", async () => {
    const { taken } = await converse("acme/m", {
      first: { finish: "length", usage: { output: 32_000 } },
      options: { serverConfig: () => ({ prices: { "acme/m": { contextWindow: 500_000 } } }) },
    });
    expect(taken.map(({ cap }) => cap)).toEqual([32_000, 64_000]);
  });

  test("comes down to what the credit covers", async () => {
    const poor = httpError(402, "More credits, or fewer max_tokens: you requested 32000, but can only afford 9000.");
    expect((await converse("openrouter/m", { first: inOrder(poor, call("read")) })).taken[1].cap).toBe(9000);
  });
});

describe("refusals", () => {
  const words = "This content was flagged for possible cybersecurity risk.";
  test.each([
    streamError({ code: "cyber_policy", message: words }),
    rawStream({ type: "error", code: "bio_policy", message: words }),
    rawStream({ error: { code: "500", message: `gateway: ${words}` } }),
    httpError(403, { error: { code: "misalignment_policy_violation", message: words } }),
  ])("a block by policy (%#) is sent once, to one model", async (block) => {
    const { server, startRun, shared } = await setUp(["openai/gpt-5.5", "groq/b"]);
    server.script("", block);
    const run = startRun();
    await expect(run.turn()).rejects.toThrow(words);
    await expect(run.turn()).rejects.toMatchObject({ retryable: false });
    expect([server.requests.length, shared]).toEqual([1, {}]);
  });

  test("Claude's refusal is paid for and goes to the next model, or gives its reason", async () => {
    const { server, startRun, shared } = await setUp(["anthropic/claude-opus-5-5", "groq/b"]);
    server.fail("claude-opus-5-5", { finish: "refusal" });
    const run = startRun();
    expect((await run.turn()).model).toBe("groq/b");
    expect([run.switches[0].reason, run.unfinished.length, shared]).toEqual(["declined the task", 1, {}]);
    const alone = await startRun({ flag: "anthropic/claude-opus-5-5" }).turn();
    expect(alone.message.text).toBe("cyber: This could enable harm.");
  });
});

describe("the cache", () => {
  test.each(["openrouter/~anthropic/claude-sonnet-latest", "acme/claude-opus-5-5", "anthropic/claude-opus-5-5"])(
    "of %s is asked for, and outlasts a long command",
    async (spec) => {
      const { replies, taken } = await converse(spec);
      expect(replies[1].usage.cached).toBeGreaterThan(0);
      expect(JSON.stringify(taken[1].body)).toContain('"ttl":"1h"');
    },
  );

  test("and the price follow the model that answers behind an alias", async () => {
    const first = { ...call("read"), servedBy: "claude-sonnet-5-5", usage: { input: 1000, output: 1000 } };
    const { replies, taken } = await converse("acme/smart", { first });
    expect(replies[0].usage).toMatchObject({ usd: expect.closeTo(0.012, 6), assumed: true });
    expect(JSON.stringify(taken[1].body)).toContain("cache_control");
  });

  test.each([
    ["acme/claude-opus-5-5", "cache_control"],
    ["anthropic/claude-opus-5-5", "ttl"],
    ["openai/m", "prompt_cache_key"],
  ])("is no reason to fail where %s refuses %s", async (spec, field) => {
    const first = ({ body }) =>
      JSON.stringify(body).includes(`"${field}"`)
        ? httpError(400, `${field}: Extra inputs are not permitted`)
        : submit();
    expect((await converse(spec, { first })).replies[0].kind).toBe("reply");
  });
});

describe("prices", () => {
  const first = { ...call("read"), usage: { input: 10_000, output: 1000 } };
  test.each([
    ["openai/gpt-9-sol", 0.08, true],
    ["acme/gpt-4.1", 0.028, true],
    ["ollama/qwen3", 0, undefined],
  ])("%s costs %d", async (spec, usd, assumed) => {
    const { usage } = (await converse(spec, { first })).replies[0];
    expect([usage.usd, usage.assumed]).toEqual([expect.closeTo(usd, 6), assumed]);
  });

  test.each([
    ["openai/gpt-5.5", 272_000],
    ["anthropic/claude-haiku-5-5", 100_000],
  ])("%s is compacted before its price steps up at %d", async (spec, step) => {
    const { startRun } = await setUp([spec]);
    // A history is compacted at 70% of the window, and one turn can add 15% more.
    expect(startRun().models.contextWindow() * 0.85).toBeCloseTo(step, -1);
  });
});

describe("gateways", () => {
  test("a refused max_tokens is renamed", async () => {
    expect((await converse("acme/gpt-5.1")).taken).toMatchObject([{ body: { max_completion_tokens: 128_000 } }, {}]);
  });

  test("a model that needs another protocol names the setting, which works", async () => {
    await expect(converse("acme/gpt-6-sol")).rejects.toMatchObject({
      hint: expect.stringContaining("ACME_PROTOCOL=responses"),
    });
    const { taken } = await converse("acme/gpt-6-sol", { options: { environment: { ACME_PROTOCOL: " Responses " } } });
    expect(taken.map(({ protocol }) => protocol)).toEqual(["responses", "responses"]);
  });

  test.each([
    ["chat", "X-Team: a, b\r\nX-Auth: s3cret-value\n"],
    ["messages", '{"X-Team": "a, b", "X-Auth": "s3cret-value"}'],
  ])("over %s get their extra headers", async (ACME_PROTOCOL, ACME_HEADERS) => {
    const { server, catalog } = await setUp(["acme/m", "groq/b"], { environment: { ACME_PROTOCOL, ACME_HEADERS } });
    for (const spec of catalog.operatorModels) await catalog.probe(spec);
    expect(server.requests.map(({ headers }) => headers["x-team"])).toEqual(["a, b", undefined]);
    expect(catalog.secrets).toContain("s3cret-value");
  });

  test.each([
    ["ACME_PROTOCOL", "grpc"],
    ["ACME_HEADERS", "X-Auth=s3cret"],
    ["ACME_HEADERS", "{s3cret"],
  ])("%s=%s is refused by name, and not quoted", async (name, value) => {
    const { catalog } = await setUp(["acme/m"], { environment: { [name]: value } });
    const { problem } = await catalog.probe("acme/m");
    expect([problem.includes(name), problem.includes("s3cret")]).toEqual([true, false]);
  });
});

describe("endings", () => {
  const broken = (words) => ({ message: { calls: [{ broken: expect.stringContaining(words) }] } });
  const counted = { input: 430, output: 10 };
  test.each([
    [
      "no finish reason",
      [chunk({ content: "4" }), { choices: [], usage }, "[DONE]"],
      { finish: "stop", usage: counted },
    ],
    ["[DONE] alone", [chunk({ content: "4" }), "[DONE]"], { kind: "cooling" }],
    [
      "an error after length",
      [chunk({ content: "4" }, "length"), chunk({}, null, { error: { code: 400, message: "Limit" }, usage })],
      { finish: "length", usage: counted },
    ],
    ["Groq's own usage", [chunk({ content: "4" }, "stop", { x_groq: { usage } })], { usage: counted }],
    ["a refused call", [{ error: { code: "tool_use_failed", message: "missing 'name'" } }], broken("missing 'name'")],
    ["a malformed call", [chunk({}, "function_call_filter: MALFORMED_FUNCTION_CALL")], broken("MALFORMED")],
    ["a filter", [chunk({}, "content_filter: RECITATION")], { finish: "refusal" }],
    ["a full window", [chunk({}, "model_context_window_exceeded")], { kind: "overflow" }],
  ])("a stream that ends with %s", async (_, events, expected) => {
    const { server, startRun } = await setUp(["acme/m"]);
    server.script("", rawStream(...events));
    expect(await startRun().turn()).toMatchObject(expected);
  });

  test.each([
    [400, "Input is too long for requested model.", "overflow"],
    [400, "prompt too long; exceeded max context length by 42 tokens", "overflow"],
    [400, "Invalid request: Your request exceeded model token limit: 262144 (requested: 265424)", "overflow"],
    [429, "Too many tokens, please wait before trying again.", "rate-limit"],
    [400, "The provided model identifier is invalid.", "unknown-model"],
    [403, "The security token included in the request is invalid.", "bad-key"],
  ])("%i %j is %s", (status, message, kind) => {
    expect(classify(new ProviderError({ message }, status)).kind).toBe(kind);
  });

  test("input that Ollama cut is an overflow, which shows its window", async () => {
    const { server, startRun } = await setUp(["ollama/m"]);
    server.limit("m", { contextWindow: 4096 });
    server.script("", call("read"));
    const run = startRun({ messages: [{ role: "user", text: "word ".repeat(3000) }] });
    expect((await run.turn()).kind).toBe("reply");
    run.messages.at(-1).results[0].output = "more ".repeat(1000);
    expect(await run.turn()).toEqual({ kind: "overflow", detail: expect.stringContaining("OLLAMA_CONTEXT_LENGTH") });
    expect(run.models.contextWindow()).toBe(4096);
  });
});

describe("spending", () => {
  test("no retry and no fallback is sent once the budget is reached", async () => {
    const { server, startRun } = await setUp(["acme/a", "groq/b"]);
    server.script("", streamError());
    const reached = { kind: "limit", limit: "budget", what: "the budget" };
    const settled = [];
    const reserve = async () => (settled.length > 0 ? reached : { settle: (charges) => settled.push(...charges) });
    const run = startRun({ reserve });
    expect(await run.turn()).toEqual(reached);
    expect(settled.map(({ model, usage }) => ({ ...usage, model }))).toEqual(run.unfinished);
    expect(server.requests).toHaveLength(1);
  });

  test.each([stall(), () => new Promise(() => {})])("a stall (%#) is paid for", async (fault) => {
    const { server, startRun } = await setUp(["acme/a"], { timings: { idleMs: 50, backoffMs: [] } });
    server.script("", fault);
    const run = startRun();
    await run.turn();
    expect(run.unfinished[0].usd).toBeGreaterThan(0);
  });

  test("reasoning counts in a reply with no usage", async () => {
    const first = { ...say("Hi"), thinking: "think ".repeat(2000), usage: null };
    expect((await converse("deepseek/m", { first })).replies[0].usage.output).toBeGreaterThanOrEqual(3000);
  });
});

describe("a trial", () => {
  test.each(["anthropic/claude-sonnet-5-5", "openai/gpt-5.5"])(
    "shows the reasoning, cache and cost of %s",
    async (spec) => {
      const { server, catalog } = await setUp([spec]);
      const result = await catalog.trial(spec);
      expect(result).toMatchObject({ ok: true, reasoned: true, window: { assumed: false } });
      expect([result.cacheHit > 0.9, result.usage.usd > 0, server.requests.length]).toEqual([true, true, 2]);
    },
  );

  test("shows what is missing or assumed, and a second turn that fails", async () => {
    const { server, catalog } = await setUp(["acme/m"]);
    server.script("", { ...call("report"), usage: { cached: 0, output: 1 } });
    const assumed = { assumed: true };
    expect(await catalog.trial("acme/m")).toMatchObject({
      reasoned: false,
      cacheHit: 0,
      usage: assumed,
      window: assumed,
    });
    server.script("", [call("report"), httpError(400, "Bad history.")]);
    expect((await catalog.trial("acme/m")).problem).toMatch(/second turn.*Bad history/);
  });
});
