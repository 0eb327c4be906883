import { authorize, userOf } from "../auth.ts";
import { branchTip } from "../git/storage.ts";
import { askMergeState, closedBy, queueFor, reviewDecision, shownHead, verdicts } from "../merging.ts";
import {
  type Account,
  type Comment,
  fullName,
  type Issue,
  nodeId,
  type Post,
  type Pull,
  type Repo,
  type Review,
  type ReviewComment,
} from "../model.ts";
import { found, Refusal } from "../reply.ts";
import { isVisible } from "../reviewing.ts";
import type { Call } from "../route.ts";
import { associationOf, commentView, issuePage } from "../views/issues.ts";
import { reviewCommentView, reviewView } from "../views/reviews.ts";

// Each function gives one type's fields. A field that is a function is resolved only when a query asks for it.

interface Paging {
  first?: number;
  last?: number;
  after?: string;
  before?: string;
}

function connection<T>(items: T[], node: (item: T) => object, { first, last, after, before }: Paging) {
  const cursor = (index: number) => btoa(String(index));
  let start = after ? Number(atob(after)) + 1 : 0;
  let end = before ? Number(atob(before)) : items.length;
  if (first) end = Math.min(end, start + first);
  if (last) start = Math.max(start, end - last);
  const edges = () => {
    const size = first ?? last;
    if (!size || size > 100)
      throw new Refusal(422, "You must provide a `first` or `last` value of at most 100 to paginate the connection.");
    return items.slice(start, end).map((item, index) => ({ cursor: cursor(start + index), node: node(item) }));
  };
  const cursors = end > start && { startCursor: cursor(start), endCursor: cursor(end - 1) };
  const pageInfo = { hasNextPage: end < items.length, hasPreviousPage: start > 0, ...cursors };
  return { edges, nodes: () => edges().map((edge) => edge.node), pageInfo, totalCount: items.length };
}

/** Here a bot's login has no `[bot]`. */
function actorNode(account: Account | undefined) {
  return (
    account && {
      __typename: account.type,
      id: nodeId(account.type, account.id),
      login: account.login.replace("[bot]", ""),
    }
  );
}

function postFields(call: Call, post: Post, kind: string, id = post.id) {
  return {
    ...{ __typename: kind, id: nodeId(kind, id), databaseId: id, fullDatabaseId: String(id), body: post.body },
    ...{
      author: actorNode(post.user),
      authorAssociation: associationOf(post),
      viewerDidAuthor: post.user === userOf(call.actor),
    },
    ...{
      createdAt: post.createdAt,
      updatedAt: post.updatedAt,
      lastEditedAt: post.edited?.at,
      editor: actorNode(post.edited?.by),
    },
    isMinimized: false,
  };
}

export function repoNode(call: Call, repo: Repo): object {
  const numbered = (name: string, fits: (issue: Issue) => boolean) => (args: { number: number }) => {
    const issue = repo.issues[args.number - 1];
    const thread = found(
      issue && fits(issue) && issue,
      `Could not resolve to ${name} with the number of ${args.number}.`,
    );
    authorize(call.actor, repo, thread.pull ? "pull_requests:read" : "issues:read", "read");
    return thread.pull ? pullNode(call, thread.pull) : issueNode(call, thread);
  };
  return {
    ...{ id: nodeId("Repository", repo.id), name: repo.name, nameWithOwner: fullName(repo), isPrivate: repo.private },
    issue: numbered("an Issue", (issue) => !issue.pull),
    pullRequest: numbered("a PullRequest", (issue) => issue.pull !== undefined),
    issueOrPullRequest: numbered("an issue or pull request", () => true),
  };
}

export function issueNode(call: Call, issue: Issue) {
  return {
    ...postFields(call, issue, issue.pull?.kind ?? issue.kind, issue.pull?.id),
    ...{ number: issue.number, title: issue.title, url: issuePage(call.hub, issue) },
    ...{ state: issue.closed ? "CLOSED" : "OPEN", closed: issue.closed !== undefined, closedAt: issue.closed?.at },
    repository: () => repoNode(call, issue.repo),
    comments: (paging: Paging) => connection(issue.comments, (comment) => commentNode(call, comment), paging),
    timelineItems: (paging: Paging) =>
      connection(
        issue.renamedAt ? [issue.renamedAt] : [],
        (createdAt) => ({ __typename: "RenamedTitleEvent", createdAt }),
        paging,
      ),
    // A keyword links only from a pull request into the default branch. One that was merged is listed in any case.
    closedByPullRequestsReferences: (args: Paging & { includeClosedPrs: boolean }): object => {
      const linked = issue.repo.issues
        .flatMap(({ pull, closed }) => (pull && (!closed || pull.merged || args.includeClosedPrs) ? pull : []))
        .filter((pull) => pull.base.ref === issue.repo.defaultBranch && closedBy(pull).includes(issue));
      return connection(linked, (pull) => pullNode(call, pull), args);
    },
    labels: (paging: Paging) => connection(issue.labels, (label) => label, paging),
  };
}

