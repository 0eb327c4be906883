import { buildSchema, graphql } from "graphql";
import { z } from "zod";
import { authorize } from "../auth.ts";
import { emitChange } from "../events.ts";
import { found } from "../reply.ts";
import { input, route, sender } from "../route.ts";

const schema = buildSchema(`
  type PullRequest { id: ID!, number: Int!, isDraft: Boolean! }
  input MarkPullRequestReadyForReviewInput { pullRequestId: ID!, clientMutationId: String }
  input ConvertPullRequestToDraftInput { pullRequestId: ID!, clientMutationId: String }
  type Payload { pullRequest: PullRequest, clientMutationId: String }
  type Query { node(id: ID!): PullRequest }
  type Mutation {
    markPullRequestReadyForReview(input: MarkPullRequestReadyForReviewInput!): Payload
    convertPullRequestToDraft(input: ConvertPullRequestToDraftInput!): Payload
  }
`);

export const graphqlRoute = route("POST /graphql", (call) => {
  const given = input(call, z.object({ query: z.string(), variables: z.record(z.string(), z.unknown()).nullish() }));
  const setDraft = (draft: boolean) => async (args: { input: { pullRequestId: string } }) => {
    const id = args.input.pullRequestId;
    const entity = call.hub.entities.get(Number(Buffer.from(id, "base64url").toString().split(":")[1]));
    const pull = found(entity?.kind === "PullRequest" && entity);
    authorize(call.actor, pull.issue.repo, "pull_requests:write", "write");
    authorize(call.actor, pull.issue.repo, "contents:write", "write");
    pull.draft = draft;
    await emitChange(call.hub, pull.issue, sender(call), { action: draft ? "converted_to_draft" : "ready_for_review" });
    return { pullRequest: { id, number: pull.issue.number, isDraft: draft } };
  };
  const rootValue = { markPullRequestReadyForReview: setDraft(false), convertPullRequestToDraft: setDraft(true) };
  return graphql({ schema, source: given.query, variableValues: given.variables, rootValue });
});
