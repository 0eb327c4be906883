const paging = "first: Int, last: Int, after: String, before: String";

const connection = (type: string) => `
  type ${type}Edge { cursor: String!, node: ${type} }
  type ${type}Connection { nodes: [${type}], edges: [${type}Edge], pageInfo: PageInfo!, totalCount: Int! }`;

const authored = `
  id: ID!, author: Actor, editor: Actor, authorAssociation: CommentAuthorAssociation!, body: String!
  createdAt: DateTime!, updatedAt: DateTime!, lastEditedAt: DateTime, viewerDidAuthor: Boolean!`;

// GitHub calls `databaseId` an Int, but its values are past the 32 bits that a standard Int holds.
const post = `${authored}, databaseId: BigInt, fullDatabaseId: BigInt, url: URI!`;

const thread = `${post}
  number: Int!, title: String!, closed: Boolean!, closedAt: DateTime, repository: Repository!
  comments(${paging}): IssueCommentConnection!, labels(${paging}): LabelConnection`;

/** Of a timeline there is only the latest change of title and the latest removal from a merge queue. */
const timeline = (type: string) =>
  `timelineItems(${paging}, itemTypes: [${type}TimelineItemsItemType!]): ${type}TimelineItemsConnection!`;
const timelineTypes = (type: string, [item, event] = ["", ""]) => `
  enum ${type}TimelineItemsItemType { RENAMED_TITLE_EVENT ${item} }
  union ${type}TimelineItems = RenamedTitleEvent ${event}
  ${connection(`${type}TimelineItems`)}`;

const placed = "path: String!, line: Int, originalLine: Int, startLine: Int, originalStartLine: Int";

const mutation = (name: string, input: string, payload: string) => {
  const type = name.replace(/^./, (letter) => letter.toUpperCase());
  return `
    input ${type}Input { ${input}, clientMutationId: String }
    type ${type}Payload { ${payload}, clientMutationId: String }
    extend type Mutation { ${name}(input: ${type}Input!): ${type}Payload }`;
};

