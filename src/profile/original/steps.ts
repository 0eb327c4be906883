import { findWord } from "../../config/lenient.ts";
import type { ListedStep, ProfileFile } from "../schema.ts";
import type { Findings } from "../types.ts";

/** Names that a profile may list and that add no step, each with the reason why none is needed. */
export const needlessSteps: ReadonlyMap<string, string> = new Map([
  ["buildSyntheticPlugin", "The agent always has the profile's skills and subagents."],
  ["diagMcp", "An MCP server that does not start fails the run, with the cause."],
  ["loadMemoryContext", "Every prompt has the facts from `@kody remember`. `.kody/memory/` is not read."],
  ["setCommentTarget", "Kody answers where the command was given."],
  ["abortUnfinishedGitOps", "Kody commits the workspace's files, whatever state its `.git` is in."],
  ["stageMergeConflicts", "Kody commits the workspace's files, and refuses any that hold conflict markers."],
  ["saveTaskState", "Every run's result is stored in the task's state comment."],
  ["mirrorStateToPr", "An issue and its pull request are one task, with one state."],
  ["finalizeTerminal", "Every run settles its status and its label. Listing this makes `shipped` the default `phase`."],
  ["persistFlowState", "Each row of an orchestrator's table stores the flow as it acts."],
  ["advanceFlow", "A flow moves on whenever one of its commands ends."],
  ["writeRunSummary", "Every run has a page on Kody's dashboard."],
  ["writeAgentRunSummary", "Every run has a page on Kody's dashboard."],
]);

/** From a step's older name to its present one. */
export const renamedSteps: ReadonlyMap<string, string> = new Map([
  ["runFlow", "checkOutIssue"],
  ["fixFlow", "loadFeedback"],
  ["reviewFlow", "loadReview"],
  ["fixCiFlow", "loadFailedChecks"],
  ["mergeFlow", "mergePullRequest"],
  ["syncFlow", "syncWithBase"],
  ["resolveFlow", "resolveConflicts"],
  ["revertFlow", "revertCommits"],
  ["watchStalePrsFlow", "reportIdlePulls"],
  ["postIssueComment", "reportChange"],
  ["checkCoverageWithRetry", "verifyWithRetry"],
]);

/** Steps that belong to features Kody does not have, so that the refusal can name the feature. */
const unsupported: [feature: string, steps: RegExp][] = [
  ["missions", /Mission|IssueState/],
  ["jobs", /JobState|Duty|AgentResponsibility|ScheduledExecutableTick|CompanyActivity|CapabilityReports/],
  ["the vault", /Vault|^memorizeFlow$|MemorizePr/],
  ["QA discovery", /Qa[A-Z]|^loadLinkedFinding$/],
];

/** A step's id, as a profile, a journal or `retry --from` may have it, under the step's present name. */
export function currentStepId(id: string): string {
  return id.replace(/^\w+(?=#|$)/, (name) => renamedSteps.get(findWord([...renamedSteps.keys()], name) ?? "") ?? name);
}

/** Renames steps, drops those that add nothing, and gives an orchestrator's table its first and last step. */
export function translateSteps(file: ProfileFile, findings: Findings): ProfileFile {
  const { preflight, postflight } = file.scripts;
  const lists = (name: string) => [...(preflight ?? []), ...(postflight ?? [])].some(({ script }) => script === name);
  const isChecked = lists("verify") || lists("verifyWithRetry");

  function translate(entries: ListedStep[]): ListedStep[] {
    return entries.flatMap(({ script, ...entry }) => {
      if (!script) return entry;
      const [feature] = unsupported.find(([, names]) => names.test(script)) ?? [];
      if (feature)
        findings.problem(
          `${entry.key}.script`,
          `${script} needs ${feature}, which Kody does not support; remove the step`,
        );
      if (feature || needlessSteps.has(script) || (script === "checkCoverageWithRetry" && isChecked)) return [];
      return { ...entry, script: renamedSteps.get(script) ?? script };
    });
  }
  const keyed = (list: string, entries: Omit<ListedStep, "key">[]) =>
    translate(entries.map((entry, index) => ({ ...entry, key: `${list}[${index}]` })));
  const ofTable = (script: string) => (lists("startFlow") && !lists(script) ? [{ script, with: {} }] : []);
  const after = [...ofTable("enterFlow"), ...keyed("scripts.postflight", postflight ?? []), ...ofTable("leaveFlow")];
  const extras = file.lifecycleConfig.contextExtras.map((script) => ({ script, with: {} }));

  return {
    ...file,
    phase: file.phase ?? (postflight?.some(({ script }) => script === "finalizeTerminal") ? "shipped" : undefined),
    scripts: {
      preflight: preflight && keyed("scripts.preflight", preflight),
      postflight: postflight || after.length > 0 ? after : undefined,
    },
    lifecycleConfig: {
      ...file.lifecycleConfig,
      contextExtras: keyed("lifecycleConfig.contextExtras", extras).flatMap(({ script }) => script ?? []),
    },
  };
}
