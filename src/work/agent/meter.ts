import type { AgentHost } from "../../agent/types.ts";
import { dollars, tokens } from "../../figures.ts";
import type { Usage } from "../../models/types.ts";
import { addUsage } from "../../models/usage.ts";
import type { Progress } from "../../store/run-record.ts";
import type { Spend } from "../../store/spend.ts";
import { agentWords } from "../../thread/wording/agent.ts";
import type { Work } from "../work.ts";

/** Where a model's price is unknown, each dollar of a budget allows this many tokens. A cached one counts a tenth. */
const UNPRICED_TOKENS_PER_DOLLAR = 2_000_000;
const WARN_AT = 0.8;

interface Options {
  spend: Spend;
  repoId: number;
  budgets: { run: number; day: number };
  progress: Progress;
  /** What the run had used when a person last told it to go on. */
  baseline: Progress["metered"];
  spentToday: number;
}

/** Counts what a run spends, against its own budget and its repository's for the day. */
export class Meter {
  private spentToday: number;

  constructor(private readonly options: Options) {
    this.spentToday = options.spentToday;
  }

  chargeTurn(usage: Usage, model: string): void {
    this.options.progress.turns++;
    this.charge(usage, model);
  }

  charge(usage: Usage, model: string): void {
    const { progress, spend, repoId } = this.options;
    progress.usage = addUsage(progress.usage, usage);
    if (progress.models.at(-1) !== model) progress.models = [...progress.models, model].slice(-10);
    if (usage.usd === null) {
      progress.metered.tokens += usage.input - 0.9 * usage.cached + usage.output;
    } else {
      progress.metered.usd += usage.usd;
      this.spentToday += usage.usd;
    }
    spend.add(repoId, model, usage).then(
      (total) => {
        this.spentToday = Math.max(this.spentToday, total);
      },
      () => {},
    );
  }

  status(): ReturnType<AgentHost["budget"]> {
    const { progress, baseline, budgets } = this.options;
    const priced = progress.metered.usd - baseline.usd;
    const unpriced = (progress.metered.tokens - baseline.tokens) / UNPRICED_TOKENS_PER_DOLLAR;
    const shares = [
      {
        used: (priced + unpriced) / budgets.run,
        what: () => {
          const inDollars = `the run's budget of ${dollars(budgets.run)}`;
          const inTokens = `${tokens(budgets.run * UNPRICED_TOKENS_PER_DOLLAR)} tokens for a model whose price is unknown`;
          return unpriced > 0 ? `${inDollars}, or ${inTokens}` : inDollars;
        },
      },
      {
        used: this.spentToday / budgets.day,
        what: () =>
          `this repository's daily budget of ${dollars(budgets.day)} (\`budgets.day\`), which starts anew at 00:00 UTC`,
      },
    ];
    const { used, what } = shares.reduce((most, share) => (share.used > most.used ? share : most));
    return used < WARN_AT ? { level: "ok" } : { level: used < 1 ? "near" : "reached", what: what() };
  }
}

/** A run's budget is what was last asked for, else the config's, and never more than the operator allows. */
export async function openMeter({ attempt, grants }: Work): Promise<Meter> {
  const { services, request, catalog, journal, mailbox, progress } = attempt;
  const { spend } = services.store;
  const asked = mailbox.all("retry").findLast((retry) => retry.budget)?.budget ?? request.budget;
  const budgets = {
    run: Math.min(asked ?? catalog.config.budgets.run, grants.budgets.run ?? Infinity),
    day: Math.min(catalog.config.budgets.day, grants.budgets.day ?? Infinity),
  };
  if (asked && budgets.run < asked) progress.notice(agentWords.budgetCapped(budgets.run));
  const baseline = journal.all("retried").at(-1)?.metered ?? { usd: 0, tokens: 0 };
  const repoId = request.repo.id;
  return new Meter({
    spend,
    repoId,
    budgets,
    progress: progress.current,
    baseline,
    spentToday: await spend.today(repoId),
  });
}
