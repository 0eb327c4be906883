import { z } from "zod";
import type { RepoApi } from "./repo-api.ts";
import { commentSchema, textSchema, userSchema } from "./schemas.ts";

const association = z.string().default("NONE");

const reviewSchema = z.object({
  id: z.number(),
  user: userSchema,
  author_association: association,
  body: textSchema,
  state: z.string(),
  commit_id: z.string().nullable(),
  submitted_at: z.string().nullish(),
  html_url: z.string(),
});

export type Review = z.infer<typeof reviewSchema>;

/** The states of a review that replace its author's earlier one. A comment does not. */
export const OPINIONS = ["APPROVED", "CHANGES_REQUESTED", "DISMISSED"];

const inlineCommentSchema = commentSchema.extend({
  author_association: association,
  /** Even a lone reply comes in a review of its own. */
  pull_request_review_id: z.number().nullable(),
  in_reply_to_id: z.number().nullish(),
  path: z.string(),
  diff_hunk: z.string(),
  /** Null once later commits have changed the line, and for a comment on a whole file. */
  line: z.number().nullish(),
  start_line: z.number().nullish(),
  original_line: z.number().nullish(),
  side: z.string().optional(),
});

export type InlineComment = z.infer<typeof inlineCommentSchema>;

export interface ReviewThread {
  nodeId: string;
  isResolved: boolean;
  /** A login. Writers can resolve a thread, and so can the pull request's author. */
  resolvedBy: string | undefined;
  /** Its id stands for the thread in the REST API. */
  first: InlineComment;
  /** Oldest first, `first` among them. */
  comments: InlineComment[];
}

export interface NewInlineComment {
  path: string;
  body: string;
  line: number;
  side: "RIGHT";
  start_line?: number;
  start_side?: "RIGHT";
}

/** Oldest first. */
export function listReviews(api: RepoApi, number: number): Promise<Review[]> {
  return api.list(`pulls/${number}/reviews`, z.array(reviewSchema));
}

export function listInlineComments(api: RepoApi, number: number): Promise<InlineComment[]> {
  return api.list(`pulls/${number}/comments`, z.array(inlineCommentSchema));
}

/** Always a comment: an approval would count towards a branch's rules, and a request for changes would block it. */
export function createReview(
  api: RepoApi,
  number: number,
  review: { commit_id?: string; body: string; comments: NewInlineComment[] },
  look: () => Promise<Review | undefined>,
): Promise<Review> {
  return api.create(`pulls/${number}/reviews`, { ...review, event: "COMMENT" }, reviewSchema, look);
}

const threadsQuery = `query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes { id isResolved resolvedBy { login } comments(first: 1) { nodes { fullDatabaseId } } }
    }
  } }
}`;

const threadPageSchema = z.object({
  pageInfo: z.object({ hasNextPage: z.boolean(), endCursor: z.string().nullable() }),
  nodes: z.array(
    z.object({
      id: z.string(),
      isResolved: z.boolean(),
      resolvedBy: z.object({ login: z.string() }).nullable(),
      comments: z.object({ nodes: z.array(z.object({ fullDatabaseId: z.coerce.number() })) }),
    }),
  ),
});

const threadsAnswerSchema = z.object({
  repository: z.object({ pullRequest: z.object({ reviewThreads: threadPageSchema }) }),
});

/** Oldest first. Only GraphQL knows whether a thread is resolved, and only REST tells a bot from a person by login. */
export async function listThreads(api: RepoApi, number: number): Promise<ReviewThread[]> {
  const byThread = new Map<number, InlineComment[]>();
  const threadOf = new Map<number, InlineComment[]>();
  for (const comment of (await listInlineComments(api, number)).sort((a, b) => a.id - b.id)) {
    const root = comment.in_reply_to_id ?? comment.id;
    const comments = byThread.get(root) ?? [];
    comments.push(comment);
    byThread.set(root, comments);
    threadOf.set(comment.id, comments);
  }

  const threads: ReviewThread[] = [];
  const variables = { owner: api.repo.owner, name: api.repo.name, number, after: null as string | null };
  for (let hasMore = byThread.size > 0; hasMore; ) {
    const { repository } = await api.graphql(threadsQuery, variables, threadsAnswerSchema);
    const { nodes, pageInfo } = repository.pullRequest.reviewThreads;
    for (const { id, isResolved, resolvedBy, comments: opening } of nodes) {
      const comments = threadOf.get(opening.nodes[0]?.fullDatabaseId ?? 0);
      if (comments?.[0])
        threads.push({ nodeId: id, isResolved, resolvedBy: resolvedBy?.login, first: comments[0], comments });
    }
    variables.after = pageInfo.endCursor;
    hasMore = pageInfo.hasNextPage;
  }
  return threads;
}

export async function resolveThread(api: RepoApi, nodeId: string): Promise<void> {
  const query = "mutation($id: ID!) { resolveReviewThread(input: {threadId: $id}) { clientMutationId } }";
  await api.graphql(query, { id: nodeId }, z.unknown());
}
