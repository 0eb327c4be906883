import type { Hub } from "../hub.ts";
import { type Comment, type Issue, type Label, nodeId, type Post, type Reaction, type Repo } from "../model.ts";
import { appView, urls, userView } from "./accounts.ts";
import { apiUrl, webUrl } from "./repos.ts";

export const reactionContents = ["+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes"] as const;

export const issueUrl = (hub: Hub, issue: Issue) => `${apiUrl(hub, issue.repo)}/issues/${issue.number}`;
export const pullUrl = (hub: Hub, issue: Issue) => `${apiUrl(hub, issue.repo)}/pulls/${issue.number}`;
export const issuePage = (hub: Hub, issue: Issue) =>
  `${webUrl(hub, issue.repo)}/${issue.pull ? "pull" : "issues"}/${issue.number}`;

export function associationOf({ repo, user }: Post): string {
  const membership = repo.owner.members?.get(user);
  const ofMember = membership && { public: "MEMBER", concealed: "CONTRIBUTOR" }[membership];
  const ofOthers = user === repo.owner ? "OWNER" : repo.collaborators.has(user) ? "COLLABORATOR" : "NONE";
  return repo.associations.get(user) ?? ofMember ?? ofOthers;
}

export function postView(hub: Hub, post: Post & { kind: string }, url: string) {
  const count = (content: string) => post.reactions.filter((reaction) => reaction.content === content).length;
  return {
    id: post.id,
    node_id: nodeId(post.kind, post.id),
    url,
    user: userView(hub, post.user),
    body: post.body,
    author_association: associationOf(post),
    created_at: post.createdAt,
    updated_at: post.updatedAt,
    reactions: {
      url: `${url}/reactions`,
      total_count: post.reactions.length,
      ...Object.fromEntries(reactionContents.map((content) => [content, count(content)])),
    },
  };
}

const viaApp = (hub: Hub, post: Post) => (post.user === hub.bot ? appView(hub, hub.app) : null);

export function labelView(hub: Hub, repo: Repo, label: Label) {
  const url = `${apiUrl(hub, repo)}/labels/${encodeURIComponent(label.name)}`;
  return { ...label, node_id: nodeId("Label", label.id), url, default: false, archived_at: null, archived_by: null };
}

/** What the views of an issue and of a pull request share. */
export function threadView(hub: Hub, issue: Issue) {
  return {
    number: issue.number,
    title: issue.title,
    body: issue.body || null,
    state: issue.closed ? "closed" : "open",
    closed_at: issue.closed?.at ?? null,
    html_url: issuePage(hub, issue),
    comments_url: `${issueUrl(hub, issue)}/comments`,
    labels: issue.labels.map((label) => labelView(hub, issue.repo, label)),
    ...{ locked: issue.locked ?? false, active_lock_reason: null, assignee: null, assignees: [], milestone: null },
  };
}

export function issueView(hub: Hub, issue: Issue) {
  const page = issuePage(hub, issue);
  return {
    ...postView(hub, issue, issueUrl(hub, issue)),
    ...threadView(hub, issue),
    ...urls(issueUrl(hub, issue), { labels: "labels{/name}", events: "events" }),
    repository_url: apiUrl(hub, issue.repo),
    state_reason: issue.closed?.reason ?? null,
    closed_by: issue.closed ? userView(hub, issue.closed.by) : null,
    comments: issue.comments.length,
    ...(issue.pull && {
      draft: issue.pull.draft,
      pull_request: {
        url: pullUrl(hub, issue),
        html_url: page,
        diff_url: `${page}.diff`,
        patch_url: `${page}.patch`,
        merged_at: issue.pull.merged?.at ?? null,
      },
    }),
  };
}

export function commentView(hub: Hub, comment: Comment) {
  return {
    ...postView(hub, comment, `${apiUrl(hub, comment.repo)}/issues/comments/${comment.id}`),
    html_url: `${issuePage(hub, comment.issue)}#issuecomment-${comment.id}`,
    issue_url: issueUrl(hub, comment.issue),
    performed_via_github_app: viaApp(hub, comment),
  };
}

export function reactionView(hub: Hub, { id, user, content, createdAt }: Reaction) {
  return { id, node_id: nodeId("Reaction", id), user: userView(hub, user), content, created_at: createdAt };
}
