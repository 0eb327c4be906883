import type { Target } from "../command/inputs.ts";
import { findFile } from "./files.ts";
import type { ProfileFile } from "./schema.ts";
import type { Findings, Profile, ProfileFiles, Step } from "./types.ts";

type Steps = Pick<Profile, "preflight" | "postflight">;

const defaultShellSeconds = 300;

/** Steps that belong to features Kody does not have, so that the refusal can name the feature. */
const unsupported: [feature: string, steps: RegExp][] = [
  ["missions", /Mission|IssueState/],
  ["jobs", /JobState|Duty|AgentResponsibility|ScheduledExecutableTick|CompanyActivity|CapabilityReports/],
  ["the vault", /Vault|^memorizeFlow$|MemorizePr/],
  ["QA discovery", /Qa[A-Z]|^loadLinkedFinding$/],
];

const contextSteps = {
  task: ["loadTaskState", "loadConventions", "loadPriorArt", "loadMemoryContext", "loadCoverageRules"],
  "ci-fix": ["loadTaskState", "loadConventions", "loadCoverageRules"],
  minimal: [],
};

const scripts = (...names: (string | false)[]): Step[] =>
  names.flatMap((script) => (script ? { script, with: {} } : []));

export function stepsOf(
  file: ProfileFile,
  profile: Pick<Profile, "role" | "targets" | "files">,
  findings: Findings,
): Steps {
  const own = {
    preflight: readSteps(file, "preflight", profile.files, findings),
    postflight: readSteps(file, "postflight", profile.files, findings),
  };
  const prompts = Object.keys(profile.files).filter((path) => /^(prompt|prompts\/.+)\.md$/.test(path));
  for (const path of prompts) findFile(profile.files, path, "prompt.md", findings);
  const hasPrompt = prompts.length > 0;
  const steps = file.lifecycle
    ? aroundPullRequest(own, file, profile.targets, findings)
    : withDefaults(own, profile.role, hasPrompt);
  if (!hasPrompt && composesPrompt(steps.preflight)) {
    findings.problem("prompt.md", "is missing; add it beside profile.json, with what the agent should do");
  }
  return steps;
}

function composesPrompt(steps: Step[]): boolean {
  return steps.some(({ script }) => script === "composePrompt");
}

function readSteps(file: ProfileFile, list: keyof Steps, files: ProfileFiles, findings: Findings): Step[] | undefined {
  return file.scripts[list]?.flatMap(({ script, shell, timeoutSec, ...settings }, index): Step | [] => {
    const key = `scripts.${list}[${index}]`;
    const moved = file.lifecycle && { key };
    if (shell && !script) {
      const path = findFile(files, shell, `${key}.shell`, findings);
      return path ? { ...moved, shell: path, timeoutSec: timeoutSec ?? defaultShellSeconds, ...settings } : [];
    }
    if (script && !shell) {
      if (script === "shell") findings.problem(`${key}.script`, 'is no name of a step; write {"shell": "file.sh"}');
      if (timeoutSec) findings.problem(`${key}.timeoutSec`, "is for shell steps only; remove it");
      refuseUnsupported(script, `${key}.script`, findings);
      return { ...moved, script, ...settings };
    }
    findings.problem(key, 'needs exactly one of "script" and "shell"');
    return [];
  });
}

function refuseUnsupported(script: string, key: string, findings: Findings): void {
  const [feature] = unsupported.find(([, steps]) => steps.test(script)) ?? [];
  if (feature) findings.problem(key, `${script} needs ${feature}, which Kody does not support; remove the step`);
}

/** With nothing written, a profile answers in the thread. With shell steps and no prompt, it needs no agent. */
function withDefaults(own: Partial<Steps>, role: Profile["role"], hasPrompt: boolean): Steps {
  if (role === "container") return { preflight: own.preflight ?? [], postflight: own.postflight ?? [] };
  const hasThread = role !== "watch";
  const preflight = own.preflight ?? scripts(hasThread && "loadIssueContext", "composePrompt");
  const onlyShell = !hasPrompt && preflight.length > 0 && preflight.every(({ shell }) => shell);
  const answer = composesPrompt(preflight) ? scripts("parseAgentResult", hasThread && "postAgentComment") : [];
  return { preflight: [...preflight, ...scripts(onlyShell && "skipAgent")], postflight: own.postflight ?? answer };
}

function aroundPullRequest(own: Partial<Steps>, file: ProfileFile, targets: Target[], findings: Findings): Steps {
  const { label, context, contextExtras, sync, verify, advance, mirrorState, finalize } = file.lifecycleConfig;
  for (const [index, script] of contextExtras.entries()) {
    refuseUnsupported(script, `lifecycleConfig.contextExtras[${index}]`, findings);
  }
  const loaders: string[] = contextSteps[context];
  // A command that works on both gets either an issue or a pull request as its argument.
  const on = (target: Target, script: string, options = {}): Step[] => {
    if (!targets.includes(target)) return [];
    const runWhen = { [target === "pr" ? "args.issue" : "args.pr"]: "undefined" };
    return [{ script, with: options, ...(targets.length > 1 && { runWhen }) }];
  };
  const push = targets.includes("pr") ? "commitAndPushFix" : "commitAndPush";
  return {
    preflight: [
      ...(sync ? on("pr", "syncFlow") : []),
      { script: "setLifecycleLabel", with: { label: label.name, color: label.color, description: label.description } },
      ...(own.preflight ?? [...on("issue", "runFlow"), ...on("pr", "fixFlow", { needsFeedback: false })]),
      ...scripts(...loaders.toSpliced(1, 0, ...contextExtras), "composePrompt"),
    ],
    postflight: [
      ...scripts("parseAgentResult"),
      ...(own.postflight ?? []),
      ...(verify ? scripts("verifyWithRetry", "checkCoverageWithRetry", "abortUnfinishedGitOps") : []),
      ...scripts(push, "ensurePr", "postIssueComment", "writeAgentRunSummary", "saveTaskState"),
      ...scripts(mirrorState && "mirrorStateToPr", advance && "advanceFlow", finalize && "finalizeTerminal"),
    ],
  };
}
