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

/** The steps that check out a branch to push to. */
const checkouts = ["runFlow", "fixFlow", "fixCiFlow", "syncFlow", "resolveFlow", "revertFlow"];

const scripts = (...names: (string | false)[]): Step[] =>
  names.flatMap((script) => (script ? { script, with: {} } : []));

export function promptsIn(files: ProfileFiles): string[] {
  return Object.keys(files).filter((path) => /^(prompt|prompts\/.+)\.md$/.test(path));
}

export function stepsOf(
  file: ProfileFile,
  profile: Pick<Profile, "role" | "schedule" | "targets" | "files">,
  findings: Findings,
): Steps {
  const own = {
    preflight: readSteps(file, "preflight", profile.files, findings),
    postflight: readSteps(file, "postflight", profile.files, findings),
  };
  const prompts = promptsIn(profile.files);
  for (const path of prompts) findFile(profile.files, path, "prompt.md", findings);
  const hasPrompt = prompts.length > 0;
  const steps = file.lifecycle
    ? aroundPullRequest(own, file, profile.targets, findings)
    : withDefaults(own, profile, hasPrompt);
  if (!hasPrompt && lists(steps.preflight, "composePrompt")) {
    findings.problem("prompt.md", "is missing; add it beside profile.json, with what the agent should do");
  }
  if (hasPrompt && !lists(steps.preflight, "composePrompt", "skipAgent")) {
    findings.ignore("prompt.md (scripts.preflight has no composePrompt)");
  }
  return steps;
}

function lists(steps: Step[], ...names: string[]): boolean {
  return steps.some(({ script = "" }) => names.includes(script));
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

/** With a prompt, a profile answers in the thread. With shell steps and no prompt, it needs no agent. */
function withDefaults(
  own: Partial<Steps>,
  { role, schedule }: Pick<Profile, "role" | "schedule">,
  hasPrompt: boolean,
): Steps {
  const written = own.preflight ?? [];
  if (role === "container") return { preflight: written, postflight: own.postflight ?? [] };
  const hasThread = role !== "watch" && !schedule;
  // A profile that writes out both lists has said all that it does.
  const leavesPromptToKody = hasPrompt && !own.postflight && !lists(written, "composePrompt", "skipAgent");
  const onlyShell = !hasPrompt && written.length > 0 && written.every(({ shell }) => shell);
  const added =
    !own.preflight || leavesPromptToKody
      ? scripts(hasThread && !lists(written, "loadIssueContext", "runFlow") && "loadIssueContext", "composePrompt")
      : scripts(onlyShell && "skipAgent");
  const preflight = [...written, ...added];
  const answer = lists(preflight, "composePrompt") ? scripts("parseAgentResult", hasThread && "postAgentComment") : [];
  return { preflight, postflight: own.postflight ?? answer };
}

function aroundPullRequest(own: Partial<Steps>, file: ProfileFile, targets: Target[], findings: Findings): Steps {
  const { label, context, contextExtras, sync, verify, advance, mirrorState, finalize } = file.lifecycleConfig;
  const extras = contextExtras.map((script, index) => {
    const key = `lifecycleConfig.contextExtras[${index}]`;
    refuseUnsupported(script, key, findings);
    return { key, script, with: {} };
  });
  const written = own.preflight ?? [];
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
      {
        key: "lifecycleConfig.label",
        script: "setLifecycleLabel",
        with: { label: label.name, color: label.color, description: label.description },
      },
      ...(lists(written, ...checkouts)
        ? []
        : [...on("issue", "runFlow"), ...on("pr", "fixFlow", { needsFeedback: false })]),
      ...written,
      ...scripts(...contextSteps[context]).toSpliced(1, 0, ...extras),
      ...scripts("composePrompt"),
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
