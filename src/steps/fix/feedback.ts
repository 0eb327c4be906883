import { z } from "zod";
import { mightMention } from "../../command/mention.ts";
import { count } from "../../figures.ts";
import {
  type InlineComment,
  listReviews,
  listThreads,
  OPINIONS,
  type Review,
  type ReviewThread,
} from "../../github/reviews.ts";
import { defineFact } from "../../runner/step.ts";
import { retention } from "../../store/keys.ts";
import { taskKey, taskOf } from "../../store/run-record.ts";
import { markUntrusted } from "../../thread/discussion.ts";
import { sections } from "../../thread/wording/markdown.ts";
import { DRAFT_PREFIX } from "../../thread/wording/pull-request.ts";
import { noteOutsideText } from "../../work/context/outside.ts";
import { takeWhatFits } from "../review/diff.ts";
import { type OwnReview, openInBodies, ownReviews } from "../review/record.ts";
import { excerpt, readable, showCode, showComments, showPlace, trustAmong } from "../review/threads.ts";
import type { StepContext } from "../step.ts";
import type { TargetPull } from "../target-pull.ts";

/** Each gets a reply, and GitHub allows about 80 writes a minute. */
const MOST_THREADS = 40;
const LIMITS = { threads: 80_000, reviews: 70_000, review: 30_000 };

const feedbackSchema = z.object({
  /** Empty when there is nothing to do. */
  text: z.string(),
  /** In the order in which the text numbers them. */
  threads: z.array(z.object({ id: z.number(), url: z.string(), readUpTo: z.number() })),
  threadsLeftOut: z.number(),
  /** People's reviews that were there by then. */
  reviews: z.array(z.number()).optional(),
});

export type Feedback = z.infer<typeof feedbackSchema>;

export const feedbackFact = defineFact("feedback", feedbackSchema, { feedback: ({ text }) => text });

/** The inline thread in which this very command was given. A flow's command is not its children's. */
export function commandThread({ request, durable }: StepContext): number | undefined {
  return !durable.isChild ? request.place?.inlineThread : undefined;
}

/** All that people and reviews ask for, as far as the model may read it. `answered`: an earlier run has dealt with this command. */
export async function collectFeedback(run: StepContext, pr: TargetPull): Promise<Feedback | "answered"> {
  const { github, request } = run;
  const [reviews, allThreads] = await Promise.all([listReviews(github, pr.number), listThreads(github, pr.number)]);
  const isCommand = ({ first }: ReviewThread) => first.id === commandThread(run);
  const candidates = [...allThreads.filter(isCommand), ...allThreads.filter((it) => !isCommand(it) && !it.isResolved)];
  const opinions = reviews.filter(({ body, state }) => body.trim() || OPINIONS.includes(state));
  const [own, isTrusted] = await Promise.all([
    ownReviews(github, reviews),
    trustAmong(github, [...opinions, ...candidates.flatMap(({ comments }) => comments)], request.by),
  ]);
  const latestOwn = [...new Map(own.map((review) => [review.record.command, review])).values()];

  const waiting: ReviewThread[] = [];
  for (const thread of candidates) {
    const shown = { ...thread, comments: await readable(github, thread.comments, isTrusted) };
    if (await waitsForKody(run, shown, latestOwn)) waiting.push(shown);
    else if (isCommand(thread) && shown.comments.filter(isTrusted).some(answersUpTo)) return "answered";
  }
  const described = waiting.slice(0, MOST_THREADS).map((thread) => ({
    ...thread,
    text: sections(showPlace(thread.first), showCode(thread.first), showComments(thread.comments, isTrusted)),
  }));
  const threads = takeWhatFits(described, LIMITS.threads, ({ text }) => text.length);
  const ownShown = own.filter(
    (review) =>
      threads.some(({ first }) => first.pull_request_review_id === review.id) ||
      (latestOwn.includes(review) && showOwnReview(own, review, pr).length > 0),
  );
  if (!threads.every(({ comments }) => comments.every(isTrusted)) || (await precedeApproval(run, ownShown)))
    await noteOutsideText(run.work, [], run.durable.at.scope);
  const threadsLeftOut = waiting.length - threads.length;

  const bodies = [
    ...standingReviews(
      opinions.filter((it) => (isTrusted(it) || request.repo.private) && !own.some(({ id }) => id === it.id)),
      pr,
    ).map((review) =>
      sections(
        `## The review by ${review.user.login}${ageOf(review.commit_id, pr)}`,
        markUntrusted(excerpt(review.body, LIMITS.review), review.user.login, isTrusted(review)),
      ),
    ),
    ...latestOwn.flatMap((review) => showOwnReview(own, review, pr)),
  ];
  const shown = takeWhatFits(bodies, LIMITS.reviews, ({ length }) => length);
  const asked = requestText(run);
  const isRedDraft = pr.isOwn && pr.draft && pr.discussion.subject.title.startsWith(DRAFT_PREFIX);
  const text = sections(
    asked && `## The request from ${request.by}\n\n${asked}`,
    ...shown,
    shown.length < bodies.length && `[${count(bodies.length - shown.length, "more part")} of reviews left out]`,
    ...threads.map((thread, index) => {
      const note = isCommand(thread) ? " (the request was made here)" : "";
      return `## Thread ${index + 1}${note}: ${thread.text}`;
    }),
    threadsLeftOut > 0 && `[${count(threadsLeftOut, "more open thread")} left out, for a later run]`,
    isRedDraft && !asked && "## The gates\n\nThis pull request is a draft because its gates failed. Make them pass.",
  );
  return {
    text,
    threads: threads.map(({ first, comments }) => ({
      id: first.id,
      url: first.html_url,
      readUpTo: comments.at(-1)?.id ?? first.id,
    })),
    threadsLeftOut,
    reviews: shown.length === bodies.length ? opinions.map(({ id }) => id) : [],
  };
}

