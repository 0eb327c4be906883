import { describe, expect, test } from "vitest";
import { brokenCall, call, calls, httpError, outOfQuota, say, streamError, submit } from "../../sim/model/index.ts";
import { addUsage, noUsage } from "../../src/models/usage.ts";
import { everyDialect, oneOfEachProtocol, setUp } from "./support.ts";

const work = [
  calls(say("Looking."), call("read", { path: "a" }), call("read", { path: "é😀" })),
  call("write", { path: "a", content: "b" }),
  submit(),
];
const withoutMarks = (value) => JSON.stringify(value, (key, it) => (key === "cache_control" ? undefined : it));
const refusals = (server) => server.requests.flatMap(({ rejected }) => rejected ?? []);

describe.each(everyDialect)("%s", (spec) => {
  test("holds a conversation whose prefix never changes, also after a resume", async () => {
    const { server, startRun } = await setUp([spec]);
    server.script("the task", work);
    const run = startRun();
    const first = await run.turn();
    expect(first).toMatchObject({ model: spec, finish: "stop", message: { text: "Looking." } });
    expect(first.message.calls.map((it) => it.arguments)).toEqual([{ path: "a" }, { path: "é😀" }]);
    run.messages.push({ role: "user", text: "Also this." });
    await run.turn();
    const last = await startRun({ messages: run.messages }).turn();

    expect(refusals(server)).toEqual([]);
    expect(last.message.calls).toMatchObject([{ name: "submit" }]);
    expect(last.usage.cached).toBeGreaterThan(0);
    const sent = server.requests.map(({ body }) => withoutMarks(body.messages ?? body.input).slice(0, -1));
    expect(sent[1].startsWith(sent[0]) && sent[2].startsWith(sent[1])).toBe(true);
  });

  test("counts tokens alike", async () => {
    const { server, startRun } = await setUp([spec]);
    server.script("", { text: "Hi", usage: { input: 1000, cached: 600, output: 50 } });
    expect((await startRun().turn()).usage).toMatchObject({ input: 1000, cached: 600, output: 50 });
  });
});

test.each(oneOfEachProtocol)("%s names a call before its reply has ended", async (spec) => {
  const { server, startRun } = await setUp([spec]);
  let onCall = (_name) => {};
  const named = new Promise((resolve) => {
    onCall = resolve;
  });
  server.script("", { ...submit(), goesOnAfter: named });
  await startRun().turn(undefined, onCall);
  expect(await named).toBe("submit");
});

test.each([
  ["deepseek/r", '"reasoning_content":"Let me see."'],
  ["openrouter/r", '"text":"Let me see."'],
  ["minimax/r", "<think>Let me see.</think>"],
  ["anthropic/r", '"thinking":"Let me see."'],
  ["openai/r", '"encrypted_content":"'],
  ["gemini/r", /"thought_signature":"[0-9a-f]{40}"/],
])("%s gets its reasoning back, and the reader never sees it", async (spec, field) => {
  const { server, startRun } = await setUp([spec]);
  server.script("", [{ ...call("read"), thinking: "Let me see." }, submit()]);
  const run = startRun();
  expect((await run.turn()).message.text).toBe("");
  await startRun({ messages: run.messages }).turn();
  expect(JSON.stringify(server.requests[1].body)).toMatch(field);
});

const pairs = everyDialect
  .slice(0, 8)
  .flatMap((a) => [...everyDialect.slice(0, 8), `${a}-other`].filter((b) => a !== b).map((b) => [a, b]));

test.each(pairs)("%s hands a conversation over to %s", async (from, to) => {
  const { server, startRun } = await setUp([from, to]);
  server.script("", [...work, say("Bye.")]);
  const run = startRun();
  await run.turn();
  await run.turn();
  server.fail(from, outOfQuota());
  expect(await run.turn()).toMatchObject({ model: to, message: { calls: [{ name: "submit" }] } });
  expect(server.requests.at(-1).results).toMatchObject([{ output: "write done" }]);
  expect(JSON.stringify(server.requests.at(-1).body)).not.toContain("Thinking about");
  expect((await run.turn()).message.text).toBe("Bye.");
  expect(run.switches).toEqual([{ from, to, reason: "out of quota" }]);
  expect(refusals(server)).toEqual([]);
});

