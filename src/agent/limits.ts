import type { AgentEnd, AgentTask } from "./types.ts";

/** The share of the turns and of the time that is left when the model is warned. */
const WARNING_SHARE = 0.15;
const MAX_WARNING_TURNS = 8;
const MAX_WARNING_MS = 5 * 60_000;
const MAX_TIMER_MS = 2 ** 31 - 1;

const WRAP_UP = "Finish what matters most and call submit, saying what is left undone.";

/** The turn, time and budget limits of one call of the loop. */
export class Limits {
  /** Aborts with the task's signal, and at the deadline. */
  readonly signal: AbortSignal;
  readonly #task: AgentTask;
  readonly #lastTurn: number;
  readonly #warningMs: number;
  readonly #timeUp = new AbortController();
  readonly #timer: NodeJS.Timeout | undefined;

  constructor(task: AgentTask, turnsSoFar: number) {
    const { turns, turnsUsed, deadline } = task.limits;
    const msLeft = deadline - Date.now();
    this.#task = task;
    this.#lastTurn = turnsSoFar + turns - turnsUsed;
    this.#warningMs = Math.min(msLeft * WARNING_SHARE, MAX_WARNING_MS);
    this.signal = AbortSignal.any([task.signal, this.#timeUp.signal]);
    if (msLeft <= MAX_TIMER_MS) this.#timer = setTimeout(() => this.#timeUp.abort(), Math.max(0, msLeft));
  }

  reached(turn: number): AgentEnd | undefined {
    const { limits, host } = this.#task;
    if (this.#timeUp.signal.aborted || Date.now() >= limits.deadline) {
      return { kind: "limit", limit: "time", what: "the time limit" };
    }
    if (turn >= this.#lastTurn) {
      return { kind: "limit", limit: "turns", what: `the limit of ${count(limits.turns, "turn")}` };
    }
    const budget = host.budget();
    return budget.level === "reached" ? { kind: "limit", limit: "budget", what: budget.what } : undefined;
  }

  /** Each key names its limit, so that a limit which was moved is warned of again. */
  *warnings(turn: number): Generator<{ key: string; text: string }> {
    const { limits, host } = this.#task;
    const turnsLeft = this.#lastTurn - turn;
    if (turnsLeft <= Math.min(Math.ceil(limits.turns * WARNING_SHARE), MAX_WARNING_TURNS)) {
      yield { key: `turns:${this.#lastTurn}`, text: `You have ${count(turnsLeft, "turn")} left. ${WRAP_UP}` };
    }
    const msLeft = limits.deadline - Date.now();
    if (msLeft <= this.#warningMs) {
      const text = `You have ${count(Math.ceil(msLeft / 1000), "second")} left. ${WRAP_UP}`;
      yield { key: `time:${limits.deadline}`, text };
    }
    const budget = host.budget();
    if (budget.level === "near") {
      yield { key: `budget:${budget.what}`, text: `You have nearly used up ${budget.what}. ${WRAP_UP}` };
    }
  }

  release(): void {
    clearTimeout(this.#timer);
  }
}

function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}
