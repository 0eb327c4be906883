import type { StepCatalog } from "../profile/plan.ts";
import { agent, composePrompt, parseAgentResult, postAgentComment, skipAgent } from "./agent/agent.ts";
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
  loadTaskState,
  setLifecycleLabel,
} from "./agent/context.ts";
import { studySteps } from "./agent/study.ts";
import { ciSteps } from "./ci/index.ts";
import { fixFlow } from "./fix/load.ts";
import { commitAndPushFix } from "./fix/push.ts";
import { answerThreads, requireFeedbackActions } from "./fix/reply.ts";
import { children, loadPlanPolicy } from "./flow/children.ts";
import { classifySteps } from "./flow/classify.ts";
import { approval, takeover, waitForSignal } from "./flow/people.ts";
import { tableSteps } from "./flow/table.ts";
import { runFlow } from "./implement/branch.ts";
import { ensurePr } from "./implement/pull-request.ts";
import { commitAndPush } from "./implement/push.ts";
import { postIssueComment } from "./implement/report.ts";
import { reproduceSteps } from "./implement/reproduce.ts";
import { verifySteps } from "./implement/verify.ts";
import { notifyTerminal, recordOutcome } from "./outcome.ts";
import { releaseSteps } from "./release/index.ts";
import { reviewFlow } from "./review/load.ts";
import { postReviewResult } from "./review/post.ts";
import { shell } from "./shell/index.ts";
import { watchStalePrsFlow } from "./upkeep/idle-pulls.ts";
import { upkeepSteps } from "./upkeep/index.ts";

const context = [loadIssueContext, loadConventions, loadCoverageRules, loadTaskState, setLifecycleLabel, runFlow];

const conversation = [composePrompt, skipAgent, agent, parseAgentResult, postAgentComment];

const delivery = [...verifySteps, commitAndPush, ensurePr, postIssueComment];

const artifacts = [resolveArtifacts, persistArtifacts, postPlanComment, postResearchComment, requirePlanDeviations];

const flows = [children, loadPlanPolicy, ...tableSteps, ...studySteps, ...classifySteps, ...reproduceSteps];

const reviewing = [reviewFlow, postReviewResult, fixFlow, requireFeedbackActions, commitAndPushFix, answerThreads];

const people = [approval, waitForSignal, takeover];

const scripting = [shell, recordOutcome, notifyTerminal, watchStalePrsFlow];

/** Every step that a profile can list, built in or not. */
export const steps: StepCatalog = new Map(
  [
    ...context,
    ...conversation,
    ...delivery,
    ...artifacts,
    ...flows,
    ...reviewing,
    ...people,
    ...ciSteps,
    ...upkeepSteps,
    ...releaseSteps,
    ...scripting,
  ].map((step) => [step.name, step]),
);
