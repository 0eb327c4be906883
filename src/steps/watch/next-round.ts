import { z } from "zod";
import { mightMention } from "../../command/mention.ts";
import { readCi } from "../../github/checks.ts";
import { mergeStanding, readStanding } from "../../github/merging/standing.ts";
import { listReviews } from "../../github/reviews.ts";
import { describeCi } from "../../thread/wording/steps/ci.ts";
import { watchWords } from "../../thread/wording/steps/watch.ts";
import { awaitCi } from "../ci/wait-for-ci.ts";
import { collectFeedback, fixedReviews } from "../fix/feedback.ts";
import { trustAmong } from "../review/threads.ts";
import type { StepContext } from "../step.ts";
import type { TargetPull } from "../target-pull.ts";

export const roundSchema = z.object({
  pull: z.number(),
  reason: z.enum(["conflict", "review", "ci", "behind"]),
  /** The commits or reviews that it is about. A watch takes on each of them once. */
  about: z.array(z.string()),
});

export type Round = z.infer<typeof roundSchema>;

type Next = { round: Omit<Round, "pull"> } | { ready: string } | { waitsFor: string; isSoon: boolean };

/** What stands between the pull request and its merge. While CI runs and nothing else is to do, the run parks here. */
export async function nextRound(run: StepContext, pr: TargetPull, earlier: Round[]): Promise<Next> {
  const { github, work } = run;
  const { head, base } = pr;
  const isNew = (thing: string) => !earlier.some(({ about }) => about.includes(thing));
  const [merge, failure] = [`merge ${head.sha} ${base.sha}`, `ci ${head.sha}`];
  const isBehind = pr.mergeBase !== base.sha && isNew(merge);
  const hasFailed = async () =>
    isNew(failure) && (await readCi(github, head.sha)).checks.some(({ state }) => state === "failed");
  const repair = { round: { reason: "ci", about: [failure] } } satisfies Next;
  const catchUp = { round: { reason: "behind", about: [merge] } } satisfies Next;

  // A push would take it out of the queue, which tests it on top of the base anyway.
  const inQueue = { waitsFor: watchWords.waitsForQueue, isSoon: true };
  if (isBehind && (await readStanding(github, pr.number)).isInMergeQueue) return inQueue;
  if (isBehind && !(await (await work.store()).mergeTree(head.sha, base.sha)).isClean)
    return { round: { reason: "conflict", about: [merge] } };
  const asks = await writersAsks(run, pr);
  if (asks.some(isNew)) return { round: { reason: "review", about: asks } };
  // CI on the watch's own push is left to finish, or a busy base would start it anew for ever.
  const isOwnPush = work.attempt.journal.all("pushed").at(-1)?.commit === head.sha;
  if (isBehind && !isOwnPush) return (await hasFailed()) ? repair : catchUp;

  const ci = await awaitCi(run, { key: "watch", sha: head.sha, baseBranch: base.ref });
  if (ci.verdict === "failed" && (await hasFailed())) return repair;
  if (ci.verdict === "failed" || ci.verdict === "timeout")
    return isBehind ? catchUp : { waitsFor: watchWords.waitsForCi(ci.names), isSoon: false };

  const standing = await mergeStanding(github, pr.number, head.sha);
  if (!standing) return { ready: describeCi(ci, head.sha) };
  if (standing.status === "queued") return inQueue;
  if (standing.status !== "blocked") return { waitsFor: watchWords.waitsForGitHub, isSoon: true };
  return isBehind ? catchUp : { waitsFor: watchWords.waitsForPerson(standing.reason), isSoon: standing.mayPass };
}

/**
 * Writers' threads that wait for an answer, and their reviews with words of their own. A review stands until its
 * author comes back, so at the start of a watch one of an earlier commit is taken as dealt with.
 */
async function writersAsks(run: StepContext, pr: TargetPull): Promise<string[]> {
  const { github, durable, services, request } = run;
  const reviews = await listReviews(github, pr.number);
  const old = await durable.once("old reviews", z.array(z.number()), () =>
    reviews.flatMap(({ id, commit_id }) => (commit_id === pr.head.sha ? [] : id)),
  );
  const feedback = reviews.length > 0 && (await collectFeedback(run, pr));
  if (!feedback || feedback === "answered" || !feedback.text) return [];

  const handles = ["kody", (await services.github.identity()).slug];
  const fixed = await fixedReviews(run);
  const worded = reviews.filter(
    // A review that mentions Kody is a command of its own.
    ({ id, user, state, body }) =>
      user.type !== "Bot" &&
      ["CHANGES_REQUESTED", "COMMENTED"].includes(state) &&
      ![...old, ...fixed].includes(id) &&
      body.trim() &&
      !mightMention(body, handles),
  );
  const isTrusted = await trustAmong(github, worded, request.by);
  return [
    ...worded.filter(isTrusted).map(({ id }) => `review ${id}`),
    ...feedback.threads.map(({ readUpTo }) => `thread ${readUpTo}`),
  ];
}
