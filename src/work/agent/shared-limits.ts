import { setTimeout as sleep } from "node:timers/promises";
import { grantsFor, personalCap } from "../../config/server-config.ts";
import { fullName } from "../../github/schemas.ts";
import type { BudgetReached, Reservation } from "../../models/types.ts";
import type { Attempt } from "../../runner/attempt.ts";
import type { Charge } from "../../store/spend/index.ts";
import { type Scope, WARN_AT } from "../../store/spend/scripts.ts";
import { budgetWords, type SharedLimit } from "../../thread/wording/budgets.ts";

const ASK_AGAIN_MS = 200;

/** Holds a run to the limits that it shares: its repository's for the day and the month, its person's and Kody's. */
export class SharedLimits {
  /** As of the run's latest request. */
  private spent: Record<Scope, number> = { day: 0, month: 0, person: 0, installation: 0 };
  private settling: Promise<unknown> = Promise.resolve();
  private readonly warned = new Set<string>();

  constructor(private readonly attempt: Pick<Attempt, "request" | "services" | "catalog" | "progress">) {}

  /** Waits for as long as requests under way could use up what is left. */
  async reserve(usd: number, signal: AbortSignal): Promise<Reservation | BudgetReached> {
    const { request, services, catalog, progress } = this.attempt;
    const payer = { repoId: request.repo.id, by: request.by, command: request.command };
    await this.settling;
    for (let hasWaited = false; ; hasWaited = true) {
      const limits = this.limits();
      const dollars = Object.fromEntries(limits.map((limit) => [limit.scope, limit.usd]));
      const answer = await services.store.spend
        .reserve(payer, { usd, limits: dollars, ownBudget: catalog.config.budgets.month })
        .catch((error) => {
          services.log.error({ err: error }, "spend cannot be recorded, so no request is sent to a model");
          throw budgetWords.unrecorded(error);
        });
      this.spent = answer.spent;
      if (answer.verdict === "granted") {
        if (hasWaited) progress.activity("Waiting for the model");
        this.warn();
        return this.reservation(answer.settle);
      }
      const reached = answer.verdict === "spent" && limits.find(({ scope }) => scope === answer.scope);
      if (reached) return { kind: "limit", limit: "budget", ...budgetWords.reached(reached) };

      if (hasWaited) progress.changed();
      else progress.activity(budgetWords.waiting);
      await sleep(ASK_AGAIN_MS * (0.5 + Math.random()), undefined, { signal }).catch(() => signal.throwIfAborted());
    }
  }

  /** The limit with the least left, among those of which most is spent. */
  nearest(): { what: string; usdLeft: number } | undefined {
    return this.nearlySpent()
      .map((limit) => ({ what: budgetWords.name(limit), usdLeft: limit.usd - this.spent[limit.scope] }))
      .sort((a, b) => a.usdLeft - b.usdLeft)[0];
  }

  private reservation(settle: (charges: Charge[]) => Promise<void>): Reservation {
    return {
      settle: (charges) => {
        this.settling = Promise.all([this.settling, settle(charges)]).then(() => {});
        const usd = charges.reduce((sum, { usage }) => sum + (usage.usd ?? 0), 0);
        for (const { scope } of this.limits()) this.spent[scope] += usd;
        this.warn();
      },
    };
  }

  private nearlySpent(): SharedLimit[] {
    return this.limits().filter(({ scope, usd }) => this.spent[scope] >= usd * WARN_AT);
  }

  private warn(): void {
    for (const notice of this.nearlySpent().map(budgetWords.nearlySpent)) {
      if (!this.warned.has(notice)) this.attempt.progress.notice(notice);
      this.warned.add(notice);
    }
  }

  /** Read anew each time, since the operator can change them while a run works. */
  private limits(): SharedLimit[] {
    const { request, services, catalog } = this.attempt;
    const { serverConfig } = services.settings;
    const { budgets } = grantsFor(serverConfig, fullName(request.repo));
    const lower = (scope: Scope, operators = Infinity, own = Infinity) => ({
      scope,
      usd: Math.min(operators, own),
      isOperators: operators <= own,
      by: request.by,
    });
    return [
      lower("day", budgets.day, catalog.config.budgets.day),
      lower("month", budgets.month, catalog.config.budgets.month),
      lower("person", personalCap(serverConfig, request.by)),
      lower("installation", serverConfig.budgets.installation),
    ].filter(({ usd }) => usd < Infinity);
  }
}
