import { z } from "zod";
import { type Check, readCi } from "../../github/checks.ts";
import { textSchema } from "../../github/schemas.ts";
import { defineFact, fields, outcomeFact, StepFailure } from "../../runner/step.ts";
import { listNames, sections, shortSha } from "../../thread/wording/markdown.ts";
import { ciWords } from "../../thread/wording/steps/ci.ts";
import { jobLogsFact } from "../../work/agent/job-logs.ts";
import { branchFact } from "../../work/branch.ts";
import { outsideTextFact } from "../../work/deliver.ts";
import { promptDiff } from "../review/diff.ts";
import { actionType, defineStep, nothingToDo, type StepContext } from "../step.ts";
import { checkOutToPush, loadPull, type TargetPull, targetPullFact } from "../target-pull.ts";
import { describeFailedChecks, jobsShown } from "./failure-report.ts";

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

export const loadFailedChecks = defineStep({
  name: "loadFailedChecks",
  describe:
    "Checks out the pull request and loads the failed checks of its head, as `failedLogTail`, `failedRunId`, `failedWorkflowName` and `failedRunUrl`, with `pr.*` and `prDiff`.",
  label: "Read the failed checks",
  uses: { loaded: targetPullFact, open: branchFact },
  gives: {
    pr: targetPullFact,
    branch: branchFact,
    failure: failureFact,
    logs: jobLogsFact,
    outsideText: outsideTextFact,
    outcome: outcomeFact,
  },
  async run(run, { loaded, open }) {
    const pr = loaded ?? (await loadPull(run));
    const branch = checkOutToPush(run, pr, open);
    const head = shortSha(pr.head.sha);
    if (run.args.head && !pr.head.sha.startsWith(String(run.args.head).toLowerCase()))
      return nothingToRepair(run, ciWords.headMovedOn(head));

    const checks = await ofAskedRun(run, pr, (await readCi(run.github, pr.head.sha)).checks);
    const failed = checks.filter(({ state }) => state === "failed");
    const [first] = failed;
    if (!first) return nothingToRepair(run, ciWords.nothingFailed(head, describeOpen(checks)));

    const [failedLogTail, workflow, diff] = await Promise.all([
      describeFailedChecks(run, failed),
      workflowOf(run, failed.find((check) => check.run?.isActions) ?? first),
      promptDiff(run.work.mirror, pr, { from: pr.mergeBase, limit: DIFF_LIMIT }),
    ]);
    const failure = { ...workflow, failedLogTail, prDiff: diff.text };
    return { pr, branch, failure, logs: jobsShown(failed), outsideText: pr.isOutside };
  },
});

export const requireRepair = defineStep({
  name: "requireRepair",
  describe: "After `reportChange`: fails a run that has changed nothing, since CI is then as red as before.",
  needs: { outcome: outcomeFact },
  gives: { outcome: outcomeFact },
  afterFailure: true,
  async run(run, { outcome }) {
    if (outcome.type !== actionType(run, "NO_CHANGE")) return undefined;
    const next = ciWords.stillFails;
    const headline = `${outcome.headline} ${next}`;
    throw new StepFailure({ ...outcome, headline, comment: sections(outcome.comment, next) });
  },
});

function nothingToRepair(run: StepContext, reason: string) {
  return nothingToDo(run, ciWords.nothingToRepair(reason), { payload: { reason } });
}

function describeOpen(checks: Check[]): string {
  const sentence = (state: Check["state"], opening: string) => {
    const names = checks.filter((check) => check.state === state).map(({ name }) => name);
    return names.length > 0 ? ` ${opening}: ${listNames(names)}.` : "";
  };
  return sentence("pending", "Still running") + sentence("stopped", "Cancelled or held, and worth starting again");
}

/** `--run-id` narrows the checks to one workflow run, which must be of the present head. */
async function ofAskedRun({ github, args }: StepContext, pr: TargetPull, checks: Check[]): Promise<Check[]> {
  if (args.runId === undefined) return checks;
  const id = String(args.runId).match(/^(?:.*\/actions\/runs\/)?(\d+)(?:[/?].*)?$/)?.[1];
  const schema = z.object({ head_sha: z.string(), check_suite_id: z.number() });
  const found = id ? await github.find(`actions/runs/${id}`, schema) : undefined;
  if (found?.head_sha === pr.head.sha) return checks.filter(({ run }) => run?.suite === found.check_suite_id);
  const problem = found
    ? ciWords.runOfOlderHead(found.head_sha, pr.head.sha)
    : "`--run-id` names no workflow run of this repository.";
  throw ciWords.wrongRun(problem);
}

async function workflowOf({ github }: StepContext, { name, url, run }: Check) {
  const schema = z.object({ run_id: z.number(), workflow_name: textSchema });
  const job = run?.isActions ? await github.find(`actions/jobs/${run.id}`, schema) : undefined;
  return {
    failedRunId: job ? String(job.run_id) : "",
    failedWorkflowName: job?.workflow_name || name,
    failedRunUrl: job ? `${github.webUrl}/actions/runs/${job.run_id}` : url,
  };
}
