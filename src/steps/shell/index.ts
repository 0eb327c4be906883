import { z } from "zod";
import { fenced, inlineCode } from "../../github/safe-text.ts";
import { sections } from "../../markdown.ts";
import { runsAgent } from "../../profile/plan.ts";
import { defineFact } from "../../runner/fact.ts";
import { Halt } from "../../runner/halt.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import type { End } from "../../store/run-record.ts";
import { GH_NEEDS_GRANT, getsGitHubToken } from "../../work/profile-files.ts";
import { actionType, failedOutcome } from "../agent/agent.ts";
import { outcomeFact, outsideTextFact, skipAgentFact } from "../facts.ts";
import { isTrusted, runInWorkspace, runTrusted } from "./sandboxes.ts";
import { type Script, type ScriptResult, scriptSchema } from "./script.ts";

const REASON_FROM_OUTPUT = 800;
const REASON_IN_STATE = 1500;

/** What the latest script said. */
export const shellFact = defineFact(
  "shell",
  z.object({ exitCode: z.number(), output: z.string(), reason: z.string().optional(), prUrl: z.string().optional() }),
  { shell: (shell) => shell, prUrl: ({ prUrl }) => prUrl },
);

export const shell = defineStep({
  name: "shell",
  describe: 'Runs a bash file of the profile in a sandbox. Write it as `{"shell": "file.sh"}`.',
  with: scriptSchema,
  gives: { shell: shellFact, outcome: outcomeFact, skipAgent: skipAgentFact, outsideText: outsideTextFact },
  async run(run, _needs, script) {
    const trusted = isTrusted(run, script);
    const result = await (trusted ? runTrusted : runInWorkspace)(run, script);
    if (result instanceof Halt) return result;
    const { exitCode, stdout, reason } = result;
    const prUrl = ownPullUrl(run, result.prUrl) ?? run.find(shellFact)?.prUrl;
    const ended = outcomeAfter(run, script, result);
    const outcome = { ...ended, payload: { ...ended.payload, ...(prUrl && { prUrl }) } };
    return {
      shell: { exitCode, output: stdout, reason, prUrl },
      outcome,
      // With `gh`, a script can print anyone's issues and comments into the prompt.
      outsideText:
        (trusted && getsGitHubToken(run, run.profile) && runsAgent(run.profile) && !run.agent.hasBegun) || undefined,
      skipAgent: result.skipAgent || exitCode !== 0 || undefined,
      last: (outcome.status === "failed" && script.stopsOnFailure) || undefined,
    };
  },
});

/** The task's state may point at a pull request of this repository, and at nothing else. */
function ownPullUrl({ api }: StepRun, url: string | undefined): string | undefined {
  const number = url?.match(/\/pull\/(\d{1,10})$/)?.[1];
  const own = `${api.webUrl}/pull/${number}`;
  return url?.toLowerCase() === own.toLowerCase() ? own : undefined;
}

/** The first failure is the run's. What each script printed adds to its comment. */
function outcomeAfter(run: StepRun, script: Script, result: ScriptResult): End {
  const earlier = run.find(outcomeFact);
  const { exitCode, stdout, stderr, reason, prUrl } = result;
  const said = sections(reason, stdout && fenced(stdout), prUrl);
  if (exitCode === 0) {
    const outcome = earlier ?? {
      status: "succeeded",
      type: actionType(run, "COMPLETED"),
      payload: {},
      headline: "Done.",
    };
    const comment = sections(outcome.comment, said) || undefined;
    if (!reason || outcome.status === "failed") return { ...outcome, comment };
    const payload = { ...outcome.payload, reason: reason.slice(0, REASON_IN_STATE) };
    return { ...outcome, comment, payload, headline: reason.slice(0, 500) };
  }

  const how = result.timedOut
    ? `ran for longer than its \`timeoutSec\` of ${script.timeoutSec}`
    : `exited with ${exitCode}`;
  const cause = `${inlineCode(script.file)} ${how}.`;
  const lacksToken = !run.grants.githubToken && run.profile.cliTools.some(({ name }) => name === "gh");
  const details = sections(said, stderr && fenced(stderr), lacksToken && GH_NEEDS_GRANT);
  if (earlier?.status === "failed") return { ...earlier, comment: sections(earlier.comment, cause, details) };
  const failed = failedOutcome(run, cause, sections(details, "`@kody retry` runs it again."));
  const why = reason ?? sections(cause, (stderr || stdout).slice(-REASON_FROM_OUTPUT));
  return {
    ...failed,
    payload: { ...failed.payload, exitCode, reason: why.slice(0, REASON_IN_STATE) },
    comment: sections(failed.comment, earlier?.comment && `Before that:\n\n${earlier.comment}`),
  };
}
