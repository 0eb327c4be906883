import { z } from "zod";
import { hasCode } from "../../errors.ts";
import { renderPost } from "../../github/posts.ts";
import { ensurePullRequest } from "../../github/pulls.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { type Pull, pullSchema } from "../../github/schemas.ts";
import { defineFact } from "../../runner/step.ts";
import { releaseWords } from "../../thread/wording/steps/release.ts";
import { baseName, type StepContext } from "../step.ts";
import { runReleaseCommand, withSecrets } from "./commands.ts";
import { lookForPull, markIssue, NOTES_LIMIT, withChangelog, withTrackingLine } from "./pulls.ts";
import { defineReleaseStep, type Release, recordFact, releasedFact, releaseFact } from "./release-step.ts";
import { tipOf } from "./repository.ts";
import { tagOf } from "./version.ts";

export const deployUrlFact = defineFact("deployPrUrl", z.string());

export function deployBranch(run: StepContext): string | undefined {
  const { releaseBranch } = run.config.release;
  return releaseBranch === baseName(run) ? undefined : releaseBranch;
}

/** Undefined if the target has all of the base. That is asked of git, and never read into a refusal. */
async function openOrRefresh(
  run: StepContext,
  release: Release,
  target: string,
  notes: string,
): Promise<Pull | undefined> {
  const { base } = release;
  const { github, work, request, thread } = run;
  const title = `deploy: ${base} → ${target} (${tagOf(release)})`;
  const section = renderPost(
    github,
    { text: `## ${tagOf(release)}\n\n${notes}`, runLink: thread.runLink },
    NOTES_LIMIT,
  );
  const bodyFrom = (body: string) => withTrackingLine(withChangelog(body, section), request.task);

  const { open, mine } = await lookForPull(run, { head: base, base: target });
  if (open) {
    await github.edit(`pulls/${open.number}`, pullSchema, (now) => ({
      body: bodyFrom(now.body),
      title: now.title.startsWith(`deploy: ${base} → ${target} (`) ? title : now.title,
    }));
    return open;
  }
  if (mine) return mine;
  const [from, to] = await Promise.all([tipOf(run, base), tipOf(run, target, "release.releaseBranch")]);
  if (await work.mirror.isAncestor(from, to)) return undefined;
  const body = bodyFrom(releaseWords.deployBody(base));
  return ensurePullRequest(github, { head: base, base: target, title, body, draft: false });
}

const needs = { release: releaseFact, released: releasedFact };

export const openDeployPr = defineReleaseStep({
  name: "openDeployPr",
  describe:
    "Opens or refreshes the pull request from the base branch to `release.releaseBranch`, and leaves it unmerged.",
  label: "Open the deploy pull request",
  needs,
  gives: { url: deployUrlFact, record: recordFact },
  async run(run, { release, released }) {
    const target = deployBranch(run);
    if (!target) return { record: [releaseWords.noDeployBranch] };
    const pull = await openOrRefresh(run, release, target, released.notes);
    if (!pull) return { record: [`${inlineCode(target)} has it all already, so there is no deploy pull request.`] };
    await markIssue(run, pull.number);
    return {
      url: pull.html_url,
      record: [releaseWords.deployOpened(pull.html_url)],
    };
  },
});

export const notifyRelease = defineReleaseStep({
  name: "notifyRelease",
  describe:
    "Runs `release.notifyCommand` with the operator's secrets, once. Its failure is reported, and fails nothing.",
  label: "Notify",
  needs,
  uses: { deployUrl: deployUrlFact },
  gives: { record: recordFact },
  async run(run, { release: { version, base }, released: { commit }, deployUrl }) {
    if (!run.config.release.notifyCommand) return undefined;
    const variables = { VERSION: version, DEPLOY_PR_URL: deployUrl ?? "" };
    const result = await withSecrets(run, { commit, base }, (sandbox) => {
      const notify = async () => {
        const failure = await runReleaseCommand(run, sandbox, "notifyCommand", variables);
        return failure ? `⚠️ ${failure}` : "`release.notifyCommand` succeeded.";
      };
      return run.durable.atMostOnce("notify", "`release.notifyCommand`", notify, releaseWords.notifyConfirmed);
    }).catch((error) => {
      if (!hasCode(error, "setup") || error.retryable) throw error;
      return releaseWords.notifyCouldNotRun(error.message);
    });
    return { record: [result] };
  },
});
