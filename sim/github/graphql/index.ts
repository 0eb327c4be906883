import { buildSchema, type GraphQLError, graphql } from "graphql";
import { z } from "zod";
import { authorize } from "../auth.ts";
import { emitChange } from "../events.ts";
import { advanceQueues, dequeue, enqueue } from "../merge-queue.ts";
import { type Entity, nodeId, type Repo } from "../model.ts";
import { found, limitLength, Refusal } from "../reply.ts";
import { commentAlone } from "../reviewing.ts";
import { type Call, input, type Route, route, sender } from "../route.ts";
import { react } from "../routes/reactions.ts";
import { commentNode, inlineNode, issueNode, pullNode, repoNode, reviewNode, threadNode } from "./nodes.ts";
import { typeDefinitions } from "./schema.ts";

type Input<K extends string> = { input: Record<K, string> & { clientMutationId?: string } };

const requestSchema = z.object({
  query: z.string(),
  variables: z.record(z.string(), z.unknown()).nullish(),
  operationName: z.string().nullish(),
});

const errorTypes: Record<number, string> = { 403: "FORBIDDEN", 404: "NOT_FOUND", 422: "UNPROCESSABLE" };
const thumbs: Record<string, string> = { THUMBS_UP: "+1", THUMBS_DOWN: "-1" };

const postOf = (entity: Entity) => (entity.kind === "PullRequest" ? entity.issue : entity);
const unknownNode = (id: string) => `Could not resolve to a node with the global id of '${id}'`;

function lookUp(call: Call, id: string): { entity: Entity; isThread: boolean } {
  const [kind, number] = Buffer.from(id, "base64url").toString().split(":");
  const entity = found(call.hub.entities.get(Number(number)), unknownNode(id));
  authorize(call.actor, postOf(entity).repo, "issues|pull_requests:read", "read");
  return { entity, isThread: kind === "PullRequestReviewThread" };
}

function nodeWith(call: Call, id: string) {
  const { entity, isThread } = lookUp(call, id);
  if (entity.kind === "PullRequest") return pullNode(call, entity);
  if (entity.kind === "Issue") return issueNode(call, entity);
  if (entity.kind === "IssueComment") return commentNode(call, entity);
  if (entity.kind === "PullRequestReview") return reviewNode(call, entity);
  return isThread ? threadNode(call, entity) : inlineNode(call, entity);
}

function rootValue(call: Call) {
  const { hub, actor } = call;
  const threadWith = (id: string) => {
    const { entity, isThread } = lookUp(call, id);
    return found(isThread && entity.kind === "PullRequestReviewComment" && entity, unknownNode(id));
  };
  const requireBothWrites = (repo: Repo) => {
    authorize(actor, repo, "pull_requests:write", "write");
    authorize(actor, repo, "contents:write", "write");
  };
  const writablePull = (id: string) => {
    const { entity } = lookUp(call, id);
    const pull = found(entity.kind === "PullRequest" && entity, unknownNode(id));
    requireBothWrites(pull.issue.repo);
    return pull;
  };
  const setDraft =
    (draft: boolean) =>
    async ({ input }: Input<"pullRequestId">) => {
      const pull = writablePull(input.pullRequestId);
      if (pull.issue.closed) throw new Refusal(422, "The pull request is closed.");
      if (pull.draft !== draft) {
        pull.draft = draft;
        await emitChange(hub, pull.issue, sender(call), { action: draft ? "converted_to_draft" : "ready_for_review" });
      }
      return { ...input, pullRequest: pullNode(call, pull) };
    };
  const setResolved =
    (resolved: boolean) =>
    ({ input }: Input<"threadId">) => {
      const first = threadWith(input.threadId);
      // A person may also resolve the threads of a pull request that they opened.
      if (actor.kind !== "person" || first.review.pull.issue.user !== sender(call)) requireBothWrites(first.repo);
      first.resolvedBy = resolved ? sender(call) : undefined;
      return { ...input, thread: threadNode(call, first) };
    };
  return {
    node: ({ id }: { id: string }) => nodeWith(call, id),
    repository({ owner, name }: { owner: string; name: string }) {
      const repo = found(
        hub.repo(owner, name) ?? hub.movedFrom(owner, name),
        `Could not resolve to a Repository with the name '${owner}/${name}'.`,
      );
      authorize(actor, repo, "metadata:read", "read");
      return repoNode(call, repo);
    },
    markPullRequestReadyForReview: setDraft(false),
    convertPullRequestToDraft: setDraft(true),
    async enqueuePullRequest({ input }: Input<"pullRequestId" | "expectedHeadOid">) {
      const pull = writablePull(input.pullRequestId);
      await enqueue(hub, pull, sender(call), input.expectedHeadOid);
      await advanceQueues(hub, pull.issue.repo);
      return input;
    },
    async dequeuePullRequest({ input }: Input<"id">) {
      const pull = writablePull(input.id);
      await dequeue(hub, pull, sender(call), "MANUAL");
      await advanceQueues(hub, pull.issue.repo);
      return input;
    },
    resolveReviewThread: setResolved(true),
    unresolveReviewThread: setResolved(false),
    addPullRequestReviewThreadReply({ input }: Input<"pullRequestReviewThreadId" | "body">) {
      const first = threadWith(input.pullRequestReviewThreadId);
      authorize(actor, first.repo, "pull_requests:write", "read");
      limitLength(first.kind, "body", input.body);
      const comment = commentAlone(hub, first.review.pull, sender(call), input.body, first.anchor, first);
      return { ...input, comment: inlineNode(call, comment) };
    },
    addReaction({ input }: Input<"subjectId" | "content">) {
      const post = postOf(lookUp(call, input.subjectId).entity);
      authorize(actor, post.repo, "issues|pull_requests:write", "read");
      const { reaction } = react(hub, post, sender(call), thumbs[input.content] ?? input.content.toLowerCase());
      const subject = nodeWith(call, input.subjectId);
      return { ...input, subject, reaction: { id: nodeId("Reaction", reaction.id), content: input.content } };
    },
  };
}

function errorView(error: GraphQLError) {
  const cause = error.originalError;
  return { type: cause instanceof Refusal ? errorTypes[cause.reply.status] : undefined, ...error.toJSON() };
}

export function graphqlRoute(): Route {
  const schema = buildSchema(typeDefinitions);
  return route("POST /graphql", async (call) => {
    sender(call);
    const { query: source, variables: variableValues, operationName } = input(call, requestSchema);
    const { data, errors } = await graphql({
      schema,
      source,
      variableValues,
      operationName,
      rootValue: rootValue(call),
    });
    return { data, errors: errors?.map(errorView) };
  });
}
