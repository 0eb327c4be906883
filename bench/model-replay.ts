// Takes recorded streams through Kody's adapters, and counts differences from an independent reading.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { isDeepStrictEqual } from "node:util";
import { parseRepoConfig } from "../src/config/repo-config.ts";
import { serverConfigSchema } from "../src/config/server-config.ts";
import { createModelCatalog } from "../src/models/index.ts";
import type { Message } from "../src/models/types.ts";
import { type Reading, read } from "./model-replay/reading.ts";
import { type Recording, recordingsIn } from "./model-replay/recordings.ts";

const folders = process.argv.slice(2);
if (folders.length === 0) throw new Error("Usage: script/bench model-replay FOLDER...");

const wire = { reply: "", request: "" };
const server = createServer(async (request, response) => {
  wire.request = await text(request);
  response.writeHead(200, { "content-type": "text/event-stream" }).end(wire.reply);
});
await once(server.listen(0, "127.0.0.1"), "listening");
const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

const providers = { chat: "recorded", responses: "openai", messages: "anthropic" };
const environment = Object.fromEntries(
  Object.values(providers).flatMap((name) => [
    [`${name.toUpperCase()}_BASE_URL`, url],
    [`${name.toUpperCase()}_API_KEY`, "none"],
  ]),
);
const squeezed = (words: string) => words.replace(/\s+/g, "");

async function differences({ protocol, body }: Recording, expected: Reading): Promise<string[]> {
  wire.reply = body;
  const models = createModelCatalog({
    environment: { ...environment, KODY_MODEL: `${providers[protocol]}/model` },
    serverConfig: serverConfigSchema.parse({}),
    cooldowns: { get: async () => ({}), set: async () => {} },
    log: { warn() {} },
    timings: { backoffMs: [] },
  }).select({
    agent: parseRepoConfig("{}").config.agent,
    profile: { name: "implement" },
    onNotice() {},
    onSwitch() {},
    onUnfinished() {},
  });
  const ask = (...messages: Message[]) =>
    models
      .complete({ system: "", tools: [], messages }, new AbortController().signal)
      .catch((error: Error) => ({ kind: "error" as const, detail: error.message }));

  const task: Message = { role: "user", text: "Go." };
  const got = await ask(task);
  if (expected.error) {
    const said = got.kind === "reply" ? got.message.calls[0]?.broken : JSON.stringify(got);
    return said?.includes(expected.error.slice(0, 40)) ? [] : ["error"];
  }
  if (got.kind !== "reply") return [`no reply: ${JSON.stringify(got).slice(0, 120)}`];
  const { message, finish, usage } = got;
  await ask(task, message, { role: "user", text: "Go on." });
  const same = {
    text: finish === "refusal" || squeezed(message.text) === squeezed(expected.text),
    calls: isDeepStrictEqual(
      message.calls.map((call) => [call.name, call.arguments]),
      expected.calls.map(({ name, json }) => [name, JSON.parse(json || "{}")]),
    ),
    reasoning: expected.reasoning.every((part) => wire.request.includes(JSON.stringify(part).slice(1, -1))),
    finish: finish === expected.finish,
    usage:
      // Where a provider counts nothing, Kody estimates.
      !expected.usage?.input ||
      isDeepStrictEqual({ input: usage.input, cached: usage.cached, output: usage.output }, expected.usage),
  };
  return Object.entries(same).flatMap(([aspect, isSame]) => (isSame ? [] : aspect));
}

const counts = { right: 0, wrong: 0, unasked: 0 };
for (const folder of folders) {
  for await (const recording of recordingsIn(folder)) {
    const expected = read(recording);
    const found = expected.unasked ? [] : await differences(recording, expected);
    counts[expected.unasked ? "unasked" : found.length > 0 ? "wrong" : "right"]++;
    if (found.length > 0) console.log(`${recording.name}: ${found.join(", ")}`);
  }
}
console.log(`${counts.right} of ${counts.right + counts.wrong} streams are read rightly.`);
console.log(`${counts.unasked} more use features that Kody never asks for.`);
server.closeAllConnections();
server.close();
process.exitCode = counts.wrong > 0 || counts.right === 0 ? 1 : 0;
