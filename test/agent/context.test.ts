import fc from "fast-check";
import { expect, test } from "vitest";
import { clip } from "../../src/agent/text.ts";
import { KodyError } from "../../src/errors.ts";
import { call, isSummaryRequest, setUp, submit, submitted, TASK, tokensOf, tool } from "./support.ts";

const overflow = { kind: "overflow", detail: "prompt is too long" };
const rejected = { kind: "history-rejected", detail: "bad signature" };
const tools = [tool("read", async ({ n, size = 3000 }) => `file ${n}\n`.padEnd(size, "some code "), true)];
const read = (n, size) => call("read", { n, size });

/** A model with a real window, which reads `turns` files and submits. */
function longRun({ turns, actual, window, summarise = () => "My notes.", usage, size = () => 3000 }) {
  let turn = 0;
  const counts = { overflows: 0 };
  const agent = setUp(
    (request) => {
      if (tokensOf(request) > actual) return ++counts.overflows && overflow;
      if (isSummaryRequest(request)) return summarise(request);
      if (++turn === 20) agent.inbox.push({ key: "comment", text: "Keep the API." });
      return { calls: [turn < turns ? read(turn, size(turn)) : submit()], usage };
    },
    { tools, window },
  );
  return { ...agent, counts };
}

test("300 turns finish in a 32,000-token window, with few restarts and no overflow", async () => {
  const agent = longRun({ turns: 300, actual: 32_000, window: 32_000, size: (turn) => (turn % 25 ? 3000 : 500_000) });
  expect(await agent.run()).toEqual(submitted());
  expect(agent.counts.overflows).toBe(0);
  expect(agent.restarts().length).toBeLessThan(16);
  expect(agent.charges).toHaveLength(300 + agent.restarts().length);
  for (const kept of ["Fix the cart total.", "Keep the API.", "My notes.", "+the diff", "Result: file "]) {
    expect(agent.restarts().at(-1).text).toContain(kept);
  }

  const sent = agent.requests.filter((request) => !isSummaryRequest(request)).map((each) => JSON.stringify(each));
  const breaks = sent.slice(1).filter((request, at) => !request.startsWith(sent[at].slice(0, -2)));
  expect(breaks).toHaveLength(agent.restarts().length);
});

test.each([
  ["an unknown window is learned", { actual: 32_000 }, 1],
  ["a window smaller than listed is learned", { actual: 16_000, window: 200_000 }, 1],
  ["a tiny window is enough", { actual: 4096, window: 4096 }, 0],
  ["a tiny unknown window is enough", { actual: 4096 }, 3],
  ["usage is estimated where none is reported", { actual: 32_000, window: 32_000, usage: noUsage() }, 0],
])("%s", async (_, options, overflows) => {
  const agent = longRun({ turns: 150, ...options });
  expect(await agent.run()).toEqual(submitted());
  expect(agent.counts.overflows).toBeLessThanOrEqual(overflows);
});

function noUsage() {
  return { input: 0, cached: 0, output: 0, usd: null };
}

test.each([
  ["is refused", ({ tools }) => (tools.length > 0 ? rejected : Promise.reject(new KodyError("model", "403")))],
  ["has no text", () => ""],
  ["is answered with a call", () => ({ text: "Next file.", calls: [read(0)] })],
])("when the request for a summary %s, a digest serves", async (_, summarise) => {
  const agent = longRun({ turns: 70, actual: 32_000, window: 32_000, summarise });
  expect(await agent.run()).toEqual(submitted());
  const [first, second] = agent.restarts().map(({ summary }) => summary.split("\n"));
  expect(first[0]).toBe("- read");
  expect(second.length).toBeGreaterThan(first.length);
});

test("a model that goes on calling tools writes its summary from a transcript without them", async () => {
  const summarise = (request) => (request.tools.length > 0 ? read(0) : "My notes.");
  const agent = longRun({ turns: 40, actual: 32_000, window: 32_000, summarise });
  await agent.run();
  expect(agent.restarts().map(({ summary }) => summary)).toEqual(["My notes."]);
});

