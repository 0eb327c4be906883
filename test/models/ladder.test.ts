import { expect, test } from "vitest";
import { parseRepoConfig } from "../../src/config/repo-config.ts";
import { ladderOf, repairEffort } from "../../src/models/ladder.ts";

const selection = (agent, flag = undefined) => ({
  agent: parseRepoConfig(JSON.stringify({ agent })).config.agent,
  profile: { name: "implement" },
  flag,
});
const rungs = (agent, flag = undefined) =>
  ladderOf(selection(agent, flag)).map(({ model, effort }) => [model, effort].filter(Boolean).join(" ") || "usual");

test("a ladder starts on its first entry, unless it only says where to go from the usual choice", () => {
  expect(rungs({ escalate: ["a/cheap Low", " HIGH ", "b/dear, c/dear"] })).toEqual([
    "a/cheap low",
    "a/cheap high",
    "b/dear, c/dear",
  ]);
  expect(rungs({ model: "b/dear", escalate: ["a/cheap", "b/dear"] })).toEqual(["a/cheap", "b/dear"]);
  expect(rungs({ model: "a/cheap", escalate: ["b/mid", "b/dear"] })).toEqual(["usual", "b/mid", "b/dear"]);
  expect(rungs({ model: "a/one", escalate: ["low", "high"] })).toEqual(["low", "high"]);
  expect(rungs({ reasoningEffort: "low", escalate: ["medium", "high"] })).toEqual(["usual", "medium", "high"]);
  expect(rungs({ escalate: ["b/dear"] })).toEqual(["usual", "b/dear"]);
  expect(rungs({ escalate: ["a/cheap", "b/dear"] }, "c/mine")).toEqual(["usual"]);
  for (const entry of ["", "opus", "a/b highest", "low high"])
    expect(() => rungs({ escalate: [entry] })).toThrow(/agent\.escalate\[0\].*is no model and no effort/);
});

test.each([
  ["openai/gpt-5.2", undefined, "high"],
  ["anthropic/claude-haiku-4-5", undefined, "high"],
  ["anthropic/claude-sonnet-4-6", undefined, undefined],
  ["anthropic/claude-sonnet-5-5", undefined, "xhigh"],
  ["openai/gpt-4.1", undefined, undefined],
  ["groq/llama-3.3-70b", undefined, undefined],
  ["local/qwen", "low", "high"],
  ["openai/gpt-5.2", "off", undefined],
  ["openai/gpt-5.2", "max", undefined],
])("a repair by %s, set to %s, has the effort %s", (model, reasoningEffort, raised) => {
  expect(repairEffort(selection({ reasoningEffort }), model)).toBe(raised);
});
