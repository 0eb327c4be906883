import type { ReleasePull } from "../../github/releases.ts";
import { listReviews, OPINIONS } from "../../github/reviews.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { getTask } from "../../thread/tasks.ts";
import { releaseWords } from "../../thread/wording/steps/release.ts";
import { trustAmong } from "../review/threads.ts";
import type { StepContext } from "../step.ts";

/** What a release needs from people before it merges. A branch with no protection makes GitHub ask for none of it. */

export async function awaitReview(run: StepContext, pull: ReleasePull, reason: string): Promise<void> {
  const comment = releaseWords.waitsForReview(pull.html_url, reason);
  const wait = {
    kind: "review",
    key: `review ${pull.head.sha}`,
    label: `a review of #${pull.number}`,
    comment,
  } as const;
  // The step looks at the pull request afresh on each wake-up, and comes here again only if it is still held.
  await run.durable.waitFor({ ...wait, recheckInMs: run.services.settings.sweepMs }, () => undefined);
}

export async function awaitConsent(run: StepContext, pull: ReleasePull): Promise<void> {
  const objector = await findObjector(run, pull);
  return objector
    ? awaitReview(run, pull, `${inlineCode(objector)} has requested changes.`)
    : awaitApprovalOfOtherWork(run, pull);
}

/** A writer whose latest opinion is a request for changes. */
async function findObjector({ github, request }: StepContext, pull: ReleasePull): Promise<string | undefined> {
  const opinions = (await listReviews(github, pull.number)).filter(({ state }) => OPINIONS.includes(state));
  const latest = new Map(opinions.map((review) => [review.user.login, review]));
  const objections = [...latest.values()].filter(({ state }) => state === "CHANGES_REQUESTED");
  return objections.find(await trustAmong(github, objections, request.by))?.user.login;
}

/** What a command such as `fix` pushed there would be published, with the operator's secrets, and nobody has read it. */
async function awaitApprovalOfOtherWork(run: StepContext, pull: ReleasePull): Promise<void> {
  const pushed = (await getTask(run.services, { repoId: run.github.repo.id, number: pull.number }))?.pushed;
  if (!pushed) return;
  await run.durable.waitForApproval({
    key: `release ${pushed}`,
    what: `the release of \`${pushed.slice(0, 7)}\``,
    shows: releaseWords.pushedByOther(pull.html_url),
  });
}