describe.each(oneOfEachProtocol)("odd replies from %s", (spec) => {
  async function play(...turns) {
    const { server, startRun } = await setUp([spec]);
    server.script("", [...turns, say("Next.")]);
    const run = startRun();
    const reply = await run.turn();
    run.messages.push({ role: "user", text: "Go on. \ud83d" });
    expect((await run.turn()).message.text).toBe("Next.");
    expect(server.requests[1].messages.at(-1).text).toBe("Go on. \ufffd");
    return reply;
  }

  test("a call counts though the finish reason says stop", async () => {
    expect((await play({ ...call("read"), finish: "stop" })).message.calls).toHaveLength(1);
  });

  test("an empty reply leaves a valid history", async () => {
    expect((await play({ finish: "calls" })).message).toMatchObject({ text: "", calls: [] });
  });

  test.each(['{"path":"a.ts","text":"ab', "[1]", "null"])("arguments %s are marked broken", async (json) => {
    const [broken] = (await play(brokenCall("write", json))).message.calls;
    expect(broken.arguments).toEqual({});
    expect(broken.broken).toMatch(/JSON/);
  });

  test.each(['{"content":"ab', ""])("a call cut at the cap after %j says so", async (json) => {
    const reply = await play({ ...brokenCall("write", json), finish: "length" });
    expect(reply.finish).toBe("length");
    expect(reply.message.calls[0].broken).toMatch(/output limit/);
  });

  test("a refusal carries no call", async () => {
    expect(await play({ ...call("write"), finish: "refusal" })).toMatchObject({
      finish: "refusal",
      message: { calls: [] },
    });
  });

  test("missing usage is estimated, never free", async () => {
    expect((await play({ text: "Hi", usage: null })).usage.usd).toBeGreaterThan(0);
  });

  test("connections are reused", async () => {
    const { server, startRun } = await setUp([spec]);
    for (let run = 0; run < 12; run++) await startRun().turn();
    expect(server.connections()).toBeLessThanOrEqual(2);
  });

  test("a redirect is not followed", async () => {
    const { server, startRun, asked } = await setUp([spec]);
    const path = { deepseek: "chat/completions", openai: "responses", anthropic: "messages" }[spec.split("/")[0]];
    server.script("", httpError(307, "Moved", { location: `${server.url}/elsewhere/v1/${path}` }));
    expect((await startRun().turn()).detail).toContain("connection failed");
    expect(asked()).not.toContain("elsewhere");
  });
});

test.each([
  ["groq/m", { reasoningEffort: "high" }, { reasoning_effort: "high" }],
  ["openrouter/m", { reasoningEffort: "low" }, { reasoning: { effort: "low" } }],
  ["openai/gpt-5.5", { reasoningEffort: "off" }, { reasoning: { effort: "none" }, store: false }],
  [
    "anthropic/claude-opus-5-5",
    { reasoningEffort: "medium" },
    { thinking: { type: "adaptive" }, output_config: { effort: "medium" } },
  ],
  ["anthropic/claude-opus-5-5", { maxThinkingTokens: 3000 }, { output_config: { effort: "low" } }],
  ["anthropic/claude-haiku-4-5", { maxThinkingTokens: 3000 }, { thinking: { budget_tokens: 3000 } }],
  ["anthropic/claude-haiku-4-5-20251001", { reasoningEffort: "high" }, { thinking: { budget_tokens: 24_000 } }],
])("%s is told of %j in its own way", async (spec, profile, expected) => {
  const { server, startRun } = await setUp([spec]);
  await startRun({ profile }).turn();
  expect(server.requests).toMatchObject([{ body: expected }]);
});

test("a think tag in the middle of a reply is kept", async () => {
  const { server, startRun } = await setUp(["minimax/m"]);
  server.script("", say("Strip <think>this</think> in the parser."));
  expect((await startRun().turn()).message.text).toBe("Strip <think>this</think> in the parser.");
});

describe("prices", () => {
  const prices = { "acme/priced": { input: 2, cachedInput: 1, output: 10, contextWindow: 50_000 } };

  test.each([
    // 400 written for an hour at $6, 600 read at $0.30 and 100 out at $15, each per million.
    ["anthropic/claude-sonnet-4-5", 0.00408, 200_000],
    ["openrouter/unlisted", 0.0011, 128_000],
    ["openrouter/own-key", 0.001155, 128_000],
    ["acme/priced", 0.0024, 50_000],
    ["acme/unlisted", 0.0053, 128_000],
  ])("%s costs %s", async (spec, usd, window) => {
    const { server, startRun } = await setUp([spec], { serverConfig: () => ({ prices }) });
    server.script("", { text: "Hi", usage: { input: 1000, cached: 600, output: 100 } });
    const run = startRun();
    expect(run.models.contextWindow()).toBe(window);
    expect((await run.turn()).usage.usd).toEqual(expect.closeTo(usd, 8));
  });

  test("an unknown price makes the total unknown", () => {
    const known = { input: 3, cached: 2, output: 1, usd: 0.5 };
    expect(addUsage(known, known)).toEqual({ input: 6, cached: 4, output: 2, usd: 1 });
    expect(addUsage(addUsage(noUsage, { ...known, usd: null }), known).usd).toBeNull();
  });
});

test("llama.cpp alone is asked for signs of life while it reads the prompt", async () => {
  for (const [spec, asked] of [
    ["llamacpp/m", true],
    ["acme/m", undefined],
  ]) {
    const { server, startRun } = await setUp([spec]);
    await startRun().turn();
    expect(server.requests[0].body.return_progress).toBe(asked);
  }
});

test.each([
  [
    "llamacpp/m",
    streamError({ code: 500, type: "server_error", message: "Failed to parse input at pos 9: <tool_call>" }),
  ],
  ["ollama/m", httpError(500, 'error parsing tool call: raw=\'{"content":"insufficient_quota\'')],
  ["groq/m", httpError(400, { error: { message: "Failed to call a function.", code: "tool_use_failed" } })],
])("a call that %s cannot parse is the model's slip, and no outage", async (spec, refusal) => {
  const { server, shared, startRun } = await setUp([spec]);
  server.script("the task", [refusal, submit()]);
  const run = startRun();
  expect((await run.turn()).message.calls).toMatchObject([{ broken: expect.stringContaining("could not parse") }]);
  expect((await run.turn()).message.calls).toMatchObject([{ name: "submit" }]);
  expect([server.requests.length, shared]).toEqual([2, {}]);
});
