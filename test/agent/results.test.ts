import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { jsonObjectsIn } from "../../src/agent/json-in-text.ts";
import { parseMarkerReply } from "../../src/profile/original/replies.ts";
import { call, setUp, submit, submitted, TASK, tool } from "./support.ts";

describe("submit", () => {
  test("errors go back by field three times, and the fourth miss fails the run", async () => {
    const bad = call("submit", { summary: 7 });
    const mended = setUp([bad, bad, bad, submit()]);
    expect(await mended.run()).toEqual(submitted());
    expect(mended.results()[0].output).toMatch(/- summary: .*expected string/);

    const hopeless = setUp(() => bad);
    await expect(hopeless.run()).rejects.toMatchObject({ code: "agent", message: expect.stringMatching(/summary:/) });
    expect(hopeless.results()).toHaveLength(4);
  });

  test("harmless slips are forgiven, and the history keeps what the model wrote", async () => {
    const resultSchema = {
      type: "object",
      properties: {
        findings: { type: "array", items: { type: "object", properties: { line: { type: "integer" } } } },
        tags: { type: "array", items: { type: "string" } },
        note: { type: "string" },
      },
    };
    const input = () => ({ findings: [{ line: "12" }, { line: null }], tags: '["a"]', note: null });
    const agent = setUp([call("submit", input())], { resultSchema });
    expect((await agent.run()).result).toEqual({ findings: [{ line: 12 }, {}], tags: ["a"] });
    expect(agent.conversation.messages[1].calls[0].arguments).toEqual(input());
  });

  test.each([
    ["DONE\nCOMMIT_MSG: fix: add\nPR_SUMMARY:\nIt adds.", { summary: "It adds.", commitMessage: "fix: add" }],
    ["```\r\n**DONE**\r\nPR_SUMMARY: It adds.\r\n```", { summary: "It adds." }],
    ["Done.\nIt adds.", { summary: "Done.\nIt adds." }],
    ["The log said\n\nFAILED: x", { summary: "The log said\n\nFAILED: x" }],
  ])("markers count in a summary that opens with one: %j", async (summary, result) => {
    expect(await setUp([submit(summary)], { resultFromText: parseMarkerReply }).run()).toMatchObject({ result });
  });

  test("beside other calls, it counts only if they succeeded", async () => {
    const tools = [tool("pass", async () => "ok"), tool("fail", () => Promise.reject(new Error("no match")))];
    const script = [
      [submit("early"), call("fail")],
      [submit(), call("pass")],
    ];
    const agent = setUp(script, { tools });
    expect(await agent.run()).toEqual(submitted());
    expect(agent.results().map(({ isError }) => isError)).toEqual([true, true, false, false]);
  });

  test("a message that arrives meanwhile keeps the loop going", async () => {
    const early = () => agent.inbox.push({ key: "comment:1", text: "Also the tax." }) && submit("early");
    const agent = setUp([early, submit()]);
    expect(await agent.run()).toEqual(submitted());
    expect(agent.requests[1].messages.at(-1)).toEqual({ role: "user", text: "Also the tax." });
  });

  test("a schema that cannot be used fails before any request", async () => {
    const agent = setUp([], { resultSchema: { type: "object", properties: { a: { $ref: "#/nowhere" } } } });
    await expect(agent.run()).rejects.toMatchObject({ code: "profile" });
    expect(agent.requests).toEqual([]);
  });
});

test("a question and a repair round go on in the same conversation", async () => {
  const agent = setUp([call("ask", { question: "Round up?" }), submit("first"), submit("second")]);
  const answered = [...TASK, { key: "answer", text: "Yes." }];
  for (const _ of [1, 2]) expect(await agent.run()).toEqual({ kind: "asked", question: "Round up?" });
  for (const _ of [1, 2]) expect(await agent.run(answered)).toEqual(submitted("first"));
  expect(await agent.run([...answered, { key: "repair:1", text: "Tests fail." }])).toEqual(submitted("second"));
  expect(agent.conversation.turns).toBe(3);
});

test("ask is no tool where the profile does not allow it", async () => {
  const agent = setUp([call("ask", { question: "?" }), submit()], { mayAsk: false });
  expect(await agent.run()).toEqual(submitted());
  expect(agent.results()[0].output).toBe('There is no tool "ask". The tools are: submit.');
});

describe("a reply in text", () => {
  test.each([
    '\uFEFF{"summary":"a } b"}',
    'Here:\r\n```json\r\n{\r\n  "summary": "a } b"\r\n}\r\n```\r\nBye {',
    'A 5" draft {"summary":"old"} if (x) { then {"summary":"a } b"} and I set {"strict":true}',
    '<tool_call>{"name":"submit","arguments":{"summary":"a } b"}}</tool_call>',
  ])("gives its JSON: %j", async (text) => {
    expect(await setUp([text]).run()).toEqual(submitted("a } b"));
  });

  test("any object is found again in any prose without quotes", () => {
    const prose = fc.string().map((text) => text.replaceAll('"', ""));
    fc.assert(
      fc.property(prose, fc.dictionary(fc.string(), fc.jsonValue()), prose, (before, object, after) => {
        const json = JSON.stringify(object);
        expect([...jsonObjectsIn(before + json + after)].map((found) => JSON.stringify(found))).toContain(json);
      }),
      { seed: 1 },
    );
  });

  test("the profile's own reader goes first", async () => {
    const agent = setUp(['DONE {"summary":"json"}'], { resultFromText: () => ({ summary: "own" }) });
    expect(await agent.run()).toEqual(submitted("own"));
  });

  test("JSON that misses the schema gets its errors, and JSON in a cut-off reply is not taken", async () => {
    const agent = setUp(['{"summary":1}', { text: '{"a":{"summary":"part"},', finish: "length" }, submit()]);
    expect(await agent.run()).toEqual(submitted());
    expect(agent.asides()).toEqual([expect.stringContaining("- summary:"), expect.stringContaining("cut off")]);
  });

  test("nudges are bounded, and the error gives the finish reason and the tail", async () => {
    const agent = setUp(["", "Hm.", "", `${"Thinking. ".repeat(200)}All good.`]);
    const error = await agent.run().catch((thrown) => thrown);
    expect(error.code).toBe("agent");
    expect(error.message).toMatch(/finish reason "stop" and ended: .{1,300}All good\.$/);
    expect(agent.asides()).toHaveLength(3);
  });
});

test("a refusal runs nothing and fails the run, which can be tried again", async () => {
  let runs = 0;
  const refusal = { text: "I can't help.", calls: [call("write")], finish: "refusal" };
  const agent = setUp([refusal, submit()], { tools: [tool("write", async () => `${++runs}`)] });
  await expect(agent.run()).rejects.toThrow(/refused.*I can't help/);
  expect(await agent.run()).toEqual(submitted());
  expect(runs).toBe(0);
});
