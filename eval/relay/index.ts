import { once } from "node:events";
import { cp, mkdir, readdir, readFile, rename, writeFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { chat } from "../../sim/model/chat.ts";
import { countTokens } from "../../sim/model/usage.ts";
import { hasCode, KodyError, toFailure } from "../../src/errors.ts";
import { ignoring } from "../../src/git/folders.ts";
import { packagePath } from "../../src/paths.ts";
import { parseReply, type RelayReply } from "./reply.ts";
import { type RelayRequest, requestSchema, showRequest } from "./request.ts";

const MODEL = "relay/model";
const POLL_MS = 100;
const KEEP_ALIVE_MS = 5000;
const TOKENS_PER_IMAGE = 1500;
/** Those of a mid-priced hosted model, so that budgets bind as they would in use. */
const PRICES = { input: 3, cachedInput: 0.3, output: 15, contextWindow: 200_000 };

interface Conversation {
  name: string;
  requests: number;
  /** The last request that was answered. */
  answered?: RelayRequest;
}

/** A model provider on loopback that writes each request to a file in `folder`, and waits for a reply beside it. */
export async function startRelay(folder: string) {
  await mkdir(folder, { recursive: true });
  if ((await readdir(folder)).length > 0) {
    throw new KodyError("input", `The relay's folder ${folder} is not empty. Name a new one.`);
  }
  await cp(packagePath("eval/relay/folder"), folder, { recursive: true });
  await writeFile(join(folder, "prices.json"), JSON.stringify({ prices: { [MODEL]: PRICES } }));
  const conversations: Conversation[] = [];

  function conversationOf(request: RelayRequest): Conversation {
    const known = conversations.findLast(({ answered }) => answered && follows(request, answered));
    if (known) return known;
    const opened = { name: String(conversations.length + 1).padStart(2, "0"), requests: 0 };
    conversations.push(opened);
    return opened;
  }

  async function ask(body: unknown, signal: AbortSignal) {
    const request = requestSchema.parse(body);
    const conversation = conversationOf(request);
    const { answered } = conversation;
    const id = `${conversation.name}/${String(++conversation.requests).padStart(3, "0")}`;
    const stem = join(folder, id);
    // The message that follows those of the last request is the reader's own reply.
    const { text, images } = showRequest(request, { id, folder, known: answered ? answered.messages.length + 1 : 0 });
    await mkdir(dirname(stem), { recursive: true });
    for (const [file, bytes] of images) await writeFile(file, bytes);
    await writeFile(`${stem}.request.json`, JSON.stringify(body));
    await writeWhole(`${stem}.request.txt`, text);

    const reply = await replyTo(stem, request, signal).catch(async (error) => {
      await writeFile(`${stem}.closed`, "Kody no longer waits for this reply.\n");
      throw error;
    });
    conversation.answered = request;
    await writeFile(`${stem}.closed`, "Answered.\n");
    const usage = { input: tokensOf(request), cached: answered ? tokensOf(answered) : 0, output: countTokens(reply) };
    const to = { provider: "", strict: false, model: request.model, servedBy: request.model };
    return chat.write(
      { ...to, ...reply, thinking: "", finish: reply.calls.length > 0 ? "calls" : "stop", usage },
      body,
    );
  }

  async function serve(incoming: IncomingMessage, response: ServerResponse) {
    const send = (event: unknown) => response.write(`data: ${event === "[DONE]" ? event : JSON.stringify(event)}\n\n`);
    const hungUp = new AbortController();
    response.on("close", () => hungUp.abort()).writeHead(200, { "content-type": "text/event-stream" });
    // Kody takes minutes of silence for a stalled provider.
    const pinging = setInterval(() => response.write(": waiting\n\n"), KEEP_ALIVE_MS);
    try {
      const { opening, closing } = await ask(await json(incoming), hungUp.signal);
      for (const event of [...opening, ...closing]) send(event);
    } catch (error) {
      send(chat.errorEvent({ code: 400, message: toFailure(error).message }));
    } finally {
      clearInterval(pinging);
      response.end();
    }
  }

  const server = createServer({ keepAliveTimeout: 120_000 }, serve);
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    /** The settings that make it Kody's model. */
    env: {
      KODY_MODEL: MODEL,
      RELAY_BASE_URL: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
      KODY_SERVER_CONFIG: join(folder, "prices.json"),
    },
    async close() {
      server.close().closeAllConnections();
      await writeFile(join(folder, "DONE"), "No more requests will come.\n");
    },
  };
}

function follows({ messages, tools }: RelayRequest, earlier: RelayRequest): boolean {
  const { length } = earlier.messages;
  const isExtended = messages[length]?.role === "assistant" && isDeepStrictEqual(tools, earlier.tools);
  return isExtended && isDeepStrictEqual(messages.slice(0, length), earlier.messages);
}

function tokensOf({ messages, tools }: RelayRequest): number {
  const parts = messages.flatMap(({ content }) => content);
  const words = [tools, parts.map(({ text }) => text), messages.map(({ tool_calls }) => tool_calls)];
  return countTokens(words) + TOKENS_PER_IMAGE * parts.filter(({ image_url }) => image_url).length;
}

/** A reply that cannot be read is moved aside, with the reason beside it, and the wait goes on. */
async function replyTo(stem: string, { tools }: RelayRequest, signal: AbortSignal): Promise<RelayReply> {
  for (let before: string | undefined; ; await delay(POLL_MS, undefined, { signal })) {
    const written = (await readFile(`${stem}.reply.txt`, "utf8").catch(ignoring("ENOENT"))) || undefined;
    // A file that is still being written must not count.
    const isSettled = written === before;
    before = written;
    if (written === undefined || !isSettled) continue;
    try {
      return parseReply(written, tools);
    } catch (error) {
      if (!hasCode(error, "input")) throw error;
      await rename(`${stem}.reply.txt`, `${stem}.refused.txt`);
      await writeWhole(`${stem}.error.txt`, `${error.message}\nNothing was sent. Write the reply again.\n`);
    }
  }
}

async function writeWhole(file: string, text: string): Promise<void> {
  await writeFile(`${file}.part`, text);
  await rename(`${file}.part`, file);
}