/** The part of GitHub's schema that the simulator serves, under GitHub's own names. */
export const typeDefinitions = `
  scalar BigInt
  scalar DateTime
  scalar GitObjectID
  scalar URI
  enum CommentAuthorAssociation { COLLABORATOR CONTRIBUTOR FIRST_TIMER FIRST_TIME_CONTRIBUTOR MANNEQUIN MEMBER NONE OWNER }
  enum DiffSide { LEFT RIGHT }
  enum IssueState { OPEN CLOSED }
  enum MergeableState { CONFLICTING MERGEABLE UNKNOWN }
  enum MergeStateStatus { BEHIND BLOCKED CLEAN DIRTY HAS_HOOKS UNKNOWN UNSTABLE }
  enum PullRequestReviewDecision { APPROVED CHANGES_REQUESTED REVIEW_REQUIRED }
  enum PullRequestReviewState { APPROVED CHANGES_REQUESTED COMMENTED DISMISSED PENDING }
  enum PullRequestState { OPEN CLOSED MERGED }
  enum ReactionContent { THUMBS_UP THUMBS_DOWN LAUGH CONFUSED HEART HOORAY ROCKET EYES }

  interface Node { id: ID! }
  interface Actor { login: String! }
  interface Reactable { id: ID! }
  interface Comment { ${authored} }
  union IssueOrPullRequest = Issue | PullRequest

  type PageInfo { hasNextPage: Boolean!, hasPreviousPage: Boolean!, startCursor: String, endCursor: String }
  type User implements Actor { id: ID!, login: String! }
  type Bot implements Actor { id: ID!, login: String! }
  type Organization implements Actor { id: ID!, login: String! }
  interface GitObject { oid: GitObjectID! }
  type Commit implements GitObject { oid: GitObjectID! }
  type Ref { target: GitObject }
  type Label { name: String! }
  type RemovedFromMergeQueueEvent { reason: String, actor: Actor, beforeCommit: Commit }
  type MergeQueueEntry { position: Int! }
  type RenamedTitleEvent { createdAt: DateTime! }
  ${timelineTypes("Issue")}
  ${timelineTypes("PullRequest", ["REMOVED_FROM_MERGE_QUEUE_EVENT", "| RemovedFromMergeQueueEvent"])}
  type Reaction { id: ID!, content: ReactionContent! }

  type Repository {
    id: ID!, name: String!, nameWithOwner: String!, isPrivate: Boolean!
    issue(number: Int!): Issue
    pullRequest(number: Int!): PullRequest
    issueOrPullRequest(number: Int!): IssueOrPullRequest
  }
  type Issue implements Node & Reactable & Comment { ${thread}, ${timeline("Issue")}, state: IssueState!
    closedByPullRequestsReferences(${paging}, includeClosedPrs: Boolean = false): PullRequestConnection
  }
  type IssueComment implements Node & Reactable & Comment { ${post}, isMinimized: Boolean! }
  type PullRequest implements Node & Reactable & Comment {
    ${thread}, ${timeline("PullRequest")}
    state: PullRequestState!, isDraft: Boolean!, merged: Boolean!, mergedAt: DateTime, mergeCommit: Commit
    headRef: Ref, headRefName: String!, headRefOid: GitObjectID!, baseRefName: String!, baseRefOid: GitObjectID!
    isCrossRepository: Boolean!, isInMergeQueue: Boolean!, isMergeQueueEnabled: Boolean!
    mergeable: MergeableState!, mergeStateStatus: MergeStateStatus!, reviewDecision: PullRequestReviewDecision
    reviews(${paging}, states: [PullRequestReviewState!]): PullRequestReviewConnection
    latestOpinionatedReviews(${paging}): PullRequestReviewConnection
    reviewThreads(${paging}): PullRequestReviewThreadConnection!
    closingIssuesReferences(${paging}): IssueConnection
  }
  type PullRequestReview implements Node & Reactable & Comment {
    ${post}, state: PullRequestReviewState!, submittedAt: DateTime, commit: Commit
    comments(${paging}): PullRequestReviewCommentConnection!
  }
  type PullRequestReviewComment implements Node & Reactable & Comment {
    ${post}, ${placed}, diffHunk: String!, outdated: Boolean!, isMinimized: Boolean!, commit: Commit, originalCommit: Commit
    replyTo: PullRequestReviewComment, pullRequestReview: PullRequestReview
  }
  type PullRequestReviewThread implements Node {
    id: ID!, ${placed}, diffSide: DiffSide!, isResolved: Boolean!, isOutdated: Boolean!, resolvedBy: User
    comments(${paging}): PullRequestReviewCommentConnection!
  }
  ${["Issue", "IssueComment", "Label", "PullRequest", "PullRequestReview", "PullRequestReviewComment", "PullRequestReviewThread"].map(connection).join("")}

  type Query { node(id: ID!): Node, repository(owner: String!, name: String!): Repository }
  type Mutation
  ${mutation("markPullRequestReadyForReview", "pullRequestId: ID!", "pullRequest: PullRequest")}
  ${mutation("convertPullRequestToDraft", "pullRequestId: ID!", "pullRequest: PullRequest")}
  ${mutation("enqueuePullRequest", "pullRequestId: ID!, expectedHeadOid: GitObjectID", "mergeQueueEntry: MergeQueueEntry")}
  ${mutation("dequeuePullRequest", "id: ID!", "mergeQueueEntry: MergeQueueEntry")}
  ${mutation("resolveReviewThread", "threadId: ID!", "thread: PullRequestReviewThread")}
  ${mutation("unresolveReviewThread", "threadId: ID!", "thread: PullRequestReviewThread")}
  ${mutation("addPullRequestReviewThreadReply", "pullRequestReviewThreadId: ID!, body: String!", "comment: PullRequestReviewComment")}
  ${mutation("addReaction", "subjectId: ID!, content: ReactionContent!", "reaction: Reaction, subject: Reactable")}
`;
