import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { z } from "zod";
import { chat } from "./chat.ts";
import { readImages } from "./images.ts";
import { messages } from "./messages.ts";
import { responses } from "./responses.ts";
import { type Framing, routeOf } from "./routes.ts";
import { type Answer, call, type HttpError, type Outcome, type SeenRequest, say, type Turn } from "./script.ts";
import { countTokens, createPromptCache, inputTokens } from "./usage.ts";
import { demand, Refusal, randomId, type Wire, type WireEvent } from "./wire.ts";

export * from "./script.ts";

export interface ModelLimits {
  contextWindow?: number;
  maxOutput?: number;
  /** What it answers to a request with an image, if it takes none. */
  refusesImages?: { status: number; message: string };
}

/** Wherever a model is named, `provider/model` and the bare model both work. */
export interface ScriptedModel {
  /** `${url}/v1` takes any key and any client. `${url}/<provider>/v1` is as strict as that provider. */
  url: string;
  requests: SeenRequest[];
  /** The requests whose prompt contains `match`. */
  requestsFor(match: string): SeenRequest[];
  /** How many connections clients have opened. */
  connections(): number;
  /** The settings that point Kody at this server for one provider, known or not. */
  env(provider: string): Record<string, string>;
  /**
   * Answers conversations whose prompt contains `match`. The latest such script wins.
   * A list is indexed by the assistant turns in the history, so a resumed or switched run goes on rightly.
   */
  script(match: string, turns: Turn[] | Turn): void;
  /** Answers a model's next `times` requests, or all of them, ahead of any script. Returns the way to end that. */
  fail(model: string, fault: Turn, times?: number): () => void;
  limit(model: string, limits: ModelLimits): void;
  /** Forgets all requests, scripts, faults and limits. */
  reset(): void;
  close(): Promise<void>;
}

const wires = { chat, responses, messages };
const bodySchema = z.looseObject({ model: z.string(), stream: z.boolean().optional() });

