import { expect, test } from "vitest";
import { call, submit } from "../../sim/model/index.ts";
import { useEngine } from "../support/engine.ts";
import { done, fixBug, green, held, write } from "../support/project.ts";

const engine = useEngine();

const tried = ({ text }) => /\*\*Tried:\*\* (.*)/.exec(text)?.[1].replace(/\$[\d.]+/g, "$");
const breakIt = write("src/total.js", "export const total = (a, b) => a * b;\n");
const mendIt = write("src/total.js", "export const total = (a, b) => b + a;\n");

test("a run climbs when its agent gives up, loops and leaves the gates red, and keeps its rung over a restart", async () => {
  const escalate = ["groq/cheap", "groq/mid low", "high", "groq/dear"];
  const looping = Array(5).fill(call("read", { path: "src/total.js" }));
  const mending = held(mendIt);
  const turns = [submit({ summary: "Too hard.", blocked: true }), ...looping, breakIt, done, done, mending, done];
  const thread = await engine.issue({ turns, files: green, config: { agent: { escalate } } });
  await thread.comment("@kody implement");
  await mending.reached;
  await engine.restart();
  mending.release();

  expect(tried(await thread.ended())).toMatchInlineSnapshot(
    `"\`groq/cheap\` (1 turn, $) until it gave up, then \`groq/mid\` at low effort (5 turns, $) until it went round in circles, then \`groq/mid\` at high effort (3 turns, $) until the gates stayed red, then \`groq/dear\` (2 turns, $)."`,
  );
  expect((await thread.pull()).draft).toBe(false);
  const asked = thread.modelRequests.map(({ model, body }) => `${model} ${body.reasoning_effort ?? ""}`.trim());
  expect(asked).toEqual(["cheap", ...Array(5).fill("mid low"), ...Array(3).fill("mid high"), "dear", "dear", "dear"]);
  expect(JSON.stringify(thread.modelRequests.at(-1).messages)).toContain("The repairs so far have failed.");
});

test("with no ladder, a repair raises the effort", async () => {
  const config = { agent: { reasoningEffort: "low" } };
  const thread = await engine.issue({ turns: [breakIt, done, mendIt, done], files: green, config });
  expect(tried(await thread.run())).toMatchInlineSnapshot(
    `"\`groq/llama-3.3-70b-versatile\` (2 turns, $) until a gate failed, then \`groq/llama-3.3-70b-versatile\` at high effort (2 turns, $)."`,
  );
  expect(thread.modelRequests.map(({ body }) => body.reasoning_effort)).toEqual(["low", "low", "high", "high"]);
});

test("work that passes on the first rung stays there", async () => {
  const thread = await engine.issue({
    turns: [fixBug, done],
    config: { agent: { escalate: ["groq/cheap", "groq/dear"] } },
  });
  expect(tried(await thread.run())).toBeUndefined();
  expect(thread.modelRequests.map(({ model }) => model)).toEqual(["cheap", "cheap"]);
});
