import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { describe, expect, onTestFinished, test } from "vitest";
import {
  call,
  cutOff,
  httpError,
  inOrder,
  outOfQuota,
  rateLimited,
  say,
  stall,
  streamError,
} from "../../sim/model/index.ts";
import { oneOfEachProtocol, setUp } from "./support.ts";

const two = ["groq/a", "mistral/b"];

describe.each(oneOfEachProtocol)("%s", (spec) => {
  const provider = spec.split("/")[0];

  test.each([
    ["529", httpError(529)],
    ["an error inside a 200", streamError()],
    ["a stream that closes early", cutOff()],
    ["a dropped connection", cutOff("reset")],
    ["a short rate limit", rateLimited(0.01)],
  ])("retries after %s and drops the partial output", async (_, fault) => {
    const { server, startRun, shared } = await setUp([spec]);
    server.script("", inOrder(fault, fault, say("Whole.")));
    const run = startRun();
    expect((await run.turn()).message).toMatchObject({ text: "Whole.", calls: [] });
    expect([server.requests.length, run.switches, shared]).toEqual([3, [], {}]);
  });

  test("counts a reply that broke off, and not a request that was refused", async () => {
    const { server, startRun } = await setUp([spec]);
    server.script("", inOrder(httpError(529), cutOff(), say("Whole.")));
    const run = startRun({ messages: [{ role: "user", text: "word ".repeat(800) }] });
    await run.turn();
    expect(run.unfinished).toMatchObject([{ model: spec, input: expect.closeTo(1100, -2), cached: 0 }]);
    expect(run.unfinished[0].usd).toBeGreaterThan(0);
  });

  test("gives up a stalled stream after one retry, and then waits", async () => {
    const { server, startRun } = await setUp([spec], { environment: { KODY_MODEL_IDLE_MS: "150" } });
    server.script("", stall());
    expect(await startRun().turn()).toMatchObject({ kind: "cooling", detail: `${spec}: stalled.` });
    expect(server.requests.length).toBeLessThanOrEqual(2);
  });

  test("a stall is noticed after a garbage collection too", async () => {
    setFlagsFromString("--expose-gc");
    const collecting = setInterval(runInNewContext("gc"), 100);
    onTestFinished(() => clearInterval(collecting));
    const { server, startRun } = await setUp([spec], { timings: { idleMs: 600, backoffMs: [] } });
    server.script("", stall());
    expect(await startRun().turn()).toMatchObject({ kind: "cooling", detail: `${spec}: stalled.` });
  });

  test("falls back after bounded retries", async () => {
    const { server, startRun, asked } = await setUp([spec, "xai/b"]);
    server.fail(spec, httpError(503));
    const run = startRun();
    expect((await run.turn()).model).toBe("xai/b");
    expect(asked()).toEqual([provider, provider, provider, provider, "xai"]);
    expect(run.switches).toEqual([{ from: spec, to: "xai/b", reason: "overloaded or down" }]);
  });

  test("an abort throws its reason and blames no model", async () => {
    const { server, startRun, shared } = await setUp([spec]);
    const controller = new AbortController();
    server.script("", () => {
      controller.abort("cancelled");
      return stall();
    });
    await expect(startRun().turn(controller.signal)).rejects.toBe("cancelled");
    expect([server.requests.length, shared]).toEqual([1, {}]);
  });

  test("a history beyond the window is an overflow, with no retry", async () => {
    const { server, startRun } = await setUp([spec]);
    server.limit(spec, { contextWindow: 8000 });
    expect((await startRun({ messages: [{ role: "user", text: "x".repeat(40_000) }] }).turn()).kind).toBe("overflow");
    expect(server.requests).toHaveLength(1);
  });

  test.each([[{ contextWindow: 8000 }], [{ maxOutput: 4096 }]])("lowers the cap once for %j", async (limits) => {
    const { server, startRun } = await setUp([spec]);
    server.limit(spec, limits);
    server.script("", () => call("read"));
    const run = startRun({ messages: [{ role: "user", text: "x".repeat(16_000) }] });
    for (let turn = 0; turn < 3; turn++) expect((await run.turn()).kind).toBe("reply");
    expect(server.requests.length).toBeLessThanOrEqual(4);
  });

  test("a wrong key fails at once, names its setting and is not quoted", async () => {
    const variable = `${provider.toUpperCase()}_API_KEY`;
    const { server, startRun } = await setUp([spec], { environment: { [variable]: "sk-the-wrong-key" } });
    const error = await startRun()
      .turn()
      .catch((it) => it);
    expect(error).toMatchObject({ code: "model", retryable: false, hint: expect.stringContaining(variable) });
    expect(error.message).toContain("provided: [key]");
    expect(server.requests).toHaveLength(1);
  });
});

