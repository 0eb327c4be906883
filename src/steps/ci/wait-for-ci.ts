import { z } from "zod";
import { type Check, readCi } from "../../github/checks.ts";
import { getPull, withCurrentHead } from "../../github/pulls.ts";
import { requiredChecks } from "../../github/rules.ts";
import { outcomeFact, StepFailure } from "../../runner/step.ts";
import type { Services } from "../../services/services.ts";
import { retention } from "../../store/keys.ts";
import type { End } from "../../store/run-record.ts";
import { ciWords, describeCi } from "../../thread/wording/steps/ci.ts";
import { defineStep, type StepContext } from "../step.ts";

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
export async function awaitCi(run: StepContext, wait: CiWait): Promise<CiVerdict> {
  // The run signs up before it looks, so that no event falls between the two.
  await watchCommit(run, wait.sha, "waiting");
  const result = await look(run, wait);
  await watchCommit(run, wait.sha, result.verdict === "failed" ? "saw-failure" : "done");
  return result;
}

async function look(run: StepContext, wait: CiWait): Promise<CiVerdict> {
  const { github, config, services } = run;
  const { sha, timeoutMs = config.ci.timeoutMinutes * 60_000, settleMs = config.ci.settleSeconds * 1000 } = wait;
  const key = `ci ${wait.key} ${sha}`;
  const since = await run.durable.once(key, z.number(), services.now);
  const lookedAt = services.now();
  const required = await requiredChecks(github, wait.baseBranch);
  const { checks, hasEmptyWorkflow } = await readCi(github, sha, required);

  const named = (...states: Check["state"][]) => [
    ...new Set(checks.filter(({ state }) => states.includes(state)).map(({ name }) => name)),
  ];
  const reported = new Set(checks.map(({ name }) => name.toLowerCase()));
  const awaited = [...named("pending"), ...required.filter((name) => !reported.has(name.toLowerCase()))];
  const settlesAt = since + Math.min(timeoutMs, settleMs * (hasEmptyWorkflow ? EMPTY_WORKFLOW_PATIENCE : 1));
  const isSettled = lookedAt >= settlesAt;

  function verdict(): CiVerdict | undefined {
    const red = named("failed", "stopped");
    // A cancelled check counts only at the end, since a new run may be about to take its place.
    if (named("failed").length === 0 && (!isSettled || awaited.length > 0)) return undefined;
    if (red.length > 0) return { verdict: "failed", names: red };
    return { verdict: checks.length > 0 ? "passed" : "none", names: named("passed") };
  }
  const recheckInMs = Math.min(
    services.settings.sweepMs,
    isSettled ? Infinity : Math.max(0, settlesAt - services.now()),
  );
  const waiting = { kind: "ci", key, label: ciWords.waiting(sha), timeoutMs, recheckInMs } as const;
  return run.durable.waitFor(waiting, verdict, { verdict: "timeout", names: awaited });
}

/** The runs that wait, or waited, for CI on a commit. A busy repository's other CI events cost one read of it. */
const watchersSchema = z.record(z.string(), z.enum(["waiting", "saw-failure", "done"]));

const watchersKind = { name: "ci-watchers", schema: watchersSchema, keptMs: retention.journal };

type Watchers = z.infer<typeof watchersSchema>;

export async function watchCommit({ services, request, durable }: StepContext, sha: string, state: Watchers[string]) {
  await services.store
    .records(watchersKind)
    .update(`${request.repo.id}:${sha}`, (known) => ({ ...known, [durable.runId]: state }));
}

/** By run id. */
export async function watchersOf({ store }: Services, repoId: number, sha: string): Promise<Watchers> {
  return (await store.records(watchersKind).get(`${repoId}:${sha}`)) ?? {};
}

function ciFailure(type: string, reason: string, hint: string, payload = {}): StepFailure {
  return new StepFailure({ type, payload: { ...payload, reason }, headline: reason, comment: `⚠️ ${reason} ${hint}` });
}

export const waitForCi = defineStep({
  name: "waitForCi",
  describe:
    "Waits for CI on the head of the task's pull request, and gives `CI_PASSED`, `CI_FAILED`, `CI_NONE`, `CI_TIMEOUT` or `CI_GIVEUP`.",
  label: "Wait for CI",
  with: z.object({
    timeoutMinutes: z.number().positive().max(10_080).optional(),
    initialWaitSeconds: z.number().min(0).max(3600).optional(),
    pollSeconds: z.number().positive().optional().describe("Has no effect, since webhooks wake the step."),
    maxFixCiAttempts: z.int().min(0).default(3),
  }),
  gives: { outcome: outcomeFact },
  async run(run, _facts, { timeoutMinutes, initialWaitSeconds, maxFixCiAttempts }) {
    const task = await run.thread.task();
    const number = Number(run.args.pr ?? task.pr);
    const pull = number ? await getPull(run.github, number) : undefined;
    if (pull?.state !== "open") throw ciFailure("CI_GIVEUP", ...ciWords.noOpenPull);

    const { sha } = (await withCurrentHead(run.github, pull)).head;
    const ci = await awaitCi(run, {
      key: "head",
      sha,
      baseBranch: pull.base.ref,
      timeoutMs: timeoutMinutes && timeoutMinutes * 60_000,
      settleMs: initialWaitSeconds && initialWaitSeconds * 1000,
    });

    const headline = describeCi(ci, sha);
    const payload = { prUrl: pull.html_url, sha, checks: ci.names.slice(0, 20) };
    if (ci.verdict === "passed" || ci.verdict === "none") {
      const type = ci.verdict === "passed" ? "CI_PASSED" : "CI_NONE";
      return { outcome: { status: "succeeded", type, payload, headline } satisfies End };
    }
    if (ci.verdict === "timeout") throw ciFailure("CI_TIMEOUT", headline, ciWords.waitAgain, payload);
    const repairs = task.state.core.attempts["fix-ci"] ?? 0;
    if (repairs < maxFixCiAttempts) throw ciFailure("CI_FAILED", headline, ciWords.tryRepair, payload);
    throw ciFailure("CI_GIVEUP", headline, ciWords.needsPerson(repairs), payload);
  },
});