test("credit that runs out at a compaction leaves the history for the retry", async () => {
  let summarise = (): unknown => Promise.reject(new KodyError("model", "out of quota"));
  const agent = longRun({ turns: 40, actual: 32_000, window: 32_000, summarise: () => summarise() });
  await expect(agent.run()).rejects.toThrow("out of quota");
  summarise = () => "My notes.";
  expect(await agent.run()).toEqual(submitted());
  expect(agent.restarts().map(({ summary }) => summary)).toEqual(["My notes."]);
});

test("a rate limit at a compaction is waited out, and the model then writes its notes", async () => {
  const cooling = { kind: "cooling", until: 1, detail: "rate limited" };
  const answers = [cooling, "My notes."];
  const agent = longRun({ turns: 40, actual: 32_000, window: 32_000, summarise: () => answers.shift() });
  expect(await agent.run()).toEqual(cooling);
  expect(await agent.run()).toEqual(submitted());
  expect(agent.restarts().map(({ summary }) => summary)).toEqual(["My notes."]);
});

test("one overflow restarts with the question, its answer and the latest call", async () => {
  const agent = setUp([call("ask", { question: "Which cart?" }), read(1), overflow, "Notes.", submit()], { tools });
  await agent.run();
  expect(await agent.run([...TASK, { key: "answer", text: "The old one." }])).toEqual(submitted());
  expect(agent.requests.at(-1).messages).toHaveLength(1);
  expect(agent.restarts()[0].text).toMatch(
    /cart total.*Which cart\?.*The old one.*Call: read \{"n":1\}\nResult: file 1/s,
  );
});

test("a message that the model has not seen comes last in a restart, and once", async () => {
  const late = () => agent.inbox.push({ key: "late", text: "Use cents." }) && read(1);
  const agent = setUp([late, overflow, "Notes.", submit()], { tools });
  await agent.run();
  expect(agent.restarts()[0].text.split("Use cents.")).toEqual([expect.any(String), ""]);
});

test.each([0, 30])("an overflow that never ends stops the run, after %i turns", async (turns) => {
  const agent = setUp(() => (agent.conversation.turns < turns ? read(agent.conversation.turns) : overflow), { tools });
  await expect(agent.run()).rejects.toThrow(/does not fit the model's context window.*prompt is too long/);
  expect(agent.requests.length - turns).toBeLessThan(10);
});

test("a rejected history restarts once, from a summary of its plain text", async () => {
  const agent = setUp([read(1), rejected, "Notes.", read(2), submit()], { tools });
  expect(await agent.run()).toEqual(submitted());
  expect(agent.requests[2].messages).toEqual([{ role: "user", text: expect.stringContaining("Result: file 1") }]);

  const always = setUp([read(1), rejected, "Notes.", read(2), rejected], { tools });
  await expect(always.run()).rejects.toThrow(/rejects even a fresh conversation: bad signature/);
});

test("a turn's results share one bound, and the short ones stay whole", async () => {
  const agent = setUp([[read(1, 90_000), read(2, 500), read(3, 90_000)], submit()], { tools, window: 8000 });
  await agent.run();
  const [first, short, last] = agent.results().map(({ output }) => output.length);
  expect(short).toBe(500);
  expect(first + short + last).toBeLessThanOrEqual(3600);
  expect(Math.min(first, last)).toBeGreaterThan(1500);
});

test("clipping keeps to its size and splits no character", () => {
  fc.assert(
    fc.property(fc.string({ unit: "grapheme", size: "medium" }), fc.integer({ min: 20, max: 200 }), (text, size) => {
      const clipped = clip(text, size);
      const [head, tail = ""] = clipped.split("\n[… cut …]\n");
      expect(Buffer.byteLength(clipped)).toBeLessThanOrEqual(size);
      expect(clipped.isWellFormed() && text.startsWith(head) && text.endsWith(tail)).toBe(true);
    }),
    { seed: 1 },
  );
});
