import { z } from "zod";
import { count } from "../../figures.ts";
import { branchTip } from "../../github/lookups.ts";
import { getPull } from "../../github/pulls.ts";
import { Halt } from "../../runner/halt.ts";
import { defineStep } from "../../runner/step.ts";
import type { End } from "../../store/run-record.ts";
import { outcomeFact } from "../facts.ts";
import { listNames, shortSha } from "../names.ts";
import { awaitCi, type CiVerdict } from "./await-ci.ts";

export function describeCi({ verdict, names }: CiVerdict, sha: string): string {
  return {
    passed: `CI passed on ${shortSha(sha)}: ${listNames(names)}.`,
    failed: `CI failed on ${shortSha(sha)}: ${listNames(names)}.`,
    none: `No CI reported on ${shortSha(sha)}.`,
    timeout: `CI on ${shortSha(sha)} did not finish in time. Kody was still waiting for ${listNames(names)}.`,
  }[verdict];
}

function failure(type: string, reason: string, hint: string, payload = {}): { outcome: End } {
  const comment = `⚠️ ${reason} ${hint}`;
  return { outcome: { status: "failed", type, payload: { ...payload, reason }, headline: reason, comment } };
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
  async run(run, _needs, { timeoutMinutes, initialWaitSeconds, maxFixCiAttempts }) {
    // Green CI on the old head must not hide that this run's own work failed.
    if (run.find(outcomeFact)?.status === "failed") return undefined;
    const task = await run.task();
    const number = Number(run.args.pr ?? task.pr);
    const pull = number ? await getPull(run.api, number) : undefined;
    if (pull?.state !== "open")
      return failure("CI_GIVEUP", "There is no open pull request to wait for.", "`@kody implement` opens one.");

    // Just after a push, the pull request may still name the head before it.
    const isOwnBranch = pull.head.repo?.id === run.api.repo.id;
    const sha = (isOwnBranch && (await branchTip(run.api, pull.head.ref))) || pull.head.sha;
    const ci = await awaitCi(run, {
      key: "head",
      sha,
      baseBranch: pull.base.ref,
      timeoutMs: timeoutMinutes && timeoutMinutes * 60_000,
      settleMs: initialWaitSeconds && initialWaitSeconds * 1000,
    });
    if (ci instanceof Halt) return ci;

    const headline = describeCi(ci, sha);
    const payload = { prUrl: pull.html_url, sha, checks: ci.names.slice(0, 20) };
    if (ci.verdict === "passed" || ci.verdict === "none") {
      const type = ci.verdict === "passed" ? "CI_PASSED" : "CI_NONE";
      return { outcome: { status: "succeeded", type, payload, headline } satisfies End };
    }
    if (ci.verdict === "timeout") return failure("CI_TIMEOUT", headline, "Repeat the command to wait again.", payload);
    const repairs = task.state.core.attempts["fix-ci"] ?? 0;
    if (repairs < maxFixCiAttempts) return failure("CI_FAILED", headline, "`@kody fix-ci` tries a repair.", payload);
    return failure("CI_GIVEUP", headline, `After ${count(repairs, "repair")}, this needs a person.`, payload);
  },
});
