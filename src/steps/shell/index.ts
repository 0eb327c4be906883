import { z } from "zod";
import { fenced, inlineCode } from "../../github/safe-text.ts";
import { defineFact, outcomeFact, StepFailure } from "../../runner/step.ts";
import type { End } from "../../store/run-record.ts";
import { sections } from "../../thread/wording/markdown.ts";
import { scriptWords } from "../../thread/wording/steps/scripts.ts";
import { outsideTextFact } from "../../work/deliver.ts";
import { getsGitHubToken } from "../../work/profile-files.ts";
import { skipAgentFact } from "../facts.ts";
import { completed, defineStep, failed, type StepContext, SUMMARY_IN_STATE } from "../step.ts";
import { runInWorkspace, runTrusted } from "./sandboxes.ts";
import { type Script, type ScriptResult, scriptSchema } from "./script.ts";

const REASON_FROM_OUTPUT = 800;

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
  uses: { earlier: outcomeFact, lastScript: shellFact },
  gives: { shell: shellFact, outcome: outcomeFact, skipAgent: skipAgentFact, outsideText: outsideTextFact },
  // One without secrets can only clean up or report. One with secrets may deploy, so it has to say that it means to.
  afterFailure: (_facts, { trusted }, isAsked) => !trusted || isAsked,
  async run(run, { earlier, lastScript }, script) {
    const { trusted } = script;
    const result = await (trusted ? runTrusted : runInWorkspace)(run, script);
    const { exitCode, stdout, reason } = result;
    const prUrl = ownPullUrl(run, result.prUrl) ?? lastScript?.prUrl;
    const ended = outcomeAfter(run, script, result, earlier);
    const outcome = { ...ended, payload: { ...ended.payload, ...(prUrl && { prUrl }) } };
    const facts = {
      shell: { exitCode, output: stdout, reason, prUrl },
      // With `gh`, a script can print anyone's issues and comments into the prompt.
      outsideText:
        (trusted && getsGitHubToken(run.work, run.profile) && run.profile.runsAgent && !run.agent.hasBegun) ||
        undefined,
      skipAgent: result.skipAgent || undefined,
    };
    if (exitCode !== 0) throw new StepFailure(outcome, facts);
    return { ...facts, outcome: { ...outcome, status: earlier?.status ?? "succeeded" } };
  },
});

/** The task's state may point at a pull request of this repository, and at nothing else. */
function ownPullUrl({ github }: StepContext, url: string | undefined): string | undefined {
  const number = url?.match(/\/pull\/(\d{1,10})$/)?.[1];
  const own = `${github.webUrl}/pull/${number}`;
  return url?.toLowerCase() === own.toLowerCase() ? own : undefined;
}

/** The first failure is the run's. What each script printed adds to its comment. */
function outcomeAfter(
  run: StepContext,
  script: Script,
  result: ScriptResult,
  earlier: End | undefined,
): Omit<End, "status"> {
  const { exitCode, stdout, stderr, reason, prUrl } = result;
  const said = sections(reason, stdout && fenced(stdout), prUrl);
  if (exitCode === 0) {
    const outcome = earlier ?? completed(run);
    const comment = sections(outcome.comment, said) || undefined;
    if (!reason || outcome.status === "failed") return { ...outcome, comment };
    const payload = { ...outcome.payload, reason: reason.slice(0, SUMMARY_IN_STATE) };
    return { ...outcome, comment, payload, headline: reason.slice(0, 500) };
  }

  const how = result.timedOut
    ? `ran for longer than its \`timeoutSec\` of ${script.timeoutSec}`
    : `exited with ${exitCode}`;
  const cause = `${inlineCode(script.file)} ${how}.`;
  const { githubToken, secrets } = run.work.grants;
  const lacksToken = !(githubToken && script.trusted) && run.profile.cliTools.some(({ name }) => name === "gh");
  const mayLackSecrets = script.trusted === undefined && Object.keys(secrets).length > 0;
  const details = sections(
    said,
    stderr && fenced(stderr),
    lacksToken && scriptWords.ghNeedsGrant,
    mayLackSecrets && scriptWords.hadNoSecrets,
  );
  if (earlier?.status === "failed") return { ...earlier, comment: sections(earlier.comment, cause, details) };
  const { end } = failed(run, cause, sections(details, scriptWords.runsAgain));
  const why = reason ?? sections(cause, (stderr || stdout).slice(-REASON_FROM_OUTPUT));
  return {
    ...end,
    payload: { exitCode, reason: why.slice(0, SUMMARY_IN_STATE) },
    comment: sections(end.comment, earlier?.comment && `Before that:\n\n${earlier.comment}`),
  };
}
