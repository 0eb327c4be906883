import { toFailure } from "../../errors.ts";
import { ensurePullRequest, getPull, setDraft } from "../../github/pulls.ts";
import { type Pull, pullSchema } from "../../github/schemas.ts";
import { say } from "../../thread/say.ts";
import { isBranchOfTask, linkPull } from "../../thread/tasks.ts";
import { deliveryWords } from "../../thread/wording/delivery.ts";
import { DRAFT_PREFIX, pullRequestTitle, shortfall, whyNotReady } from "../../thread/wording/pull-request.ts";
import { branchFact, currentBranch } from "../../work/branch.ts";
import { allowedTitle } from "../../work/branch-rules.ts";
import { showScreenshots } from "../agent/screenshots.ts";
import { checksFact, issueFact, openedPullFact, pushedFact, resultFact } from "../facts.ts";
import { defineStep, type StepContext } from "../step.ts";
import { houseStyleFact, inHouseStyle } from "./house-style.ts";
import { bodyFor, type Delivered, onlyRewords, unedited } from "./pull-request-body.ts";

/** Kody takes back only a draft that it made itself, which its title shows. Gives whether the words changed. */
async function refresh(
  run: StepContext,
  pull: Pull,
  delivered: Delivered,
  newTitle: string | undefined,
): Promise<boolean> {
  const wasRed = pull.title.startsWith(DRAFT_PREFIX);
  const red = onlyRewords(delivered) ? wasRed : whyNotReady(delivered.checks) !== undefined;
  let isReworded = false;
  if ((red || wasRed) && !onlyRewords(delivered))
    await setDraft(run.github, pull, red).catch((error) => ignoreUnlessPassing(run, error));
  await run.github.edit(`pulls/${pull.number}`, pullSchema, async (now) => {
    const existing = {
      body: now.body,
      title: now.title.startsWith(DRAFT_PREFIX) ? now.title.slice(DRAFT_PREFIX.length) : now.title,
    };
    const title = newTitle && unedited(existing).title ? newTitle : existing.title;
    isReworded =
      title !== existing.title || (delivered.result?.description !== undefined && unedited(existing).description);
    return { title: red ? `${DRAFT_PREFIX}${title}` : title, body: await bodyFor(run, delivered, title, existing) };
  });
  return isReworded;
}

function ignoreUnlessPassing({ services }: StepContext, err: unknown): void {
  const { code, retryable } = toFailure(err);
  if (retryable || code === "lease-lost") throw err;
  services.log.info({ err }, "GitHub refused a change that the pull request can do without");
}

export const ensurePr = defineStep({
  name: "ensurePr",
  describe:
    "Opens the pull request, as a draft while a gate is red or none ran, or brings Kody's part of its body up to date.",
  label: "Open the pull request",
  needs: { branch: branchFact },
  uses: { found: pushedFact, checks: checksFact, result: resultFact, issue: issueFact, style: houseStyleFact },
  gives: { pull: openedPullFact },
  afterFailure: ({ found, checks }) => found !== undefined && shortfall(checks) !== undefined,
  async run(run, { branch: given, found, checks, result, issue, style }) {
    const branch = currentBranch(run.work, given);
    const { github, request, services } = run;

    const known = branch.pull && { ...branch.pull, opened: false };
    if (
      !found?.commit ||
      found.commit === branch.baseCommit ||
      (known && !found.isNew && !checks && !result?.title && !result?.description)
    )
      return { pull: known, skipped: true };
    // A push has passed any approval that was due.
    const screenshots = await showScreenshots(run, { commit: found.commit, isApproved: found.isNew });
    const delivered = { branch, pushed: { ...found, commit: found.commit }, checks, result, screenshots };
    const red = whyNotReady(checks) !== undefined;

    const subject = result?.commit_message?.trim().split("\n", 1)[0];
    const worded = result?.title ?? (subject || issue?.subject.title || request.title);
    const styled = allowedTitle(run.work, inHouseStyle(worded, style?.titles, subject), subject ?? "");
    const title = pullRequestTitle(github.redact(styled));
    const last = known && (await getPull(github, known.number));
    if (last?.state === "closed" && !last.merged_at) throw deliveryWords.closedMeanwhile(last.number);
    // One that was merged in the moment before the push lacks this commit.
    const existing = last && (last.state === "open" || last.head.sha === found.commit) ? last : undefined;
    const fresh = existing ? "" : await bodyFor(run, delivered, title);
    const pull =
      existing ??
      (await ensurePullRequest(github, {
        head: branch.name,
        base: branch.base,
        title: red ? `${DRAFT_PREFIX}${title}` : title,
        body: fresh,
        draft: red,
      }));
    let reworded = false;
    if (isBranchOfTask(pull.head.ref, request.task) && (await github.isKody(pull.user))) {
      await linkPull(services, request.repo, pull.number, request.task);
      if (pull.state === "open" && pull.body !== fresh)
        reworded = await refresh(run, pull, delivered, result?.title && title);
    } else if (screenshots) {
      await say(services, github, `${run.durable.runId} ${run.durable.key("screenshots")}`, pull, {
        text: "",
        trailer: screenshots,
      });
    }
    await run.thread.updateTask((task) => ({
      ...task,
      pr: pull.number,
      state: { ...task.state, core: { ...task.state.core, prUrl: pull.html_url } },
    }));

    // An edit of the state comment notifies nobody. This does.
    const isNews = !red && !(existing && onlyRewords(delivered));
    if (isNews && request.trigger !== "automatic" && pull.user.login !== request.by && !request.by.endsWith("[bot]")) {
      await github
        .send("POST", `pulls/${pull.number}/requested_reviewers`, { reviewers: [request.by] })
        .catch((error) => ignoreUnlessPassing(run, error));
    }
    return { pull: { number: pull.number, url: pull.html_url, opened: !existing, reworded } };
  },
});