function sendJson(response: ServerResponse, status: number, body: object, headers?: HttpError["headers"]): void {
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

function sendAnswer(response: ServerResponse, framing: Framing, request: SeenRequest, answer: Answer, cached: number) {
  const wire = wires[request.protocol];
  const { provider, model, body } = request;
  const { text = "", thinking = `Thinking about turn ${request.turn}.`, breaks } = answer;
  const calls = (answer.calls ?? []).map(({ name, arguments: args }) => ({
    name,
    json: typeof args === "string" ? args : JSON.stringify(args),
  }));
  const input = answer.usage?.input ?? inputTokens(request);
  const counted = { input, cached: Math.min(cached, input), output: countTokens([text, calls]), ...answer.usage };
  const usage = answer.usage === null ? null : counted;
  const finish = answer.finish ?? (calls.length > 0 ? "calls" : "stop");
  const to = { provider, model, strict: provider !== "" };
  const streamed = wire.write(
    { ...to, servedBy: answer.servedBy ?? model, text, thinking, calls, finish, usage },
    body,
  );
  if (!body.stream) {
    sendJson(response, 200, streamed.whole);
    return;
  }
  const frames = (...events: WireEvent[]) => Buffer.concat(events.map(framing.frame));
  const opening = frames(...streamed.opening);
  response.writeHead(200, { "content-type": framing.contentType });
  if (breaks === "stall") response.write(opening);
  else if (breaks === "reset") response.write(opening, () => response.destroy());
  else if (breaks === "close") response.end(opening);
  else if (breaks === "error") response.end(frames(...streamed.opening, wire.errorEvent(answer.error)));
  else if (answer.goesOnAfter) {
    response.write(opening);
    void answer.goesOnAfter.then(() => response.end(frames(...streamed.closing)));
  } else if (!answer.thinksMs) response.end(frames(...streamed.opening, ...streamed.closing));
  else {
    const keepAlive = request.protocol === "messages" ? frames({ type: "ping" }) : ": PROCESSING\n\n";
    const pinging = setInterval(() => response.write(keepAlive), 10);
    setTimeout(() => {
      clearInterval(pinging);
      response.end(frames(...streamed.opening, ...streamed.closing));
    }, answer.thinksMs);
  }
}

/** With no script, a lone tool is a client checking that calls work. */
function unscripted({ tools, turn }: SeenRequest): Answer {
  const [tool] = tools;
  return tool && tools.length === 1 && turn === 0 ? call(tool.name) : say("No script matches this conversation.");
}

/** A scripted model on loopback that speaks Chat Completions, Responses and Messages. */
export async function startModel({ port = 0, record = true } = {}): Promise<ScriptedModel> {
  const secret = randomId("", 24);
  const keyOf = (provider: string) => `sk-${provider}-${secret}`;
  const requests: SeenRequest[] = [];
  const scripts: { match: string; turns: Turn[] | Turn }[] = [];
  const faults: { model: string; fault: Turn; left: number }[] = [];
  const limits = new Map<string, ModelLimits>();
  const cachedTokens = createPromptCache();
  let connections = 0;

  const limitsOf = ({ provider, model }: SeenRequest) => limits.get(`${provider}/${model}`) ?? limits.get(model) ?? {};

  /** Ollama takes input of any length, and reads only what fits. */
  function asRead(answer: Answer, request: SeenRequest): Answer {
    const { contextWindow = Infinity } = limitsOf(request);
    return inputTokens(request) > contextWindow ? { ...answer, usage: { input: contextWindow } } : answer;
  }

  function admit(request: SeenRequest, wire: Wire): void {
    const { provider, model, headers, body } = request;
    const key =
      headers["x-api-key"] ?? /^(?:Bearer |AWS4\S+ Credential=)([^/]*)/.exec(String(headers.authorization))?.[1];
    demand(!provider || key === keyOf(provider), `Incorrect API key provided: ${key}`, 401);
    const conversation = wire.read(body, { provider, model, strict: provider !== "" });
    const history = conversation.messages;
    const firstReply = history.findIndex(({ role }) => role === "assistant");
    const opening = firstReply < 0 ? history : history.slice(0, firstReply);
    const latest = history.findLast(({ role }) => role !== "user");
    Object.assign(request, conversation, {
      images: readImages(request.protocol, body),
      prompt: opening.map((message) => (message.role === "user" ? message.text : "")).join("\n"),
      turn: history.filter(({ role }) => role === "assistant").length,
      results: latest?.role === "tool" ? latest.results : [],
    });
    const { contextWindow, maxOutput = Infinity, refusesImages } = limitsOf(request);
    if (refusesImages && request.images.length > 0) throw new Refusal(refusesImages.message, refusesImages.status);
    const cap = conversation.cap ?? 0;
    demand(
      cap <= maxOutput,
      `max_tokens is too large: ${cap}. This model supports at most ${maxOutput} completion tokens.`,
    );
    const overflow = contextWindow && wire.overflow(inputTokens(request), cap, contextWindow);
    if (overflow && provider !== "ollama") throw new Refusal(overflow);
  }

  async function decide(request: SeenRequest): Promise<Outcome> {
    const names = [request.model, `${request.provider}/${request.model}`];
    const fault = faults.findLast(({ model, left }) => left > 0 && names.includes(model));
    if (fault) fault.left--;
    const turns = fault?.fault ?? scripts.findLast(({ match }) => request.prompt.includes(match))?.turns ?? unscripted;
    let turn = Array.isArray(turns) ? (turns[request.turn] ?? say(`The script has no turn ${request.turn}.`)) : turns;
    while (typeof turn === "function") turn = await turn(request);
    return turn;
  }

  async function serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const time = performance.timeOrigin + performance.now();
    const { url = "" } = incoming;
    const route = routeOf(url);
    if (!route || incoming.method !== "POST") return sendJson(response, 404, { error: { message: "Unknown route." } });
    const { provider, protocol, framing } = route;
    const wire = wires[protocol];
    let request: SeenRequest | undefined;
    try {
      const body = bodySchema.parse(Object.assign({}, await json(incoming), route.fields));
      if (route.countsTokens) return sendJson(response, 200, { input_tokens: countTokens(body) });
      const unread = {
        system: "",
        tools: [],
        messages: [],
        images: [],
        cap: undefined,
        prompt: "",
        turn: 0,
        results: [],
      };
      request = { ...unread, provider, protocol, model: body.model, url, body, headers: incoming.headers, time };
      if (record) requests.push(request);
      admit(request, wire);
      const outcome = await decide(request);
      if ("events" in outcome) {
        response.writeHead(200, { "content-type": framing.contentType });
        return void response.end(Buffer.concat(outcome.events.map(framing.frame)));
      }
      if (!("status" in outcome)) {
        return sendAnswer(response, framing, request, asRead(outcome, request), cachedTokens(request));
      }
      const { status, body: error = `Scripted error ${status}.`, headers } = outcome;
      sendJson(response, status, typeof error === "string" ? wire.errorBody(status, error, provider) : error, headers);
    } catch (error) {
      // A script that throws is answered like a bad request, so that its test fails at once and says why.
      const message =
        error instanceof z.ZodError ? z.prettifyError(error) : error instanceof Error ? error.message : String(error);
      const status = error instanceof Refusal ? error.status : 400;
      if (request) request.rejected = message;
      sendJson(response, status, wire.errorBody(status, message, provider));
    }
  }

  const server = createServer({ keepAliveTimeout: 120_000 }, serve).on("connection", () => connections++);
  await once(server.listen(port, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${z.object({ port: z.number() }).parse(server.address()).port}`;

  return {
    url,
    requests,
    requestsFor: (match) => requests.filter(({ prompt }) => prompt.includes(match)),
    connections: () => connections,
    env(provider) {
      const prefix = provider.toUpperCase().replace(/\W/g, "_");
      const version = provider === "anthropic" || provider === "bedrock" ? "" : "/v1";
      return { [`${prefix}_BASE_URL`]: `${url}/${provider}${version}`, [`${prefix}_API_KEY`]: keyOf(provider) };
    },
    script: (match, turns) => void scripts.push({ match, turns }),
    fail(model, fault, times = Infinity) {
      const entry = { model, fault, left: times };
      faults.push(entry);
      return () => {
        entry.left = 0;
      };
    },
    limit: (model, given) => void limits.set(model, given),
    reset() {
      for (const list of [requests, scripts, faults]) list.length = 0;
      limits.clear();
    },
    async close() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}
