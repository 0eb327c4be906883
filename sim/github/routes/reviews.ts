import { z } from "zod";
import { anchorIn, placeSchema } from "../anchors.ts";
import { userOf } from "../auth.ts";
import { pullDiff } from "../git/diff.ts";
import type { Pull, Review } from "../model.ts";
import { created, found, invalid, limitLength, noContent } from "../reply.ts";
import {
  addToReview,
  announceInline,
  announceReview,
  commentAlone,
  isVisible,
  startReview,
  submitReview,
  unprocessable,
} from "../reviewing.ts";
import { entity, input, paged, param, type RepoCall, repoRoute, sender } from "../route.ts";
import { requireAuthorOr, updatedSince } from "../threads.ts";
import { reviewCommentView, reviewView } from "../views/reviews.ts";
import { commentBody } from "./issues.ts";
import { pullOf } from "./pulls.ts";

const read = "pull_requests:read";
const write = "pull_requests:write";
const inline = "PullRequestReviewComment";

const states = { APPROVE: "APPROVED", REQUEST_CHANGES: "CHANGES_REQUESTED", COMMENT: "COMMENTED" } as const;
const eventSchema = z.enum(["APPROVE", "REQUEST_CHANGES", "COMMENT"]);

const reviewSchema = z.object({
  commit_id: z.string().optional(),
  body: z.string().default(""),
  event: eventSchema.optional(),
  comments: z.array(z.strictObject({ ...placeSchema.shape, body: z.string().min(1) })).default([]),
});

function checkVerdict(
  call: RepoCall,
  pull: Pull,
  event: keyof typeof states | undefined,
  body: string,
  comments: number,
) {
  limitLength("PullRequestReview", "body", body);
  const isOwn = pull.issue.user === sender(call);
  if (isOwn && event === "APPROVE") throw unprocessable("Review Can not approve your own pull request");
  if (isOwn && event === "REQUEST_CHANGES")
    throw unprocessable("Review Can not request changes on your own pull request");
  // GitHub's description asks for a body even beside inline comments. Its web page, which people use, does not.
  const speaks = body.trim() !== "" || (comments > 0 && call.actor.kind === "person");
  if (event && event !== "APPROVE" && !speaks) throw unprocessable(`Body is required for ${event}`);
}

function diffAt(pull: Pull, commit: string) {
  if (pull.issue.repo.objects.typeOf(commit) !== "commit")
    throw unprocessable("The commitOID is not part of the pull request");
  return pullDiff(pull, commit);
}

async function createReview(call: RepoCall) {
  const { hub } = call;
  const pull = pullOf(call);
  const { commit_id: commit = pull.head.sha, body, event, comments } = input(call, reviewSchema);
  checkVerdict(call, pull, event, body, comments.length);
  const { files } = await diffAt(pull, commit);
  const placed = comments.map((comment) => {
    limitLength(inline, "body", comment.body);
    const anchor = anchorIn(files, commit, comment);
    if (typeof anchor === "string") throw unprocessable(anchor);
    return { anchor, text: comment.body };
  });
  const review = startReview(hub, pull, sender(call), body, commit);
  for (const { anchor, text } of placed) addToReview(hub, review, text, anchor);
  if (event) submitReview(hub, review, states[event]);
  return reviewView(hub, review);
}

async function createComment(call: RepoCall) {
  const pull = pullOf(call);
  const { in_reply_to } = input(call, z.object({ in_reply_to: z.int().optional() }));
  if (in_reply_to) return reply(call, in_reply_to);
  const given = input(
    call,
    placeSchema.extend({ commit_id: z.string(), subject_type: z.enum(["line", "file"]).optional() }),
  );
  const { files } = await diffAt(pull, given.commit_id);
  const anchor = anchorIn(files, given.commit_id, given, given.subject_type === "file");
  if (typeof anchor === "string") {
    const field = `pull_request_review_thread.${anchor.startsWith("Path") ? "path" : "line"}`;
    throw invalid(inline, { field, message: `${field} must be part of the diff` });
  }
  return created(
    reviewCommentView(call.hub, commentAlone(call.hub, pull, sender(call), commentBody(call, inline), anchor)),
  );
}

function reply(call: RepoCall, id: number) {
  const pull = pullOf(call);
  const first = found(
    pull.comments.find((comment) => comment.id === id),
    "Parent comment not found",
  );
  if (first.replyTo) throw invalid(inline, { field: "in_reply_to", message: "Replies to replies are not supported" });
  const comment = commentAlone(call.hub, pull, sender(call), commentBody(call, inline), first.anchor, first);
  return created(reviewCommentView(call.hub, comment));
}

function reviewOf(call: RepoCall): Review {
  const review = entity(call, "PullRequestReview", "review_id");
  return found(review.pull === pullOf(call) && isVisible(review, userOf(call.actor)) && review);
}