/** An outsider may have steered a review from before the last approval, and that approval was of something else. */
async function precedeApproval({ thread }: StepContext, reviews: OwnReview[]): Promise<boolean> {
  const approved = reviews.length > 0 && (await thread.task()).approved;
  // GitHub's times are cut to the second.
  return !!approved && reviews.some(({ submitted_at }) => Date.parse(submitted_at ?? "") + 1000 <= approved.at);
}

/** By task: the reviews that a `fix` has worked on to its end. A review stands until its author comes back. */
const fixedKind = { name: "fixed-reviews:1", schema: z.array(z.number()), keptMs: retention.task };

export async function fixedReviews({ services, request }: StepContext): Promise<number[]> {
  return (await services.store.records(fixedKind).get(taskKey(taskOf(request)))) ?? [];
}

export async function markFixed({ services, request }: StepContext, { reviews = [] }: Feedback): Promise<void> {
  if (reviews.length === 0) return;
  await services.store
    .records(fixedKind)
    .update(taskKey(taskOf(request)), (ids = []) => [...new Set([...ids, ...reviews])]);
}

function requestText({ args, request, durable }: StepContext): string {
  const given = String(args.feedback ?? "");
  const said = !durable.isChild ? request.text : "";
  return said.includes(given) ? said : sections(said, given);
}

/** A thread waits until it is answered, and again once a person adds to it or a later review finds it unfixed. */
async function waitsForKody({ github }: StepContext, { first, comments }: ReviewThread, latestOwn: OwnReview[]) {
  const byKody = await Promise.all(comments.map(({ user }) => github.isKody(user)));
  const answer = comments.findLast((comment, index) => byKody[index] && answersUpTo(comment) > 0);
  const upTo = answer ? answersUpTo(answer) : 0;
  const isUpheld = ({ id, record }: OwnReview) =>
    id > (answer?.pull_request_review_id ?? 0) && record.carried.includes(String(first.id));
  return comments.some(({ id }, index) => id > upTo && (!byKody[index] || id === first.id)) || latestOwn.some(isUpheld);
}

/**
 * Each person's request for changes, until they approve or it is dismissed. A pull request's author can only comment,
 * so a later plain review of the present head counts too, unless it was a command.
 */
function standingReviews(reviews: Review[], pr: TargetPull): Review[] {
  const standing = new Map<string, { request?: Review | undefined; remark?: Review }>();
  for (const review of reviews) {
    const { login } = review.user;
    if (OPINIONS.includes(review.state)) {
      standing.set(login, { request: review.state === "CHANGES_REQUESTED" ? review : undefined });
    } else if (review.commit_id === pr.head.sha && !mightMention(review.body, ["kody"])) {
      standing.set(login, { ...standing.get(login), remark: review });
    }
  }
  return [...standing.values()]
    .flatMap(({ request, remark }) => [request ?? [], remark ?? []].flat())
    .filter(({ body }) => body.trim());
}

function showOwnReview(own: OwnReview[], review: OwnReview, pr: TargetPull): string[] {
  const findings = openInBodies(own, review).map(({ text }) => text);
  if (findings.length === 0 && review.record.verdict === "PASS") return [];
  const heading = `## Kody's own review${ageOf(review.record.commit, pr)}`;
  return [sections(heading, excerpt(review.opening, LIMITS.review)), ...findings];
}

function ageOf(commit: string | null, pr: TargetPull): string {
  return commit === pr.head.sha ? "" : " (of an earlier commit: check what is done already)";
}

/**
 * Each of Kody's answers in a thread names the last comment that it had read. A comment that came while it worked is
 * older than the answer, and still waits for one.
 */
export function answerMarker(readUpTo: number, key: string): string {
  return `<!-- kody:answer:v1 ${readUpTo} ${key} -->`;
}

/** Of a comment by Kody: the id of the last comment that it answers, or 0 if it is no answer. */
function answersUpTo({ body }: InlineComment): number {
  return Number(/<!-- kody:answer:v1 (\d{1,16}) \w+ -->/.exec(body)?.[1] ?? 0);
}
