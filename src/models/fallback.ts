import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { KodyError } from "../errors.ts";
import type { Caller } from "./caller.ts";
import type { Fault, FaultKind } from "./classify.ts";
import { describeFault, fixFor, isBroken, policies, type Timings } from "./policy.ts";
import type { Target } from "./targets.ts";
import type {
  BudgetReached,
  Completion,
  Cooldown,
  Cooldowns,
  ModelEvents,
  ModelRequest,
  Models,
  Reply,
  Usage,
} from "./types.ts";

interface Options extends Pick<ModelEvents, "onNotice" | "onSwitch" | "onUnfinished" | "reserve"> {
  cooldowns: Cooldowns;
  onAnswer(target: Target, kind: "reply" | FaultKind): void;
  timings: Timings;
  log: Pick<Logger, "warn">;
}

/** The share of its window that a history can fill before it is compacted. */
const FULLEST = 0.85;

const clock = (time: number) => `${new Date(time).toISOString().slice(11, 16)} UTC`;

/** A run stays with the model that last answered, since going back would throw away the provider's cache. */
export class FallbackModels implements Models {
  private current: Caller | undefined;
  /** The model that the run last used and has given up, until another takes over. */
  private left: { caller: Caller; reason: string } | undefined;
  private readonly cooling = new Map<Caller, Cooldown>();
  private readonly ruledOut = new Map<Caller, Fault>();
  private readonly rejectedHistory = new Set<Caller>();
  /** Set once a provider has blocked the work, so that no subagent or summary sends it again. */
  private blocked: KodyError | undefined;
  private requests = 0;

  constructor(
    private readonly callers: Caller[],
    private readonly options: Options,
  ) {}

  contextWindow(): number | undefined {
    const window = (this.current ?? this.ready()[0] ?? this.callers[0])?.window;
    return window && Math.min(window.tokens, Math.floor((window.priceStep ?? Infinity) / FULLEST));
  }

  async complete(request: ModelRequest, signal: AbortSignal): Promise<Completion> {
    const hasHistory = request.messages.some(({ role }) => role === "assistant");
    // The task alone cannot be compacted, so only a larger window helps it.
    const isBareTask = this.requests++ === 0 && !hasHistory;
    // Each model gets one go in a turn, even if its cool-down ends while the others fail.
    const tried = new Set<Caller>();
    for (;;) {
      signal.throwIfAborted();
      const caller = this.current ?? (await this.next(tried));
      if (!caller) return this.exhausted();
      tried.add(caller);
      const outcome = await this.callWithRetries(caller, request, signal);
      if (outcome.kind === "limit") return outcome;
      if (outcome.kind === "reply" && outcome.finish === "refusal" && (await this.hasOther(caller))) {
        this.options.onUnfinished(outcome.usage, outcome.model);
        await this.giveUp(caller, { kind: "declined", detail: outcome.message.text.slice(-300) || "no reason given" });
        continue;
      }
      if (outcome.kind === "reply") {
        if (hasHistory) this.rejectedHistory.delete(caller);
        return outcome;
      }
      if (outcome.kind === "overflow" && !(isBareTask && (await this.hasOther(caller)))) {
        return { kind: "overflow", detail: outcome.detail };
      }
      if (hasHistory && (outcome.kind === "rejected" || outcome.kind === "effort")) {
        // A model that rejects the new conversation too will reject them all.
        if (!this.rejectedHistory.has(caller) || !(await this.hasOther(caller))) {
          this.rejectedHistory.add(caller);
          return { kind: "history-rejected", detail: outcome.detail };
        }
      }
      await this.giveUp(caller, outcome);
    }
  }

  private async callWithRetries(
    caller: Caller,
    request: ModelRequest,
    signal: AbortSignal,
  ): Promise<Reply | Fault | BudgetReached> {
    const { timings, log } = this.options;
    for (let retries = 0; ; retries++) {
      if (this.blocked) throw this.blocked;
      const outcome = await this.callWithinBudget(caller, request, signal);
      if (outcome.kind === "limit") return outcome;
      this.options.onAnswer(caller.target, outcome.kind);
      if (outcome.kind === "reply") return outcome;
      log.warn({ model: caller.target.name, ...outcome }, "model request failed");
      if (outcome.kind === "blocked") {
        const hint = fixFor(caller.target, outcome.kind);
        this.blocked = new KodyError("model", describeFault(caller.target, outcome), { hint });
        throw this.blocked;
      }
      const backoff = timings.backoffMs[retries];
      if (policies[outcome.kind].nature !== "passing" || backoff === undefined) return outcome;
      // A stall has cost minutes already.
      if (outcome.kind === "stalled" && retries > 0) return outcome;
      if (outcome.waitMs && (outcome.waitMs > timings.longestWaitMs || (await this.hasOther(caller)))) return outcome;
      const pause = outcome.waitMs ?? backoff * (0.75 + Math.random() / 2);
      await sleep(pause, undefined, { signal }).catch(() => signal.throwIfAborted());
    }
  }

