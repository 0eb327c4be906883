import type { AgentHost } from "../../agent/types.ts";
import { grantsFor } from "../../config/server-config.ts";
import { fullName } from "../../github/schemas.ts";
import type { BudgetReached, Reservation, Usage } from "../../models/types.ts";
import { addUsage } from "../../models/usage.ts";
import type { Progress } from "../../store/run-record.ts";
import { WARN_AT } from "../../store/spend/scripts.ts";
import { agentWords } from "../../thread/wording/agent.ts";
import { budgetWords } from "../../thread/wording/budgets.ts";
import type { Work } from "../work.ts";
import { SharedLimits } from "./shared-limits.ts";

/** After so many paid requests in a row with no reply, a run no longer waits to send the same one again. */
const MAX_UNANSWERED = 6;

interface Options {
  /** The run's own, in dollars. */
  budget(): number;
  shared: Pick<SharedLimits, "reserve" | "nearest">;
  progress: Progress;
  /** What the run had used when a person last told it to go on. */
  baseline: Progress["metered"];
}

/** Counts what a run spends, against its own budget and the limits that it shares with other runs. */
export class Meter {
  constructor(private readonly options: Options) {}

  async reserve(usd: number, signal: AbortSignal): Promise<Reservation | BudgetReached> {
    const status = this.status();
    if (status.level === "reached") return { kind: "limit", limit: "budget", what: status.what };
    return this.options.shared.reserve(usd, signal);
  }

  chargeTurn(usage: Usage, model: string): void {
    this.options.progress.turns++;
    this.options.progress.unanswered = undefined;
    this.charge(usage, model);
  }

  chargeUnanswered(usage: Usage, model: string): void {
    const { progress } = this.options;
    progress.unanswered = (progress.unanswered ?? 0) + 1;
    this.charge(usage, model);
  }

  /** Asked before a run waits for its models. The count outlives the wait, and starts anew for a retry. */
  refuseToPayAgain(detail: string): void {
    const { progress } = this.options;
    const { unanswered = 0 } = progress;
    if (unanswered < MAX_UNANSWERED) return;
    progress.unanswered = undefined;
    throw agentWords.unanswered(unanswered, detail);
  }

  private charge(usage: Usage, model: string): void {
    const { progress } = this.options;
    progress.usage = addUsage(progress.usage, usage);
    if (progress.models.at(-1) !== model) progress.models = [...progress.models, model].slice(-10);
    progress.metered.usd += usage.usd ?? 0;
  }

  /** Only `reserve` can tell that a shared limit is reached. */
  status(): ReturnType<AgentHost["budget"]> {
    const { progress, baseline, shared } = this.options;
    const budget = this.options.budget();
    const used = progress.metered.usd - baseline.usd;
    if (used >= budget * WARN_AT) return { level: used < budget ? "near" : "reached", what: budgetWords.ofRun(budget) };
    // The last fifth of a month's cap can pay for many runs, and no agent should cut its work short for that.
    const nearest = shared.nearest();
    return nearest && nearest.usdLeft <= budget * (1 - WARN_AT)
      ? { level: "near", what: nearest.what }
      : { level: "ok" };
  }
}

/** A run's budget is what was last asked for, else the config's, and never more than the operator allows. */
export function openMeter({ attempt }: Work): Meter {
  const { services, request, catalog, journal, mailbox, progress } = attempt;
  const asked = mailbox.all("retry").findLast((retry) => retry.budget)?.budget ?? request.budget;
  // The operator can change this while the run works.
  const cap = () => grantsFor(services.settings.serverConfig, fullName(request.repo)).budgets.run ?? Infinity;
  const budget = () => Math.min(asked ?? catalog.config.budgets.run, cap());
  if (asked && budget() < asked) progress.notice(budgetWords.capped(budget()));
  const baseline = journal.all("retried").at(-1)?.metered ?? { usd: 0 };
  return new Meter({ budget, shared: new SharedLimits(attempt), progress: progress.current, baseline });
}
