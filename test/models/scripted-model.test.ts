import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { afterAll, expect, test } from "vitest";
import { call, calls, say, startModel } from "../../sim/model/index.ts";

const server = await startModel();
afterAll(() => server.close());
server.script("", say("An older script."));
server.script("task", [calls(say("Reading."), call("read", { path: "a" }))]);

const user = { role: "user", content: "task" };
const called = ({ id = "abcdefghi", json = "{}", ...fields } = {}) => [
  user,
  { role: "assistant", tool_calls: [{ id, type: "function", function: { name: "read", arguments: json } }], ...fields },
  { role: "tool", tool_call_id: id, content: "ok" },
];
const thought = {
  role: "assistant",
  content: [
    { type: "thinking", thinking: "a", signature: "b" },
    { type: "text", text: "c" },
  ],
};

test.each([
  ["groq", { messages: called().slice(0, 2) }, "No tool output"],
  ["groq", { messages: [user, called()[2]] }, "No tool call"],
  ["groq", { messages: called({ json: '{"a":' }) }, "valid JSON"],
  ["groq", { messages: called({ reasoning_content: "" }) }, "unsupported"],
  ["deepseek", { messages: called() }, "must be passed back"],
  ["gemini", { messages: called() }, "thought_signature"],
  ["mistral", { messages: called({ id: "call_1" }) }, "must match"],
  ["mistral", { messages: [...called(), user] }, "after role 'tool'"],
  ["mistral", { messages: [user], max_completion_tokens: 9 }, "max_completion_tokens"],
  ["anthropic", { messages: [user] }, "max_tokens"],
  ["anthropic", { messages: [user, thought, user], max_tokens: 9 }, "signature"],
  ["anthropic", { messages: [{ role: "user", content: " " }], max_tokens: 9 }, "non-whitespace"],
  ["openai", { input: [user, { type: "reasoning", id: "rs_1", encrypted_content: "x" }] }, "could not be verified"],
])("as %s it refuses a bad request (%#)", async (provider, body, message) => {
  const path = { anthropic: "messages", openai: "responses" }[provider] ?? "chat/completions";
  const response = await fetch(`${server.url}/${provider}/v1/${path}`, {
    method: "POST",
    headers: { authorization: `Bearer ${server.env(provider)[`${provider.toUpperCase()}_API_KEY`]}` },
    body: JSON.stringify({ model: "m", ...body }),
  });
  expect([400, 422]).toContain(response.status);
  expect(await response.text()).toContain(message);
});

test("the providers' own SDKs assemble its streams", async () => {
  const openai = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "any" });
  const anthropic = new Anthropic({ baseURL: server.url, apiKey: "any" });
  const chat = await openai.chat.completions.stream({ model: "m", messages: [user] }).finalChatCompletion();
  const response = await openai.responses.stream({ model: "m", input: "task" }).finalResponse();
  const message = await anthropic.messages.stream({ model: "m", max_tokens: 99, messages: [user] }).finalMessage();
  const named = { name: "read", arguments: '{"path":"a"}' };
  expect(chat.choices[0].message).toMatchObject({ content: "Reading.", tool_calls: [{ function: named }] });
  expect(response.output).toMatchObject([{ content: [{ text: "Reading." }] }, named]);
  expect(message.content).toMatchObject([{ text: "Reading." }, { name: "read", input: { path: "a" } }]);
});
