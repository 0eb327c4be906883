import { expect, test } from "vitest";
import { call, httpError, say } from "../../sim/model/index.ts";
import { oneOfEachProtocol, setUp } from "./support.ts";

/** Long, so that its base64 would show in any count of characters. */
const bytesOf = (id) => Buffer.concat([Buffer.from("\x89PNG", "latin1"), Buffer.alloc(300_000, `${id}-xyz`)]);
const image = (id) => ({ id, name: `${id}.png`, type: "image/png", width: 1500, height: 1000 });
const history = () => [
  { role: "user", text: "the task", images: [image("issue")] },
  { role: "assistant", text: "", calls: [{ id: "c1", name: "read", arguments: {} }] },
  { role: "tool", results: [{ id: "c1", output: "shot", images: [image("shot"), image("lost")], isError: false }] },
];
const loadImage = async (id) => (id === "lost" ? undefined : bytesOf(id));
const ask = ({ models }, messages = history()) =>
  models.complete({ system: "Be brief.", tools: [], messages, loadImage }, new AbortController().signal);

test.each([...oneOfEachProtocol, "mistral/devstral", "openrouter/anthropic/claude-sonnet-4.6", "ollama/qwen3-vl"])(
  "%s gets the images of messages and of results, and none is counted as text",
  async (spec) => {
    const { server, startRun } = await setUp([spec]);
    server.script("the task", { ...say("Seen."), usage: spec.startsWith("ollama") ? { input: 900 } : null });
    const reply = await ask(startRun());
    expect(server.requests).toHaveLength(1);
    const [{ images, results }] = server.requests;
    expect(images.map(({ bytes }, at) => bytes.equals(bytesOf(["issue", "shot"][at])))).toEqual([true, true]);
    expect(results[0].output).toContain("[Image left out (lost.png): it is no longer stored.]");
    expect(reply.kind).toBe("reply");
    expect(reply.usage.input).toBeLessThan(4500);
    if (!spec.startsWith("ollama")) expect(reply.usage.input).toBeGreaterThan(4000);
  },
);

test.each([
  [400, "this model does not support image input"],
  [404, "No endpoints found that support image input"],
  [500, "image input is not supported"],
  [422, "Input should be a valid string"],
])("a fallback that answers an image with %i %s gets a line of text from then on", async (status, message) => {
  const { server, startRun, shared } = await setUp(["anthropic/claude-sonnet-4-6", "acme/coder"]);
  server.fail("claude-sonnet-4-6", httpError(529));
  server.limit("acme/coder", { refusesImages: { status, message } });
  server.script("the task", call("read"));
  const run = startRun();
  expect([(await ask(run)).kind, (await ask(run)).kind]).toEqual(["reply", "reply"]);
  const sent = server.requests.filter(({ provider }) => provider === "acme");
  expect(sent.map(({ images }) => images.length)).toEqual([2, 0, 0]);
  expect(sent[2].prompt).toContain("[Image left out (issue.png): you take no images");
  expect(run.notices.filter((notice) => notice.includes("refused the images"))).toHaveLength(1);
  expect(Object.keys(shared)).toHaveLength(1);
});

test("a refusal that is not about the images leaves the model its sight", async () => {
  const { server, startRun } = await setUp(["acme/coder"]);
  server.fail("coder", httpError(400, "Invalid history."), 2);
  server.script("the task", call("read"));
  const run = startRun();
  expect([(await ask(run)).kind, (await ask(run)).kind]).toEqual(["history-rejected", "reply"]);
  expect(server.requests.map(({ images }) => images.length)).toEqual([2, 0, 2]);
});
