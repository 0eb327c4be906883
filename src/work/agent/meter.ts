import type { AgentHost } from "../../agent/types.ts";
import { dollars } from "../../figures.ts";
import type { Usage } from "../../models/types.ts";
import { addUsage } from "../../models/usage.ts";
import type { Progress } from "../../store/run-record.ts";
import type { Spend } from "../../store/spend.ts";
import { agentWords } from "../../thread/wording/agent.ts";
import type { Work } from "../work.ts";

const WARN_AT = 0.8;
/** After so many paid requests in a row with no reply, a run no longer waits to send the same one again. */
const MAX_UNANSWERED = 6;

const today = () => new Date().toISOString().slice(0, 10);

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
  private day = today();
  private spentToday: number;

  constructor(private readonly options: Options) {
    this.spentToday = options.spentToday;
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
    const { progress, spend, repoId } = this.options;
    progress.usage = addUsage(progress.usage, usage);
    if (progress.models.at(-1) !== model) progress.models = [...progress.models, model].slice(-10);
    progress.metered.usd += usage.usd ?? 0;
    this.turnDay();
    this.spentToday += usage.usd ?? 0;
    const { day } = this;
    spend.add(repoId, model, usage).then(
      (total) => {
        if (day === this.day) this.spentToday = Math.max(this.spentToday, total);
      },
      () => {},
    );
  }

  private turnDay(): void {
    if (this.day !== today()) this.spentToday = 0;
    this.day = today();
  }

  status(): ReturnType<AgentHost["budget"]> {
    const { progress, baseline, budgets } = this.options;
    this.turnDay();
    const shares = [
      {
        used: (progress.metered.usd - baseline.usd) / budgets.run,
        what: `the run's budget of ${dollars(budgets.run)}`,
      },
      {
        used: this.spentToday / budgets.day,
        what: `this repository's daily budget of ${dollars(budgets.day)} (\`budgets.day\`), which starts anew at 00:00 UTC`,
      },
    ];
    const { used, what } = shares.reduce((most, share) => (share.used > most.used ? share : most));
    return used < WARN_AT ? { level: "ok" } : { level: used < 1 ? "near" : "reached", what };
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
  const baseline = journal.all("retried").at(-1)?.metered ?? { usd: 0 };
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