  private async callWithinBudget(caller: Caller, request: ModelRequest, signal: AbortSignal) {
    const reservation = await this.options.reserve?.(caller.mostUsd(request), signal);
    if (reservation && "kind" in reservation) return reservation;
    const billed: Usage[] = [];
    try {
      return await caller.call(request, signal, billed);
    } finally {
      reservation?.settle(billed.map((usage) => ({ model: caller.target.spec, usage })));
    }
  }

  private async giveUp(caller: Caller, fault: Fault): Promise<void> {
    const { timings, cooldowns, log } = this.options;
    const { reason, nature } = policies[fault.kind];
    // Subagents ask side by side, so another request may have moved on already.
    if (this.current === caller) {
      this.current = undefined;
      this.left = { caller, reason };
    }
    if (nature !== "passing") this.ruledOut.set(caller, fault);
    if (nature === "refused") return;
    const ms = nature === "broken" ? timings.brokenMs : Math.min(fault.waitMs ?? timings.coolMs, timings.longestCoolMs);
    const cooldown = { until: Date.now() + Math.ceil(ms), reason };
    this.cooling.set(caller, cooldown);
    await cooldowns.set(caller.target.cooldownKey, cooldown).catch((err) => log.warn({ err }, "cool-down not shared"));
  }

  /** Cool-downs only save requests, so a store that fails must not stop a run. */
  private async readCooldowns(): Promise<void> {
    try {
      const shared = await this.options.cooldowns.get(this.callers.map(({ target }) => target.cooldownKey));
      for (const caller of this.callers) {
        const cooldown = shared[caller.target.cooldownKey];
        if (cooldown && cooldown.until > (this.cooling.get(caller)?.until ?? 0)) this.cooling.set(caller, cooldown);
      }
    } catch (err) {
      this.options.log.warn({ err }, "cool-downs not read");
    }
  }

  private possible(): Caller[] {
    return this.callers.filter((caller) => !this.ruledOut.has(caller));
  }

  private ready(): Caller[] {
    return this.possible().filter((caller) => (this.cooling.get(caller)?.until ?? 0) <= Date.now());
  }

  private async hasOther(caller: Caller): Promise<boolean> {
    await this.readCooldowns();
    return this.ready().some((other) => other !== caller);
  }

  private async next(tried: Set<Caller>): Promise<Caller | undefined> {
    await this.readCooldowns();
    // Waiting does not mend what another run found broken, but a person may have. So it is tried last.
    const caller =
      this.ready().find((it) => !tried.has(it)) ??
      this.possible().find((it) => !tried.has(it) && isBroken(this.cooling.get(it)?.reason ?? ""));
    if (!caller || caller === this.current) return caller;

    if (!this.left) this.noteSkipped(caller);
    else if (this.left.caller !== caller) {
      this.options.onSwitch({ from: this.left.caller.target.spec, to: caller.target.spec, reason: this.left.reason });
    }
    this.current = caller;
    return caller;
  }

  private noteSkipped(chosen: Caller): void {
    for (const caller of this.callers.slice(0, this.callers.indexOf(chosen))) {
      const cooldown = this.cooling.get(caller);
      if (cooldown)
        this.options.onNotice(`Skipped ${caller.target.spec} until ${clock(cooldown.until)}: ${cooldown.reason}.`);
    }
  }

  private exhausted(): Completion {
    const faults = [...this.ruledOut].map(([{ target }, fault]) => ({
      text: describeFault(target, fault),
      fix: fixFor(target, fault.kind),
    }));
    const waits = this.possible().flatMap((caller) => {
      const cooldown = this.cooling.get(caller);
      if (!cooldown) return [];
      // A wrong address looks like an outage, and would be waited out for a day.
      const advice = cooldown.reason === policies.unreachable.reason ? ` ${fixFor(caller.target, "unreachable")}` : "";
      return { until: cooldown.until, text: `${caller.target.spec}: ${cooldown.reason}.${advice}` };
    });
    const detail = [...waits, ...faults].map(({ text }) => text).join(" ");
    if (waits.length > 0) return { kind: "cooling", until: Math.min(...waits.map(({ until }) => until)), detail };
    throw new KodyError("model", `No model can answer. ${detail}`, {
      hint: [...new Set(faults.map(({ fix }) => fix))].join(" "),
    });
  }
}
