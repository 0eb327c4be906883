import type { ReleasePull } from "../../github/releases.ts";
import { listReviews, OPINIONS } from "../../github/reviews.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { expired, park, WAIT_FOR_PERSON_MS, waitForApproval } from "../../runner/durable.ts";
import { Halt } from "../../runner/halt.ts";
import type { StepRun } from "../../runner/step.ts";
import { getTask } from "../../thread/tasks.ts";
import { trustAmong } from "../review/threads.ts";

/** What a release needs from people before it merges. A branch with no protection makes GitHub ask for none of it. */

export async function awaitReview(run: StepRun, pull: ReleasePull, reason: string): Promise<Halt> {
  const label = `a review of #${pull.number}`;
  const halt = await park(run, run.at, {
    kind: "review",
    key: `review ${pull.head.sha}`,
    label,
    comment: `⏸️ The release waits for ${pull.html_url}. ${reason} Kody goes on by itself once it is approved.`,
    timeoutMs: WAIT_FOR_PERSON_MS,
    recheckInMs: run.services.settings.sweepMs,
  });
  return halt === "expired" ? expired(label, WAIT_FOR_PERSON_MS) : halt;
}

export async function awaitConsent(run: StepRun, pull: ReleasePull): Promise<Halt | undefined> {
  const objector = await findObjector(run, pull);
  return objector
    ? awaitReview(run, pull, `${inlineCode(objector)} has requested changes.`)
    : awaitApprovalOfOtherWork(run, pull);
}

/** A writer whose latest opinion is a request for changes. */
async function findObjector({ api, request }: StepRun, pull: ReleasePull): Promise<string | undefined> {
  const opinions = (await listReviews(api, pull.number)).filter(({ state }) => OPINIONS.includes(state));
  const latest = new Map(opinions.map((review) => [review.user.login, review]));
  const objections = [...latest.values()].filter(({ state }) => state === "CHANGES_REQUESTED");
  return objections.find(await trustAmong(api, objections, request.by))?.user.login;
}

/** What a command such as `fix` pushed there would be published, with the operator's secrets, and nobody has read it. */
async function awaitApprovalOfOtherWork(run: StepRun, pull: ReleasePull): Promise<Halt | undefined> {
  const pushed = (await getTask(run.services, { repoId: run.api.repo.id, number: pull.number }))?.pushed;
  if (!pushed) return undefined;
  const decision = await waitForApproval(run, run.at, {
    key: `release ${pushed}`,
    what: `the release of \`${pushed.slice(0, 7)}\``,
    shows: `Another command of Kody's pushed that commit to the release pull request. Read ${pull.html_url}/files first.`,
  });
  return decision instanceof Halt ? decision : undefined;
}
