import type { StepCatalog } from "../plan.ts";
import { agent, composePrompt, parseAgentResult, postAgentComment, skipAgent } from "./agent.ts";
import {
  persistArtifacts,
  postPlanComment,
  postResearchComment,
  requirePlanDeviations,
  resolveArtifacts,
} from "./artifacts.ts";
import { runFlow } from "./branch.ts";
import { children, loadPlanPolicy } from "./children.ts";
import { ciSteps } from "./ci/index.ts";
import { classifySteps } from "./classify.ts";
import { commitAndPush } from "./commit.ts";
import { postIssueComment } from "./conclude.ts";
import { loadConventions, loadCoverageRules, loadIssueContext, loadTaskState, setLifecycleLabel } from "./context.ts";
import { fixFlow } from "./fix/load.ts";
import { commitAndPushFix } from "./fix/push.ts";
import { answerThreads, requireFeedbackActions } from "./fix/reply.ts";
import { notifyTerminal, recordOutcome } from "./outcome.ts";
import { approval, takeover, waitForSignal } from "./people.ts";
import { ensurePr } from "./pull-request.ts";
import { releaseSteps } from "./release/index.ts";
import { reproduceSteps } from "./reproduce.ts";
import { reviewFlow } from "./review/load.ts";
import { postReviewResult } from "./review/post.ts";
import { shell } from "./shell/index.ts";
import { watchStalePrsFlow } from "./stale-pulls.ts";
import { studySteps } from "./study.ts";
import { tableSteps } from "./tables.ts";
import { upkeepSteps } from "./upkeep/index.ts";
import { verifySteps } from "./verify.ts";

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
