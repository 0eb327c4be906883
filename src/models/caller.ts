import { hash } from "node:crypto";
import type { ServerConfig } from "../config/server-config.ts";
import { unlessAborted } from "../deadline.ts";
import type { Answer, Attempt, Reasoning } from "./adapters/adapter.ts";
import { chat } from "./adapters/chat.ts";
import { eventsOf } from "./adapters/events.ts";
import { readCalls } from "./adapters/history.ts";
import { messages } from "./adapters/messages.ts";
import { responses } from "./adapters/responses.ts";
import { classify, type Fault, ProviderError, whyCallIsUnparsable } from "./classify.ts";
import type { Client } from "./clients/client.ts";
import { imagesOf, imageTokens, Sight } from "./images.ts";
import { priceUsage, type Window, windowOf } from "./prices.ts";
import type { Target } from "./targets.ts";
import { Truncation } from "./truncation.ts";
import { Tuning } from "./tuning.ts";
import type { ModelEvents, ModelRequest, Reply, Usage } from "./types.ts";

const adapters = { chat, responses, messages };

/** A request that fails later than this was being worked on, whatever the error says. */
const WORKING_AFTER_MS = 30_000;
/** The pace at which a model is taken to think unseen. */
const TOKENS_PER_SECOND = 50;
/** So many events open a stream, before the model has written anything. */
const OPENING_EVENTS = 3;
/** A gateway may add a prompt of its own, and an image counts by its size in pixels. */
const LEAST_RESERVED_INPUT = 128_000;

const estimate = (value: unknown) => Math.ceil(JSON.stringify(value).length / 4);
const estimateInput = (request: ModelRequest) => estimate(request) + imageTokens(request.messages.flatMap(imagesOf));

export interface CallerOptions extends Pick<ModelEvents, "onNotice" | "onUnfinished"> {
  target: Target;
  client(): Promise<Client>;
  prices: ServerConfig["prices"];
  idleMs: number;
  reasoning: Reasoning | undefined;
}

/** One model within one run. It repeats a request that only needed adjusting, and counts all that may be billed. */
export class Caller {
  readonly target: Target;
  private readonly tuning: Tuning;
  private readonly sight: Sight;
  private readonly truncation: Truncation | undefined;
  private servedBy: string | undefined;
  /** The size of the last request, if the provider caches, which the next one extends. */
  private likelyCached = 0;

  constructor(private readonly options: CallerOptions) {
    const { target, prices, reasoning, onNotice } = options;
    this.target = target;
    this.tuning = new Tuning(target, windowOf(target, prices), reasoning, onNotice);
    this.sight = new Sight((refusal) =>
      onNotice(`${target.spec} refused the images, so it works without them (${this.tidy(refusal)}).`),
    );
    this.truncation = target.endpoint.dialect?.cutsSilently && new Truncation();
  }

  get window(): Window {
    return this.tuning.window;
  }

  /** The most that a request can cost: a token for each of its bytes, all written to the cache, and the longest reply. */
  mostUsd(request: ModelRequest): number {
    const { cap, traits } = this.tuning.settingsFor(request);
    const bytes = Buffer.byteLength(JSON.stringify(request)) + imageTokens(request.messages.flatMap(imagesOf));
    const input = Math.min(Math.max(bytes, LEAST_RESERVED_INPUT), this.window.tokens);
    const cacheWrittenForHour = traits.family === "claude" ? input : 0;
    const tokens = { input, cached: 0, cacheWritten: input, cacheWrittenForHour, output: cap };
    return priceUsage(this.target, tokens, this.options.prices, this.servedBy).usd ?? 0;
  }

  /** All that may be billed is added to `billed`, also if this throws. */
  async call(request: ModelRequest, signal: AbortSignal, billed: Usage[] = []): Promise<Reply | Fault> {
    const cacheKey = hash("sha256", JSON.stringify([request.system, request.messages[0]])).slice(0, 32);
    for (;;) {
      const visible = await this.sight.prepare(request);
      const hasImages = visible.imageData.size > 0;
      const attempt = { target: this.target, ...visible, cacheKey, ...this.tuning.settingsFor(request) };
      const outcome = await this.send(attempt, signal, billed);
      if ("finish" in outcome) {
        this.sight.answered(hasImages);
        const reply = this.toReply(attempt.request, outcome);
        billed.push(reply.usage);
        return reply;
      }
      if (!this.tuning.adjust(outcome, attempt) && !this.sight.refused(outcome, hasImages))
        return { ...outcome, detail: this.tidy(outcome.detail) };
    }
  }

