import { z } from "zod";
import { hasCode } from "../../errors.ts";
import { renderPost } from "../../github/posts.ts";
import { ensurePullRequest } from "../../github/pulls.ts";
import { inlineCode } from "../../github/safe-text.ts";
import type { Pull } from "../../github/schemas.ts";
import { defineFact } from "../../runner/fact.ts";
import { Halt } from "../../runner/halt.ts";
import type { StepRun } from "../../runner/step.ts";
import { runUnrepeatable } from "../../runner/unrepeatable.ts";
import { baseName } from "../names.ts";
import { runReleaseCommand, withSecrets } from "./commands.ts";
import { withChangelog, withTrackingLine } from "./markers.ts";
import { lookForPull, markIssue, NOTES_LIMIT } from "./pulls.ts";
import { defineReleaseStep, type Release, recorded, recordFact, releasedFact, releaseFact } from "./release-step.ts";
import { tipOf } from "./repository.ts";
import { tagOf } from "./version.ts";

export const deployUrlFact = defineFact("deployPrUrl", z.string());

export function deployBranch(run: StepRun): string | undefined {
  const { releaseBranch } = run.config.release;
  return releaseBranch === baseName(run) ? undefined : releaseBranch;
}

/** Undefined if the target has all of the base. That is asked of git, and never read into a refusal. */
async function openOrRefresh(
  run: StepRun,
  { version, base }: Release,
  target: string,
  notes: string,
): Promise<Pull | undefined> {
  const { api, checkout, request, runLink } = run;
  const title = `deploy: ${base} → ${target} (${tagOf(version)})`;
  const section = renderPost(api, { text: `## ${tagOf(version)}\n\n${notes}`, runLink }, NOTES_LIMIT);
  const bodyFrom = (body: string) => withTrackingLine(withChangelog(body, section), request.task);

  const { open, mine } = await lookForPull(run, { head: base, base: target });
  if (open) {
    const isKodysTitle = open.title.startsWith(`deploy: ${base} → ${target} (`);
    const wanted = { body: bodyFrom(open.body), title: isKodysTitle ? title : open.title };
    if (wanted.body !== open.body || wanted.title !== open.title)
      await api.send("PATCH", `pulls/${open.number}`, wanted);
    return open;
  }
  if (mine) return mine;
  const [from, to] = await Promise.all([tipOf(run, base), tipOf(run, target, "release.releaseBranch")]);
  if (await checkout.mirror.isAncestor(from, to)) return undefined;
  const body = bodyFrom(`Merging this deploys what is on ${inlineCode(base)}.`);
  return ensurePullRequest(api, { head: base, base: target, title, body, draft: false });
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
    if (!target)
      return { record: recorded(run, "There is no separate `release.releaseBranch`, and so no deploy pull request.") };
    const pull = await openOrRefresh(run, release, target, released.notes);
    if (!pull)
      return { record: recorded(run, `${inlineCode(target)} has it all already, so there is no deploy pull request.`) };
    await markIssue(run, pull.number);
    return {
      url: pull.html_url,
      record: recorded(run, `The deploy pull request is ${pull.html_url}. Kody does not merge it.`),
    };
  },
});

export const notifyRelease = defineReleaseStep({
  name: "notifyRelease",
  describe:
    "Runs `release.notifyCommand` with the operator's secrets, once. Its failure is reported, and fails nothing.",
  label: "Notify",
  needs,
  gives: { record: recordFact },
  async run(run, { release: { version, base }, released: { commit } }) {
    if (!run.config.release.notifyCommand) return undefined;
    const variables = { VERSION: version, DEPLOY_PR_URL: run.find(deployUrlFact) ?? "" };
    const result = await withSecrets(run, { commit, base }, (sandbox) => {
      const notify = async () => {
        const failure = await runReleaseCommand(run, sandbox, "notifyCommand", variables);
        return failure ? `⚠️ ${failure}` : "`release.notifyCommand` succeeded.";
      };
      return runUnrepeatable(run, "notify", "`release.notifyCommand`", notify, "A person confirmed the notification.");
    }).catch((error) => {
      if (!hasCode(error, "setup") || error.retryable) throw error;
      return `⚠️ \`release.notifyCommand\` could not run. ${error.message}`;
    });
    return result instanceof Halt ? result : { record: recorded(run, result) };
  },
});
