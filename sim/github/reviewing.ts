import { emit } from "./events.ts";
import type { Hub } from "./hub.ts";
import type { Account, Anchor, Pull, Review, ReviewComment } from "./model.ts";
import { Refusal } from "./reply.ts";
import { isLockedTo } from "./threads.ts";
import { briefPullView } from "./views/pulls.ts";
import { reviewCommentView, reviewView } from "./views/reviews.ts";

/** Reviews are refused with plain strings that do not name the item at fault. */
export const unprocessable = (...errors: string[]) => new Refusal(422, "Unprocessable Entity", { errors });

/** What is pending is seen by its author alone. */
export const isVisible = (review: Review, user: Account | undefined) =>
  review.state !== "PENDING" || review.user === user;

export function startReview(hub: Hub, pull: Pull, user: Account, body: string, commit: string): Review {
  if (isLockedTo(pull.issue, user)) throw unprocessable("lock prevents review");
  if (pull.reviews.some((review) => review.user === user && review.state === "PENDING")) {
    throw unprocessable("User can only have one pending review per pull request");
  }
  const post = hub.newPost(pull.issue.repo, user, body);
  const review = hub.keep<Review>({ ...post, kind: "PullRequestReview", pull, commit, state: "PENDING" });
  pull.reviews.push(review);
  return review;
}

export function addToReview(
  hub: Hub,
  review: Review,
  body: string,
  anchor: Anchor,
  replyTo?: ReviewComment,
): ReviewComment {
  const post = hub.newPost(review.repo, review.user, body);
  const comment = hub.keep<ReviewComment>({ ...post, kind: "PullRequestReviewComment", review, anchor, replyTo });
  review.pull.comments.push(comment);
  return comment;
}

export function submitReview(hub: Hub, review: Review, state: Review["state"]): void {
  review.state = state;
  review.pull.reviewers.delete(review.user);
  announceReview(hub, review, review.user, "submitted");
  for (const comment of review.pull.comments) {
    if (comment.review === review) announceInline(hub, comment, review.user, "created");
  }
}

/** A lone comment or reply comes wrapped in a review with no body, so it causes two webhooks. */
export function commentAlone(
  hub: Hub,
  pull: Pull,
  user: Account,
  body: string,
  anchor: Anchor,
  replyTo?: ReviewComment,
) {
  const review = startReview(hub, pull, user, "", anchor.commit);
  const comment = addToReview(hub, review, body, anchor, replyTo);
  submitReview(hub, review, "COMMENTED");
  return comment;
}

export function announceReview(hub: Hub, review: Review, by: Account, action: string, changes?: object): void {
  review.pull.issue.updatedAt = hub.now();
  // Webhooks give the state in lower case, and null for no body.
  const view = { ...reviewView(hub, review), state: review.state.toLowerCase(), body: review.body || null };
  emit(hub, review.repo, by, "pull_request_review", {
    action,
    changes,
    review: view,
    pull_request: briefPullView(hub, review.pull),
  });
}

export function announceInline(hub: Hub, comment: ReviewComment, by: Account, action: string, changes?: object): void {
  const views = { comment: reviewCommentView(hub, comment), pull_request: briefPullView(hub, comment.review.pull) };
  emit(hub, comment.repo, by, "pull_request_review_comment", { action, changes, ...views });
}