  private async send(attempt: Attempt, signal: AbortSignal, billed: Usage[]): Promise<Answer | Fault> {
    signal.throwIfAborted();
    const { idleMs } = this.options;
    const { protocol, headers: extra, cacheKeyHeader } = this.target.endpoint;
    const adapter = adapters[protocol];
    const headers = { ...(cacheKeyHeader && { [cacheKeyHeader]: attempt.cacheKey }), ...extra };
    // The SDKs leave a listener on the signal that they get, so each request has its own.
    const own = new AbortController();
    const abort = () => own.abort();
    signal.addEventListener("abort", abort);
    let watchdog: NodeJS.Timeout | undefined;
    const started = Date.now();
    let accepted = false;
    let events = 0;
    try {
      const client = await unlessAborted(this.options.client(), own.signal);
      watchdog = setTimeout(abort, idleMs);
      const sent = client.post(adapter.path, {
        body: adapter.write(attempt),
        stream: true,
        headers,
        signal: own.signal,
      });
      // A cloud's sign-in does not heed the signal.
      const response = await unlessAborted(sent.asResponse(), own.signal);
      accepted = true;
      watchdog.refresh();
      const stream = eventsOf(response, { bytes: () => watchdog?.refresh(), event: () => events++ });
      const answer = await adapter.read(stream, attempt);
      const cut = answer.tokens && this.truncation?.check(attempt.cacheKey, attempt.request, answer.tokens.input);
      if (cut) billed.push(this.countUnfinished(attempt, events));
      return cut ?? answer;
    } catch (error) {
      const ms = Date.now() - started;
      const output = Math.min(Math.max(events, Math.round((ms / 1000) * TOKENS_PER_SECOND)), attempt.cap);
      const unparsable = signal.aborted ? undefined : whyCallIsUnparsable(error);
      if (unparsable !== undefined) return this.unparsableCall(attempt, unparsable, output);

      const stalled = own.signal.aborted && !signal.aborted;
      const fault: Fault = stalled
        ? { kind: "stalled", detail: `nothing came for ${idleMs / 1000} s` }
        : classify(error);
      const turnedAway = error instanceof ProviderError && events <= OPENING_EVENTS && fault.kind !== "overflow";
      if (stalled || ms > WORKING_AFTER_MS || (accepted && !turnedAway))
        billed.push(this.countUnfinished(attempt, output));
      signal.throwIfAborted();
      return fault;
    } finally {
      clearTimeout(watchdog);
      signal.removeEventListener("abort", abort);
    }
  }

  private estimated(request: ModelRequest, output: number) {
    return {
      input: Math.max(estimateInput(request), this.likelyCached),
      cached: this.likelyCached,
      cacheWritten: 0,
      output,
    };
  }

  private countUnfinished({ request }: Attempt, output: number): Usage {
    const { target, prices, onUnfinished } = this.options;
    const usage = priceUsage(target, this.estimated(request, output), prices, this.servedBy);
    onUnfinished(usage, target.spec);
    return usage;
  }

  /** The model's slip and no outage: it is told, the turn counts, and other runs keep the model. */
  private unparsableCall({ request }: Attempt, why: string, output: number): Answer {
    const broken = `the server could not parse this tool call. ${this.tidy(why)}`.trim();
    const calls = readCalls([{ id: "", name: "", json: "{}" }], false).map((call) => ({ ...call, broken }));
    return { text: "", calls, native: {}, finish: "stop", tokens: this.estimated(request, output), reasoned: false };
  }

  private toReply(request: ModelRequest, { text, calls, native, finish, tokens, reasoned, servedBy }: Answer): Reply {
    const { target, prices } = this.options;
    if (servedBy && servedBy !== this.servedBy) {
      this.servedBy = servedBy;
      this.tuning.identify(servedBy, windowOf(target, prices, servedBy));
    }
    if (finish === "length") this.tuning.raiseCap();
    // A server that reports no usage, or half of it, must not look free.
    const reported = tokens ?? { input: estimateInput(request), cached: 0, cacheWritten: 0, output: 0 };
    const counted = { ...reported, output: reported.output || estimate([text, calls, native]) };
    this.likelyCached = counted.cached + counted.cacheWritten > 0 ? counted.input : 0;
    return {
      kind: "reply",
      model: target.spec,
      message: { role: "assistant", text, calls, native: { model: target.name, data: native } },
      finish,
      usage: priceUsage(target, counted, prices, this.servedBy),
      reasoned,
    };
  }

  /** Some providers quote the key that they refuse. */
  private tidy(detail: string): string {
    const { apiKey } = this.target.endpoint;
    const safe = apiKey.length >= 8 ? detail.replaceAll(apiKey, "[key]") : detail;
    return safe.replace(/\s+/g, " ").slice(0, 300);
  }
}
