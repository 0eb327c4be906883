import { drift } from "../anchors.ts";
import type { Hub } from "../hub.ts";
import { nodeId, type Review, type ReviewComment } from "../model.ts";
import { userView } from "./accounts.ts";
import { associationOf, issuePage, postView, pullUrl } from "./issues.ts";
import { hrefs } from "./pulls.ts";
import { apiUrl } from "./repos.ts";

export function reviewView(hub: Hub, review: Review) {
  const html = `${issuePage(hub, review.pull.issue)}#pullrequestreview-${review.id}`;
  const pull_request = pullUrl(hub, review.pull.issue);
  return {
    id: review.id,
    node_id: nodeId(review.kind, review.id),
    user: userView(hub, review.user),
    body: review.body,
    state: review.state,
    commit_id: review.commit,
    submitted_at: review.state === "PENDING" ? undefined : review.createdAt,
    author_association: associationOf(review),
    html_url: html,
    pull_request_url: pull_request,
    _links: hrefs({ html, pull_request }),
  };
}

export function reviewCommentView(hub: Hub, comment: ReviewComment) {
  const { anchor, review } = comment;
  const self = `${apiUrl(hub, comment.repo)}/pulls/comments/${comment.id}`;
  const html = `${issuePage(hub, review.pull.issue)}#discussion_r${comment.id}`;
  const pull_request = pullUrl(hub, review.pull.issue);
  const shift = drift(comment);
  const moved = (line: number | null) => (line === null || shift === undefined ? null : line + shift);
  return {
    ...postView(hub, comment, self),
    pull_request_review_id: review.id,
    in_reply_to_id: comment.replyTo?.id,
    path: anchor.path,
    diff_hunk: anchor.hunk,
    subject_type: anchor.line === null ? "file" : "line",
    commit_id: shift === undefined ? anchor.commit : review.pull.head.sha,
    original_commit_id: anchor.commit,
    line: moved(anchor.line),
    original_line: anchor.line,
    side: anchor.side,
    start_line: moved(anchor.startLine),
    original_start_line: anchor.startLine,
    start_side: anchor.startLine === null ? null : anchor.side,
    position: anchor.position,
    original_position: anchor.position,
    html_url: html,
    pull_request_url: pull_request,
    _links: hrefs({ self, html, pull_request }),
  };
}
