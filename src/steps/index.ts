import { profileFrom } from "../profile/catalog.ts";
import { canMerge } from "../profile/flows.ts";
import { hasTrait } from "../profile/plan.ts";
import { type Attempt, pendingTakeover } from "../runner/attempt.ts";
import type { Durable, Invocation } from "../runner/durable.ts";
import { executeProfile } from "../runner/execute.ts";
import type { Workload } from "../runner/perform.ts";
import type { Step } from "../runner/step.ts";
import { openMeter } from "../work/agent/meter.ts";
import { AgentSession } from "../work/agent/session.ts";
import { expectOpenTask, followBaseOnRetry } from "../work/branch.ts";
import { recallOutsideText } from "../work/context/outside.ts";
import { serveTakeover } from "../work/takeover.ts";
import { Work } from "../work/work.ts";
import { agent, notifyTerminal, parseAgentResult, postAgentComment, recordOutcome, skipAgent } from "./agent/agent.ts";
import {
  persistArtifacts,
  postPlanComment,
  postResearchComment,
  requirePlanDeviations,
  resolveArtifacts,
} from "./agent/artifacts.ts";
import {
  loadConventions,
  loadCoverageRules,
  loadIssueContext,
  loadTaskIssue,
  loadTaskState,
  setLifecycleLabel,
} from "./agent/context.ts";
import { composePrompt } from "./agent/prompt.ts";
import { studySteps } from "./agent/study.ts";
import { loadFailedChecks, requireRepair } from "./ci/fix-ci.ts";
import { mergePullRequest } from "./ci/merge.ts";
import { waitForCi } from "./ci/wait-for-ci.ts";
import { loadFeedback } from "./fix/load.ts";
import { answerThreads, requireFeedbackActions } from "./fix/reply.ts";
import { children, loadPlanPolicy } from "./flow/children.ts";
import { classifySteps } from "./flow/classify.ts";
import { approval, takeover, waitForSignal } from "./flow/people.ts";
import { tableSteps } from "./flow/table.ts";
import { checkOutIssue } from "./implement/branch.ts";
import { loadHouseStyle } from "./implement/house-style.ts";
import { askIfTaken } from "./implement/open-pulls.ts";
import { ensurePr } from "./implement/pull-request.ts";
import { commitAndPush, commitAndPushFix } from "./implement/push.ts";
import { reportChange } from "./implement/report.ts";
import { reproduceSteps } from "./implement/reproduce.ts";
import { verifySteps } from "./implement/verify.ts";
import { releaseSteps } from "./release/index.ts";
import { loadReview } from "./review/load.ts";
import { postReviewResult } from "./review/post.ts";
import { setupSteps } from "./setup/index.ts";
import { shell } from "./shell/index.ts";
import { type StepContext, threadFor } from "./step.ts";
import { reportIdlePulls } from "./upkeep/idle-pulls.ts";
import { resolveConflicts } from "./upkeep/resolve.ts";
import { revertCommits } from "./upkeep/revert.ts";
import { syncWithBase } from "./upkeep/sync.ts";
import { reportUpkeep } from "./upkeep/upkeep.ts";
import { watchPull } from "./watch/watch.ts";

const context = [
  loadIssueContext,
  loadConventions,
  loadCoverageRules,
  loadTaskIssue,
  loadTaskState,
  setLifecycleLabel,
  askIfTaken,
  checkOutIssue,
  loadHouseStyle,
];

const conversation = [composePrompt, skipAgent, agent, parseAgentResult, postAgentComment];

const delivery = [...verifySteps, commitAndPush, ensurePr, reportChange];

const artifacts = [resolveArtifacts, persistArtifacts, postPlanComment, postResearchComment, requirePlanDeviations];

const flows = [children, loadPlanPolicy, ...tableSteps, ...studySteps, ...classifySteps, ...reproduceSteps];

const reviewing = [loadReview, postReviewResult, loadFeedback, requireFeedbackActions, commitAndPushFix, answerThreads];

const people = [approval, waitForSignal, takeover];

const scripting = [shell, recordOutcome, notifyTerminal, reportIdlePulls];

/** Every step that a profile can list, built in or not. */
export const steps: ReadonlyMap<string, Step<StepContext>> = new Map(
  [
    ...context,
    ...conversation,
    ...delivery,
    ...artifacts,
    ...flows,
    ...reviewing,
    ...people,
    ...[waitForCi, loadFailedChecks, requireRepair, mergePullRequest],
    ...[syncWithBase, resolveConflicts, revertCommits, reportUpkeep, watchPull],
    ...releaseSteps,
    ...setupSteps,
    ...scripting,
  ].map((step) => [step.name, step]),
);

/** Gives the engine a run of a profile, made of these steps. */
export async function openWorkload(attempt: Attempt): Promise<Workload> {
  const { request, catalog, signal, github, services } = attempt;
  const work = new Work(attempt);
  const meter = openMeter(work);

  function contextFor({ profile, args, scope }: Invocation) {
    const agent = new AgentSession(work, meter, profile, scope);
    const shared = { request, profile, args, catalog, config: catalog.config, signal, github, work, agent, services };
    return (durable: Durable): StepContext => ({ ...shared, durable, thread: threadFor(work, profile, durable) });
  }

  return {
    async run() {
      const profile = profileFrom(catalog, request.command);
      // Its own merge closes the task, so a command that merges looks for itself. So does one that waits for that.
      const looksForItself = canMerge(profile, catalog) || hasTrait(profile, "watches");
      if (!attempt.isFresh && !looksForItself) await expectOpenTask(attempt);
      if (!attempt.isFresh) await recallOutsideText(work);
      await followBaseOnRetry(work);
      await serveTakeover(work);
      attempt.interruptWhen(() => work.checkout.isWritable && pendingTakeover(attempt) !== undefined);
      return executeProfile(attempt, { steps, contextFor }, { profile, args: request.args, scope: "" });
    },
    save: () => work.save(),
    keepPatch: () => work.compact("stopped").then(() => work.keepPatch()),
    close: () => work.close(),
  };
}
