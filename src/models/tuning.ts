import type { Attempt, Extra, Reasoning } from "./adapters/adapter.ts";
import type { Fault } from "./classify.ts";
import { fixFor } from "./policy.ts";
import type { Window } from "./prices.ts";
import type { Target } from "./targets.ts";
import { type Effort, efforts, type Traits, traitsOf } from "./traits.ts";
import type { ModelRequest } from "./types.ts";

const usualCap = 32_000;
const largestCap = 128_000;
/** With less room than this for a reply, it is the history that has to shrink. */
const smallestCap = 1024;

/** How servers refuse each extra. The first that fits is left out. */
const refusalsOf: [Extra, RegExp][] = [
  ["ttl", /\bttl\b/],
  ["cache_control", /cache_control|prompt caching/],
  ["prompt_cache_key", /prompt_cache_key/],
  ["stream_options", /stream_options/],
  ["max_tokens", /Use 'max_completion_tokens'/],
  ["encrypted_content", /encrypted[_ ]content.*not supported/i],
  ["past reasoning", /^(?=.*\breasoning(_content)?\b)(?=.*(unsupported|not permitted|extra_forbidden))/is],
];

/** For a refusal that does not list what the model takes. */
const nextBest: Partial<Record<Effort, Effort>> = { none: "low", minimal: "low", xhigh: "high", max: "high" };

const spelled = (effort: Effort) => (effort === "none" ? "off" : effort);

/** What one model takes in a request: first as its name suggests, then as its refusals and replies show. */
export class Tuning {
  traits: Traits;
  private readonly refused = new Set<Extra>();
  private readonly refusedEfforts = new Set<Effort>();
  private reasoning: Reasoning | undefined;
  private learnedWindow: number | undefined;
  private modelCap = largestCap;
  private doublings = 0;
  /** A cap that a long history forced. It is lifted when the history shrinks. */
  private squeezed: { cap: number; messages: number } | undefined;

  constructor(
    private readonly target: Target,
    private listedWindow: Window,
    private readonly wanted: Reasoning | undefined,
    private readonly onNotice: (text: string) => void,
  ) {
    this.traits = traitsOf(target.model);
    this.reasoning = wanted ?? (this.traits.defaultEffort && { effort: this.traits.defaultEffort });
  }

  get window(): Window {
    return this.learnedWindow
      ? { ...this.listedWindow, tokens: this.learnedWindow, assumed: false }
      : this.listedWindow;
  }

  settingsFor(request: ModelRequest): Pick<Attempt, "cap" | "reasoning" | "traits" | "refused"> {
    if (this.squeezed && request.messages.length < this.squeezed.messages) this.squeezed = undefined;
    const { traits, reasoning, refused } = this;
    const window = this.window.tokens;
    const own = traits.maxOutput ? Math.min(traits.maxOutput, window / 3) : Math.min(usualCap, window / 4);
    const first = Math.min(own, this.target.endpoint.firstCap ?? own);
    const limits = [window / 2, this.modelCap, traits.maxOutput ?? largestCap, this.squeezed?.cap ?? largestCap];
    return { cap: Math.floor(Math.min(first * 2 ** this.doublings, ...limits)), reasoning, traits, refused };
  }

  /** A reply named the model behind an alias. */
  identify(model: string, window: Window): void {
    if (!traitsOf(this.target.model).family) this.traits = traitsOf(model);
    this.listedWindow = window;
  }

  /** A model that was cut off in thought would be cut off at the same place again. */
  raiseCap(): void {
    this.doublings++;
  }

  /** Whether something changed that makes the same request worth sending again. Each change can happen only so often. */
  adjust(fault: Fault, { cap, request }: Attempt): boolean {
    if (fault.kind === "rejected" || fault.kind === "forbidden") return this.dropExtra(fault.detail);
    if (fault.kind === "effort" || fault.kind === "protocol") return this.changeEffort(fault);
    if (fault.kind === "overflow") return this.squeeze(fault, cap, request);
    if (fault.kind !== "output-cap" || cap <= smallestCap) return false;
    const numbers = (fault.detail.match(/\b\d+\b/g) ?? []).map(Number);
    this.modelCap = numbers.find((it) => it >= smallestCap && it < cap) ?? Math.max(smallestCap, cap / 2);
    return true;
  }

  private dropExtra(detail: string): boolean {
    const [extra] = refusalsOf.find(([name, words]) => !this.refused.has(name) && words.test(detail)) ?? [];
    if (extra) this.refused.add(extra);
    return extra !== undefined;
  }

  private changeEffort({ kind, detail }: Fault): boolean {
    const { target, reasoning, refused } = this;
    if (!reasoning) {
      // A gateway may not know the thinking that Claude is asked for by default.
      if (!this.traits.adaptive || refused.has("thinking")) return false;
      refused.add("thinking");
      return true;
    }
    this.refusedEfforts.add(reasoning.effort);
    const listed =
      /(?:Supported (?:values|levels)|one of|should be|must be)(.*)/is.exec(detail)?.[1]?.split(/\W+/) ?? [];
    const offered = efforts.filter((it) => listed.includes(it));
    const distance = (it: Effort) => Math.abs(efforts.indexOf(it) - efforts.indexOf(reasoning.effort));
    const [effort] = (offered.length > 0 ? offered : [nextBest[reasoning.effort] ?? reasoning.effort])
      .filter((it) => kind === "effort" && !this.refusedEfforts.has(it))
      // Whoever asks for any reasoning is better served by too much than by none.
      .sort((a, b) => Number(a === "none") - Number(b === "none") || distance(a) - distance(b));
    this.reasoning = effort && { effort };

    if (kind === "protocol") {
      this.onNotice(`${target.spec} cannot reason with tools over this protocol. ${fixFor(target, kind)}`);
    } else if (this.wanted) {
      const instead = effort ? spelled(effort) : "its default";
      this.onNotice(
        `${target.spec} does not take the reasoning effort ${spelled(reasoning.effort)}, so it uses ${instead}.`,
      );
    }
    return true;
  }

  private squeeze({ detail, window }: Fault, cap: number, request: ModelRequest): boolean {
    this.learnedWindow = window ?? this.learnedWindow;
    // Providers that count the cap against the window quote the total, or the sum that gives it.
    const [, total, inputAlone] = /requested(?::| about| a total of)? (\d+)|(\d+) \+ \d+ > /i.exec(detail) ?? [];
    const quotesInput = /(?:has|contains(?: at least)?) (\d+) input tokens/.exec(detail)?.[1];
    const input = Number(inputAlone ?? quotesInput ?? Number(total) - cap);
    if (!window || Number.isNaN(input)) return false;
    // Half the room, so that the next turns fit as well.
    const lowered = Math.floor(Math.min(cap, window - input) / 2);
    if (lowered < smallestCap) return false;
    this.squeezed = { cap: lowered, messages: request.messages.length };
    return true;
  }
}
