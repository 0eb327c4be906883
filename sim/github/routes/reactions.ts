import { z } from "zod";
import type { Permission } from "../auth.ts";
import type { Hub } from "../hub.ts";
import type { Account, Entity, Issue, Pull } from "../model.ts";
import { found, noContent, Refusal, Reply } from "../reply.ts";
import { entity, input, paged, param, query, type RepoCall, repoRoute, sender } from "../route.ts";
import { issueOf } from "../threads.ts";
import { reactionContents, reactionView } from "../views/issues.ts";

type Reactable = Exclude<Entity, Pull>;

function threadOf(post: Reactable): Issue {
  if (post.kind === "Issue") return post;
  if (post.kind === "IssueComment") return post.issue;
  return (post.kind === "PullRequestReview" ? post : post.review).pull.issue;
}

export function react(hub: Hub, post: Reactable, user: Account, content: string) {
  // A lock stops everyone's reactions, whatever their role.
  if (threadOf(post).locked) throw new Refusal(403, "Issue is locked");
  const existing = post.reactions.find((reaction) => reaction.user === user && reaction.content === content);
  const reaction = existing ?? { id: hub.nextId(), user, content, createdAt: hub.now() };
  if (!existing) post.reactions.push(reaction);
  return { reaction, isNew: !existing };
}

function routesFor(path: string, permission: string, postOf: (call: RepoCall) => Reactable) {
  const write: Permission = `${permission}:write`;
  return [
    repoRoute(`GET ${path}/reactions`, `${permission}:read`, "read", (call) => {
      const reactions = postOf(call).reactions.filter(({ content }) => content === (query(call, "content") ?? content));
      return paged(call, reactions, (reaction) => reactionView(call.hub, reaction));
    }),
    repoRoute(`POST ${path}/reactions`, write, "read", (call) => {
      const { content } = input(call, z.object({ content: z.enum(reactionContents) }));
      const { reaction, isNew } = react(call.hub, postOf(call), sender(call), content);
      return new Reply(isNew ? 201 : 200, reactionView(call.hub, reaction));
    }),
    repoRoute(`DELETE ${path}/reactions/{reaction_id}`, write, "read", (call) => {
      const post = postOf(call);
      const own = found(
        post.reactions.find(({ id, user }) => id === Number(param(call, "reaction_id")) && user === sender(call)),
      );
      post.reactions = post.reactions.filter((reaction) => reaction !== own);
      return noContent();
    }),
  ];
}

export const reactionRoutes = [
  ...routesFor("/issues/{issue_number}", "issues|pull_requests", issueOf),
  ...routesFor("/issues/comments/{comment_id}", "issues|pull_requests", (call) =>
    entity(call, "IssueComment", "comment_id"),
  ),
  ...routesFor("/pulls/comments/{comment_id}", "pull_requests", (call) =>
    entity(call, "PullRequestReviewComment", "comment_id"),
  ),
];