export function commentNode(call: Call, comment: Comment) {
  return { ...postFields(call, comment, comment.kind), url: () => commentView(call.hub, comment).html_url };
}

function removalNode({ reason, by, commit }: NonNullable<Pull["removal"]>) {
  const beforeCommit = commit && { oid: commit };
  return { __typename: "RemovedFromMergeQueueEvent", reason, actor: actorNode(by), beforeCommit };
}

export function pullNode(call: Call, pull: Pull) {
  const { issue, head, base, merged } = pull;
  const viewer = userOf(call.actor);
  const tip = branchTip(head.repo, head.ref);
  const decision = reviewDecision(pull);
  // GitHub may not tell of an approval that only a ruleset asks for.
  const isUntold = decision === "REVIEW_REQUIRED" && issue.repo.protections.get(base.ref)?.rulesetId;
  // Two fields of one query count as asking once.
  let asked: ReturnType<typeof askMergeState> | undefined;
  const mergeState = () => {
    asked ??= askMergeState(call, pull);
    return asked;
  };
  const reviews = (list: Review[], paging: Paging) => connection(list, (review) => reviewNode(call, review), paging);
  return {
    ...issueNode(call, issue),
    ...(merged && { state: "MERGED", mergedAt: merged.at, mergeCommit: { oid: merged.sha } }),
    ...{ isDraft: pull.draft, merged: merged !== undefined, isCrossRepository: head.repo !== issue.repo },
    ...{ headRefName: head.ref, headRefOid: () => shownHead(call, pull), baseRefName: base.ref, baseRefOid: base.sha },
    ...{ isInMergeQueue: pull.queued !== undefined, isMergeQueueEnabled: queueFor(pull) !== undefined },
    reviewDecision: isUntold ? null : decision,
    timelineItems: (args: Paging & { itemTypes?: string[] }) =>
      args.itemTypes?.includes("REMOVED_FROM_MERGE_QUEUE_EVENT")
        ? connection(pull.removal ? [pull.removal] : [], removalNode, args)
        : issueNode(call, issue).timelineItems(args),
    headRef: () => (tip ? { target: { __typename: "Commit", oid: tip } } : null),
    mergeStateStatus: async () => (await mergeState()).toUpperCase(),
    mergeable: async () => {
      const state = await mergeState();
      return state === "unknown" ? "UNKNOWN" : state === "dirty" ? "CONFLICTING" : "MERGEABLE";
    },
    reviews: (args: Paging & { states?: string[] }) =>
      reviews(
        pull.reviews.filter((review) => isVisible(review, viewer) && (args.states?.includes(review.state) ?? true)),
        args,
      ),
    latestOpinionatedReviews: (paging: Paging) => reviews(verdicts(pull), paging),
    reviewThreads: (paging: Paging) => {
      const heads = pull.comments.filter(({ replyTo, review }) => !replyTo && isVisible(review, viewer));
      return connection(heads, (first) => threadNode(call, first), paging);
    },
    closingIssuesReferences: (paging: Paging) =>
      connection(
        base.ref === issue.repo.defaultBranch ? closedBy(pull) : [],
        (linked) => issueNode(call, linked),
        paging,
      ),
  };
}

function inlineComments(call: Call, pull: Pull, fits: (comment: ReviewComment) => boolean) {
  return (paging: Paging): object =>
    connection(pull.comments.filter(fits), (comment) => inlineNode(call, comment), paging);
}

export function reviewNode(call: Call, review: Review) {
  const { html_url: url, submitted_at: submittedAt } = reviewView(call.hub, review);
  return {
    ...postFields(call, review, review.kind),
    ...{ url, submittedAt, state: review.state, commit: { oid: review.commit } },
    comments: inlineComments(call, review.pull, (comment) => comment.review === review),
  };
}

export function inlineNode(call: Call, comment: ReviewComment) {
  const view = reviewCommentView(call.hub, comment);
  return {
    ...postFields(call, comment, comment.kind),
    ...{
      url: view.html_url,
      path: view.path,
      diffHunk: view.diff_hunk,
      outdated: view.commit_id !== comment.review.pull.head.sha,
    },
    ...{
      line: view.line,
      originalLine: view.original_line,
      startLine: view.start_line,
      originalStartLine: view.original_start_line,
    },
    ...{ commit: { oid: view.commit_id }, originalCommit: { oid: view.original_commit_id } },
    replyTo: (): object | undefined => comment.replyTo && inlineNode(call, comment.replyTo),
    pullRequestReview: () => reviewNode(call, comment.review),
  };
}

/** A thread is known by its first comment. */
export function threadNode(call: Call, first: ReviewComment) {
  const node = inlineNode(call, first);
  return {
    ...node,
    ...{
      __typename: "PullRequestReviewThread",
      id: nodeId("PullRequestReviewThread", first.id),
      diffSide: first.anchor.side,
    },
    ...{
      isOutdated: node.outdated,
      isResolved: first.resolvedBy !== undefined,
      resolvedBy: actorNode(first.resolvedBy),
    },
    comments: inlineComments(call, first.review.pull, (comment) => (comment.replyTo ?? comment) === first),
  };
}
