import { z } from "zod";
import { type Check, readCi, requiredChecks } from "../../github/checks.ts";
import { watchCommit } from "../../runner/ci-watchers.ts";
import { park } from "../../runner/durable.ts";
import { Halt } from "../../runner/halt.ts";
import type { StepRun } from "../../runner/step.ts";

/** A workflow can sit in Actions' queue with no jobs for a good while, so it gets this many settling times. */
const EMPTY_WORKFLOW_PATIENCE = 8;

export interface CiVerdict {
  /** `none`: nothing reported on the commit, and nothing is required. */
  verdict: "passed" | "failed" | "none" | "timeout";
  /** The checks that passed, that failed, or that are still awaited. */
  names: string[];
}

interface CiWait {
  /** Tells this wait from the step's others. */
  key: string;
  sha: string;
  /** Its required checks must report, too. */
  baseBranch: string;
  /** The default is the config's `ci.timeoutMinutes`. */
  timeoutMs?: number | undefined;
  /** How long late checks get to appear. The default is the config's `ci.settleSeconds`. */
  settleMs?: number | undefined;
}

/** Looks at CI on one commit, and parks the run until there is a verdict. A failure to look is thrown. */
export async function awaitCi(run: StepRun, wait: CiWait): Promise<CiVerdict | Halt> {
  // The run signs up before it looks, so that no event falls between the two.
  await watchCommit(run, wait.sha, "waiting");
  const result = await look(run, wait);
  if (!(result instanceof Halt)) await watchCommit(run, wait.sha, result.verdict === "failed" ? "saw-failure" : "done");
  return result;
}

async function look(run: StepRun, wait: CiWait): Promise<CiVerdict | Halt> {
  const { api, config, services } = run;
  const { sha, timeoutMs = config.ci.timeoutMinutes * 60_000, settleMs = config.ci.settleSeconds * 1000 } = wait;
  const key = `ci ${wait.key} ${sha}`;
  const since = await run.once(key, z.number(), Date.now);
  const lookedAt = Date.now();
  const required = await requiredChecks(api, wait.baseBranch);
  const { checks, hasEmptyWorkflow } = await readCi(api, sha, required);

  const named = (...states: Check["state"][]) => [
    ...new Set(checks.filter(({ state }) => states.includes(state)).map(({ name }) => name)),
  ];
  const reported = new Set(checks.map(({ name }) => name.toLowerCase()));
  const awaited = [...named("pending"), ...required.filter((name) => !reported.has(name.toLowerCase()))];
  const settlesAt = since + Math.min(timeoutMs, settleMs * (hasEmptyWorkflow ? EMPTY_WORKFLOW_PATIENCE : 1));
  const isSettled = lookedAt >= settlesAt;

  const failure = { verdict: "failed", names: named("failed", "stopped") } as const;
  if (named("failed").length > 0) return failure;
  // A cancelled check counts only now, since a new run may be about to take its place.
  if (isSettled && awaited.length === 0) {
    if (failure.names.length > 0) return failure;
    return { verdict: checks.length > 0 ? "passed" : "none", names: named("passed") };
  }

  const halt = await park(run, run.at, {
    kind: "ci",
    key,
    label: `CI on \`${sha.slice(0, 7)}\``,
    timeoutMs,
    recheckInMs: Math.min(services.settings.sweepMs, isSettled ? Infinity : Math.max(0, settlesAt - Date.now())),
  });
  return halt === "expired" ? { verdict: "timeout", names: awaited } : halt;
}
