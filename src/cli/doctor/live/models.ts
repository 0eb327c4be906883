import type { Settings } from "../../../config/settings.ts";
import { dollars, duration, tokens } from "../../../figures.ts";
import type { TrialResult } from "../../../models/index.ts";
import { createProber } from "../../../models/prober.ts";
import { type Finding, fail, failureOf, ok } from "../../../server/health/finding.ts";

function findingOf(result: TrialResult): Finding {
  if (!result.ok) return fail(result.problem, result.fix);
  const { reasoned, cacheHit, usage, window, ms } = result;
  const seen = [
    reasoned ? "it reasoned" : "it showed no reasoning",
    `${Math.round(cacheHit * 100)}% of the second turn came from the cache`,
    `${dollars(usage.usd ?? 0)}${usage.assumed ? " at an assumed price" : ""}`,
    `${window.assumed ? "an assumed" : "a"} window of ${tokens(window.tokens)} tokens`,
    duration(ms),
  ];
  return ok(seen.join("; "));
}

/** Gives each model of `KODY_MODEL` a task of two turns. */
export async function* tryModels(
  { environment, serverConfig }: Settings,
  signal: AbortSignal,
): AsyncGenerator<[check: string, Finding]> {
  try {
    const { models, trial } = createProber(environment, serverConfig);
    for (const model of models) yield [`${model} finishes a two-turn task`, findingOf(await trial(model, signal))];
  } catch (error) {
    if (!signal.aborted)
      yield ["The models can be tried", failureOf(error, "Run `kody doctor` to see what Kody lacks.")];
  }
}
