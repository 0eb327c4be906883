import { z } from "zod";
import { KodyError } from "../../errors.ts";
import { type Check, readCi } from "../../github/checks.ts";
import { textSchema } from "../../github/schemas.ts";
import { sections } from "../../markdown.ts";
import { defineFact, fields } from "../../runner/fact.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import { withNothingToDo } from "../../runner/unneeded.ts";
import type { End } from "../../store/run-record.ts";
import { actionType } from "../agent/agent.ts";
import { branchFact, outcomeFact, outsideTextFact } from "../facts.ts";
import { listNames, shortSha } from "../names.ts";
import { promptDiff } from "../review/diff.ts";
import { checkOutToPush, loadPull, type Pr, prFact } from "../target-pull.ts";
import { describeFailedChecks } from "./failure-report.ts";

const DIFF_LIMIT = 20_000;

const failureFact = defineFact(
  "ciFailure",
  z.object({
    failedRunId: z.string(),
    failedWorkflowName: z.string(),
    failedRunUrl: z.string(),
    failedLogTail: z.string(),
    prDiff: z.string(),
  }),
  fields("failedRunId", "failedWorkflowName", "failedRunUrl", "failedLogTail", "prDiff"),
);

export const fixCiFlow = defineStep({
  name: "fixCiFlow",
  describe:
    "Checks out the pull request and loads the failed checks of its head, as `failedLogTail`, `failedRunId`, `failedWorkflowName` and `failedRunUrl`, with `pr.*` and `prDiff`.",
  label: "Read the failed checks",
  gives: { pr: prFact, branch: branchFact, failure: failureFact, outsideText: outsideTextFact, outcome: outcomeFact },
  async run(run) {
    const pr = run.find(prFact) ?? (await loadPull(run));
    const branch = checkOutToPush(run, pr);
    const head = shortSha(pr.head.sha);
    if (run.args.head && !pr.head.sha.startsWith(String(run.args.head).toLowerCase()))
      return nothingToRepair(run, `The head has moved on to ${head}.`);

    const checks = await ofAskedRun(run, pr, (await readCi(run.api, pr.head.sha)).checks);
    const failed = checks.filter(({ state }) => state === "failed");
    const [first] = failed;
    if (!first) return nothingToRepair(run, `No check has failed on ${head}.${describeOpen(checks)}`);

    const [failedLogTail, workflow, diff] = await Promise.all([
      describeFailedChecks(run, failed),
      workflowOf(run, failed.find((check) => check.run?.isActions) ?? first),
      promptDiff(run.checkout.mirror, pr, { from: pr.mergeBase, limit: DIFF_LIMIT }),
    ]);
    const failure = { ...workflow, failedLogTail, prDiff: diff.text };
    return { pr, branch, failure, outsideText: pr.isOutside };
  },
});

export const requireRepair = defineStep({
  name: "requireRepair",
  describe: "After `postIssueComment`: fails a run that has changed nothing, since CI is then as red as before.",
  needs: { outcome: outcomeFact },
  gives: { outcome: outcomeFact },
  async run(run, { outcome }) {
    if (outcome.type !== actionType(run, "NO_CHANGE")) return undefined;
    const next = "CI still fails. Run the check again, or comment `@kody fix-ci <what to try>`.";
    const headline = `${outcome.headline} ${next}`;
    return { outcome: { ...outcome, status: "failed", headline, comment: sections(outcome.comment, next) } as const };
  },
});

function nothingToRepair(run: StepRun, reason: string) {
  const headline = `There is nothing to repair. ${reason}`;
  const outcome: End = {
    status: "succeeded",
    type: actionType(run, "NO_CHANGE"),
    payload: { reason },
    headline,
    comment: `ℹ️ ${headline}`,
  };
  return { outcome: withNothingToDo(run.request, outcome), last: true } as const;
}

function describeOpen(checks: Check[]): string {
  const sentence = (state: Check["state"], opening: string) => {
    const names = checks.filter((check) => check.state === state).map(({ name }) => name);
    return names.length > 0 ? ` ${opening}: ${listNames(names)}.` : "";
  };
  return sentence("pending", "Still running") + sentence("stopped", "Cancelled or held, and worth starting again");
}

/** `--run-id` narrows the checks to one workflow run, which must be of the present head. */
async function ofAskedRun({ api, args }: StepRun, pr: Pr, checks: Check[]): Promise<Check[]> {
  if (args.runId === undefined) return checks;
  const id = String(args.runId).match(/^(?:.*\/actions\/runs\/)?(\d+)(?:[/?].*)?$/)?.[1];
  const schema = z.object({ head_sha: z.string(), check_suite_id: z.number() });
  const found = id ? await api.find(`actions/runs/${id}`, schema) : undefined;
  if (found?.head_sha === pr.head.sha) return checks.filter(({ run }) => run?.suite === found.check_suite_id);
  const problem = found
    ? `That workflow run is of ${shortSha(found.head_sha)}, and the head is now ${shortSha(pr.head.sha)}.`
    : "`--run-id` names no workflow run of this repository.";
  throw new KodyError("input", problem, { hint: "`@kody fix-ci` alone takes all that fails on the head." });
}

async function workflowOf({ api }: StepRun, { name, url, run }: Check) {
  const schema = z.object({ run_id: z.number(), workflow_name: textSchema });
  const job = run?.isActions ? await api.find(`actions/jobs/${run.id}`, schema) : undefined;
  return {
    failedRunId: job ? String(job.run_id) : "",
    failedWorkflowName: job?.workflow_name || name,
    failedRunUrl: job ? `${api.webUrl}/actions/runs/${job.run_id}` : url,
  };
}
