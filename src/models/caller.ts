import type { ServerConfig } from "../config/server-config.ts";
import type { Adapter, Answer, Reasoning } from "./adapters/adapter.ts";
import { readCalls } from "./adapters/history.ts";
import { classify, type Fault, isUnparsableCall } from "./classify.ts";
import { contextWindowOf, priceUsage } from "./prices.ts";
import type { Target } from "./targets.ts";
import type { ModelEvents, ModelRequest, Reply } from "./types.ts";

const usualCap = 32_000;
/** With less room than this for a reply, it is the history that has to shrink. */
const smallestCap = 1024;

const estimate = (value: unknown) => Math.ceil(JSON.stringify(value).length / 4);

export interface CallerOptions extends Pick<ModelEvents, "onNotice" | "onUnfinished"> {
  target: Target;
  adapter(): Promise<Adapter>;
  prices: ServerConfig["prices"];
  idleMs: number;
  reasoning: Reasoning | undefined;
}

/** One model within one run. It learns what the model takes, and repeats a request that only needed adjusting. */
export class Caller {
  readonly target: Target;
  window: number | undefined;
  private reasoning: Reasoning | undefined;
  private modelCap = usualCap;
  /** A cap that a long history forced. It is lifted when the history shrinks. */
  private squeezed: { cap: number; messages: number } | undefined;
  /** The size of the last request, if the provider caches, which the next one extends. */
  private likelyCached = 0;

  constructor(private readonly options: CallerOptions) {
    this.target = options.target;
    this.reasoning = options.reasoning;
    this.window = contextWindowOf(options.target, options.prices);
  }

  async call(request: ModelRequest, signal: AbortSignal): Promise<Reply | Fault> {
    if (this.squeezed && request.messages.length < this.squeezed.messages) this.squeezed = undefined;
    for (;;) {
      const cap = Math.floor(Math.min(this.modelCap, this.squeezed?.cap ?? usualCap, (this.window ?? Infinity) / 4));
      const outcome = await this.send(request, cap, signal);
      if ("finish" in outcome) return this.toReply(request, outcome);
      if (!this.adjust(outcome, cap, request)) return { ...outcome, detail: this.tidy(outcome.detail) };
    }
  }

  private async send(request: ModelRequest, cap: number, signal: AbortSignal): Promise<Answer | Fault> {
    const { idleMs } = this.options;
    const adapter = await this.options.adapter();
    signal.throwIfAborted();
    // The SDKs leave a listener on the signal that they get, so each request has its own.
    const own = new AbortController();
    const abort = () => own.abort();
    signal.addEventListener("abort", abort);
    const watchdog = setTimeout(abort, idleMs);
    const { target, reasoning } = this;
    let events = 0;
    const onEvent = () => {
      events++;
      watchdog.refresh();
    };
    try {
      return await adapter({ target, request, cap, reasoning, signal: own.signal, onEvent });
    } catch (error) {
      if (!signal.aborted && isUnparsableCall(error)) return unparsableCall();
      if (events > 0) this.countUnfinished(request, events);
      signal.throwIfAborted();
      return own.signal.aborted ? { kind: "stalled", detail: `nothing came for ${idleMs / 1000} s` } : classify(error);
    } finally {
      clearTimeout(watchdog);
      signal.removeEventListener("abort", abort);
    }
  }

  /** A stream has about one event for each token. */
  private countUnfinished(request: ModelRequest, events: number): void {
    const { target, prices, onUnfinished } = this.options;
    const input = Math.max(estimate(request), this.likelyCached);
    const tokens = { input, cached: this.likelyCached, cacheWritten: 0, output: events };
    onUnfinished(priceUsage(target, tokens, prices), target.spec);
  }

  /** Whether something changed that makes the same request worth sending again. */
  private adjust(fault: Fault, cap: number, request: ModelRequest): boolean {
    if (fault.kind === "effort" && this.reasoning) {
      this.reasoning = undefined;
      this.options.onNotice(`${this.target.spec} does not take this reasoning effort, so it uses its default.`);
      return true;
    }
    if (fault.kind === "output-cap" && cap > smallestCap) {
      const numbers = (fault.detail.match(/\b\d+\b/g) ?? []).map(Number);
      this.modelCap = numbers.find((it) => it >= smallestCap && it < cap) ?? Math.max(smallestCap, cap / 2);
      return true;
    }
    if (fault.kind !== "overflow") return false;
    this.window = fault.window ?? this.window;
    // Providers that count the cap against the window quote the total, or the sum that gives it.
    const [, total, inputAlone] = /requested(?: about| a total of)? (\d+)|(\d+) \+ \d+ > /i.exec(fault.detail) ?? [];
    const quotesInput = /(?:has|contains(?: at least)?) (\d+) input tokens/.exec(fault.detail)?.[1];
    const input = Number(inputAlone ?? quotesInput ?? Number(total) - cap);
    if (!fault.window || Number.isNaN(input)) return false;
    // Half the room, so that the next turns fit as well.
    const lowered = Math.floor(Math.min(cap, fault.window - input) / 2);
    if (lowered < smallestCap) return false;
    this.squeezed = { cap: lowered, messages: request.messages.length };
    return true;
  }

  private toReply(request: ModelRequest, { text, calls, native, finish, tokens }: Answer): Reply {
    const { target, prices } = this.options;
    // A server that reports no usage must not look free.
    const counted = tokens ?? { input: estimate(request), cached: 0, cacheWritten: 0, output: estimate([text, calls]) };
    this.likelyCached = counted.cached + counted.cacheWritten > 0 ? counted.input : 0;
    return {
      kind: "reply",
      model: target.spec,
      message: { role: "assistant", text, calls, native: { model: target.name, data: native } },
      finish,
      usage: priceUsage(target, counted, prices),
    };
  }

  /** Some providers quote the key that they refuse. */
  private tidy(detail: string): string {
    const { apiKey } = this.target.endpoint;
    const safe = apiKey.length >= 8 ? detail.replaceAll(apiKey, "[key]") : detail;
    return safe.replace(/\s+/g, " ").slice(0, 300);
  }
}

/** The model's slip and no outage: it is told, the turn counts, and other runs keep the model. */
function unparsableCall(): Answer {
  const broken = "the server could not parse this tool call.";
  const calls = readCalls([{ id: "", name: "", json: "{}" }], false).map((call) => ({ ...call, broken }));
  return { text: "", calls, native: {}, finish: "stop", tokens: undefined };
}
