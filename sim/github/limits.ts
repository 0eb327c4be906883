import { Refusal } from "./reply.ts";

const minute = 60_000;
const hour = 60 * minute;
const requestsPerHour = 5000;
const contentLimits = [
  { most: 80, windowMs: minute },
  { most: 500, windowMs: hour },
];

export function secondaryLimit(retryAfterSeconds: number, status = 403): Refusal {
  const message = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again.";
  return new Refusal(status, message, { headers: { "retry-after": String(retryAfterSeconds) } });
}

export function primaryLimit(resetMs: number, status = 403): Refusal {
  const headers = budgetHeaders({ used: requestsPerHour, resetMs });
  return new Refusal(status, "API rate limit exceeded for installation.", { headers });
}

function budgetHeaders({ used, resetMs }: { used: number; resetMs: number }) {
  return {
    "x-ratelimit-limit": String(requestsPerHour),
    "x-ratelimit-used": String(used),
    "x-ratelimit-remaining": String(requestsPerHour - used),
    "x-ratelimit-reset": String(Math.ceil(resetMs / 1000)),
  };
}

/** Each installation's budgets, on the simulator's clock. */
export class RateLimits {
  enabled = true;
  readonly #budgets = new Map<string, { used: number; resetMs: number }>();
  readonly #writes = new Map<number, number[]>();

  constructor(private readonly nowMs: () => number) {}

  /** Throws if the request is over a limit. */
  admit(installation: number, resource: string, createsContent: boolean): void {
    if (!this.enabled) return;
    const budget = this.#budget(installation, resource);
    if (budget.used >= requestsPerHour) throw primaryLimit(budget.resetMs);
    if (!createsContent) return;
    const now = this.nowMs();
    const writes = this.#writes.get(installation)?.filter((at) => at > now - hour) ?? [];
    for (const { most, windowMs } of contentLimits) {
      const waitMs = (writes.at(-most) ?? 0) + windowMs - now;
      if (waitMs > 0) throw secondaryLimit(Math.ceil(waitMs / 1000));
    }
    this.#writes.set(installation, [...writes, now]);
  }

  /** Gives the headers that report the budget. */
  spend(installation: number, resource: string, cost: number): Record<string, string> {
    const budget = this.#budget(installation, resource);
    if (this.enabled) budget.used = Math.min(budget.used + cost, requestsPerHour);
    return { ...budgetHeaders(budget), "x-ratelimit-resource": resource };
  }

  #budget(installation: number, resource: string) {
    const key = `${installation} ${resource}`;
    const kept = this.#budgets.get(key);
    const budget = kept && kept.resetMs > this.nowMs() ? kept : { used: 0, resetMs: this.nowMs() + hour };
    this.#budgets.set(key, budget);
    return budget;
  }
}