test("a stall falls back to the next model", async () => {
  const { server, startRun } = await setUp(two, { timings: { idleMs: 1500, backoffMs: [] } });
  server.fail("groq/a", stall());
  const run = startRun();
  await run.turn();
  expect(run.switches).toEqual([{ from: "groq/a", to: "mistral/b", reason: "stalled" }]);
});

test.each([
  ["rate limited", rateLimited(500_000)],
  ["rate limited", rateLimited(15)],
  ["rate limited", httpError(402, "In flight.", { "retry-after": "30" })],
  [
    "rate limited",
    httpError(429, [{ error: { code: 429, message: "Quota", details: [{ quotaId: "RequestsPerDay" }] } }]),
  ],
  ["out of quota", outOfQuota()],
  ["out of quota", streamError({ code: 402, message: "Pay." })],
  ["out of quota", httpError(400, "Your credit balance is too low")],
  ["out of quota", httpError(429, { error: { details: { error_code: "enforced_spend_limit_reached" } } })],
  ["out of quota", httpError(500, "insufficient balance (1008)")],
  ["key refused", httpError(400, [{ error: { code: 400, message: "API key not valid." } }])],
  ["unknown model", httpError(404)],
  ["unknown model", httpError(400, { object: "error", message: "Invalid model: a", type: "invalid_model" })],
])("%s (%#): only the first of 20 runs sends a request", async (reason, fault) => {
  const { server, startRun, asked } = await setUp(two);
  server.fail("groq/a", fault);
  const runs = Array.from({ length: 20 }, () => startRun());
  for (const run of runs) expect((await run.turn()).model).toBe("mistral/b");
  expect(asked().filter((it) => it === "groq")).toHaveLength(1);
  expect(runs[0].switches).toEqual([{ from: "groq/a", to: "mistral/b", reason }]);
  expect(runs[19].notices).toEqual([expect.stringMatching(`^Skipped groq/a until .* UTC: ${reason}`)]);
});

test("requests that fail side by side make one switch", async () => {
  const { server, startRun } = await setUp(two);
  server.fail("groq/a", outOfQuota());
  const run = startRun();
  const request = { system: "Be brief.", tools: [], messages: run.messages };
  const replies = await Promise.all([1, 2, 3].map(() => run.models.complete(request, new AbortController().signal)));
  expect(replies.map(({ model }) => model)).toEqual(Array(3).fill("mistral/b"));
  expect(run.switches).toHaveLength(1);
});

test("new runs return to a model after its cool-down, and a run under way stays", async () => {
  const { server, startRun, shared } = await setUp(two);
  server.fail("groq/a", rateLimited(600), 1);
  server.script("", call("read"));
  const run = startRun();
  await run.turn();
  for (const cooldown of Object.values(shared)) cooldown.until = Date.now() - 1;
  expect((await startRun().turn()).model).toBe("groq/a");
  expect((await run.turn()).model).toBe("mistral/b");
});

test("with every model cooling, the answer is the earliest end, an hour away at most", async () => {
  const { server, startRun } = await setUp([...two, "xai/c"]);
  server.fail("groq/a", rateLimited(900_000));
  server.fail("mistral/b", rateLimited(500_000));
  server.fail("xai/c", httpError(401));
  const before = Date.now();
  const { kind, until } = await startRun().turn();
  expect(kind).toBe("cooling");
  expect(until).toBeGreaterThanOrEqual(before + 3_600_000);
  expect(until).toBeLessThanOrEqual(Date.now() + 3_600_000);
});

test("a model that another run found broken is never waited for, and works once mended", async () => {
  const { server, startRun } = await setUp(["groq/a"]);
  const mend = server.fail("groq/a", outOfQuota());
  await expect(startRun().turn()).rejects.toThrow("out of quota");
  await expect(startRun().turn()).rejects.toThrow("out of quota");
  mend();
  expect((await startRun().turn()).kind).toBe("reply");
});