function pendingReview(call: RepoCall): Review {
  const review = reviewOf(call);
  if (review.state !== "PENDING") throw unprocessable("The review is not pending");
  return review;
}

const commentOf = (call: RepoCall) => entity(call, inline, "comment_id");

export const reviewRoutes = [
  repoRoute("POST /pulls/{pull_number}/reviews", write, "read", createReview),
  repoRoute("GET /pulls/{pull_number}/reviews", read, "read", (call) => {
    const reviews = pullOf(call).reviews.filter((review) => isVisible(review, userOf(call.actor)));
    return paged(call, reviews, (review) => reviewView(call.hub, review));
  }),
  repoRoute("GET /pulls/{pull_number}/reviews/{review_id}", read, "read", (call) =>
    reviewView(call.hub, reviewOf(call)),
  ),
  repoRoute("PUT /pulls/{pull_number}/reviews/{review_id}", write, "read", (call) => {
    const review = reviewOf(call);
    requireAuthorOr(call, review, "write");
    const changes = call.hub.edit(review, sender(call), commentBody(call, review.kind));
    if (review.state !== "PENDING") announceReview(call.hub, review, sender(call), "edited", changes);
    return reviewView(call.hub, review);
  }),
  repoRoute("DELETE /pulls/{pull_number}/reviews/{review_id}", write, "read", (call) => {
    const review = pendingReview(call);
    const { pull } = review;
    for (const { id } of [review, ...pull.comments.filter((it) => it.review === review)]) call.hub.entities.delete(id);
    pull.reviews = pull.reviews.filter((other) => other !== review);
    pull.comments = pull.comments.filter((comment) => comment.review !== review);
    return reviewView(call.hub, review);
  }),
  repoRoute("POST /pulls/{pull_number}/reviews/{review_id}/events", write, "read", (call) => {
    const review = pendingReview(call);
    const { event, body = review.body } = input(call, z.object({ event: eventSchema, body: z.string().optional() }));
    checkVerdict(call, review.pull, event, body, review.pull.comments.filter((it) => it.review === review).length);
    review.body = body;
    submitReview(call.hub, review, states[event]);
    return reviewView(call.hub, review);
  }),
  repoRoute("PUT /pulls/{pull_number}/reviews/{review_id}/dismissals", write, "write", (call) => {
    const review = reviewOf(call);
    input(call, z.object({ message: z.string() }));
    if (review.state !== "APPROVED" && review.state !== "CHANGES_REQUESTED") {
      throw unprocessable(`Can not dismiss a ${review.state.toLowerCase()} pull request review`);
    }
    review.state = "DISMISSED";
    announceReview(call.hub, review, sender(call), "dismissed");
    return reviewView(call.hub, review);
  }),
  // This list has the older shape, with positions and no line numbers.
  repoRoute("GET /pulls/{pull_number}/reviews/{review_id}/comments", read, "read", (call) => {
    const review = reviewOf(call);
    return paged(
      call,
      review.pull.comments.filter((it) => it.review === review),
      (comment) => {
        const { line, original_line, side, start_line, original_start_line, start_side, ...view } = reviewCommentView(
          call.hub,
          comment,
        );
        return view;
      },
    );
  }),

  repoRoute("POST /pulls/{pull_number}/comments", write, "read", createComment),
  repoRoute("POST /pulls/{pull_number}/comments/{comment_id}/replies", write, "read", (call) =>
    reply(call, Number(param(call, "comment_id"))),
  ),
  repoRoute("GET /pulls/{pull_number}/comments", read, "read", (call) => {
    const comments = pullOf(call).comments.filter(({ review }) => review.state !== "PENDING");
    return paged(call, updatedSince(call, comments), (comment) => reviewCommentView(call.hub, comment));
  }),
  repoRoute("GET /pulls/comments/{comment_id}", read, "read", (call) => reviewCommentView(call.hub, commentOf(call))),
  repoRoute("PATCH /pulls/comments/{comment_id}", write, "read", (call) => {
    const comment = commentOf(call);
    requireAuthorOr(call, comment, "write");
    announceInline(
      call.hub,
      comment,
      sender(call),
      "edited",
      call.hub.edit(comment, sender(call), commentBody(call, inline)),
    );
    return reviewCommentView(call.hub, comment);
  }),
  repoRoute("DELETE /pulls/comments/{comment_id}", write, "read", (call) => {
    const comment = commentOf(call);
    const { pull } = comment.review;
    requireAuthorOr(call, comment, "write");
    pull.comments = pull.comments.filter((other) => other !== comment);
    // The first reply, if there is one, becomes the head of the thread.
    const replies = pull.comments.filter((other) => other.replyTo === comment);
    for (const other of replies) other.replyTo = other === replies[0] ? undefined : replies[0];
    call.hub.entities.delete(comment.id);
    announceInline(call.hub, comment, sender(call), "deleted");
    return noContent();
  }),
];