test.each([400, 403])("one run's %i does not keep other runs from the model", async (status) => {
  const { server, startRun } = await setUp(two);
  server.fail("groq/a", httpError(status), 1);
  expect((await startRun().turn()).model).toBe("mistral/b");
  expect((await startRun().turn()).model).toBe("groq/a");
});

test("an edited history is reported as rejected, and a second rejection moves on", async () => {
  const { server, startRun } = await setUp(["anthropic/claude-fable-5-1", "groq/b"]);
  server.script("", call("read"));
  const run = startRun();
  await run.turn();
  run.messages[0].text = "edited";
  expect(await run.turn()).toEqual({
    kind: "history-rejected",
    detail: expect.stringContaining("different conversation"),
  });
  expect((await run.turn()).model).toBe("groq/b");
});

test("a task too large for one model goes to the next, while a long history is compacted", async () => {
  const { server, startRun, shared } = await setUp(two);
  server.limit("groq/a", { contextWindow: 8000 });
  server.script("", call("read"));
  const long = { role: "user", text: "x".repeat(40_000) };
  const large = startRun({ messages: [long] });
  expect((await large.turn()).model).toBe("mistral/b");
  expect([large.switches[0].reason, shared]).toEqual(["context window too small", {}]);

  const grown = startRun();
  await grown.turn();
  grown.messages.push(long);
  expect((await grown.turn()).kind).toBe("overflow");
});

test("a run that waits for a server which it cannot reach names the address's setting", async () => {
  const { server, startRun } = await setUp(["ollama/a"]);
  server.script("", cutOff("reset"));
  expect((await startRun().turn()).detail).toMatch(/^ollama\/a: connection failed.*OLLAMA_BASE_URL/);
});

test("a refused effort is dropped with a notice", async () => {
  const { server, startRun } = await setUp(["groq/a"]);
  server.script("", ({ body }) =>
    body.reasoning_effort ? httpError(400, "Model does not support parameter reasoningEffort.") : say("Hi"),
  );
  const run = startRun({ agent: { reasoningEffort: "high" } });
  expect((await run.turn()).message.text).toBe("Hi");
  expect(run.notices).toEqual([expect.stringContaining("reasoning effort")]);
});

test.each([
  ["prompt is too long: 210000 tokens > 200000 maximum", 200_000],
  ["The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)", 1_048_575],
  ["This model's maximum prompt length is 131072 but the request contains 537812 tokens.", 131_072],
  [
    "This model's maximum context length is 32000 tokens. However, you requested 65000 tokens (33000 in the messages, 32000 in the completion).",
    32_000,
  ],
  ["Prompt contains 40000 tokens, too large for model with 32768 maximum context length", 32_768],
  ["Please reduce the length of the messages or completion.", 128_000],
  ["invalid params, context window exceeds limit", 128_000],
  ["the request exceeds the available context size", 128_000],
])("%j is an overflow", async (message, window) => {
  const { server, startRun } = await setUp(["mistral/a"]);
  server.script("", httpError(400, message));
  const run = startRun();
  expect((await run.turn()).kind).toBe("overflow");
  expect([run.models.contextWindow(), server.requests.length]).toEqual([window, 1]);
});

test.each([
  [429, "Request too large for a in organization org-1 on tokens per min (TPM): Limit 12000, Requested 34000."],
  [413, "Request too large for model `a` on tokens per minute (TPM): Limit 12000, Requested 34000, please reduce it."],
  [
    400,
    "This endpoint's maximum context length is 12000 tokens. However, you requested about 34000 tokens (1500 of text input, 500 of tool input, 32000 in the output).",
  ],
  [
    400,
    "'max_tokens' is too large: 32000. This model's maximum context length is 12000 tokens and your request has 2000 input tokens (32000 > 12000 - 2000).",
  ],
])("%i %j lowers the cap", async (status, message) => {
  const { server, startRun } = await setUp(["mistral/a"]);
  server.fail("a", httpError(status, message), 1);
  expect((await startRun().turn()).kind).toBe("reply");
  expect(server.requests.map(({ cap }) => cap)).toEqual([32_000, 3000]);
});

test("fallback works while the cool-down store is down", async () => {
  const down = () => Promise.reject(new Error("down"));
  const { server, startRun } = await setUp(two, { cooldowns: { get: down, set: down } });
  server.fail("groq/a", rateLimited(600));
  expect((await startRun().turn()).model).toBe("mistral/b");
});
