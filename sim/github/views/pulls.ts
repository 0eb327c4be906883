import { pullDiff } from "../git/diff.ts";
import { commitsBetween } from "../git/history.ts";
import type { Hub } from "../hub.ts";
import { nodeId, type Pull, type Repo } from "../model.ts";
import { userView } from "./accounts.ts";
import { associationOf, issuePage, issueUrl, pullUrl, threadView } from "./issues.ts";
import { apiUrl, repoView } from "./repos.ts";

export function hrefs(links: Record<string, string>) {
  return Object.fromEntries(Object.entries(links).map(([name, href]) => [name, { href }]));
}

function sideView(hub: Hub, repo: Repo, { ref, sha }: { ref: string; sha: string }) {
  return { label: `${repo.owner.login}:${ref}`, ref, sha, user: userView(hub, repo.owner), repo: repoView(hub, repo) };
}

/** As lists give it: without counts and mergeability. */
export function briefPullView(hub: Hub, pull: Pull) {
  const { issue } = pull;
  const url = pullUrl(hub, issue);
  const html = issuePage(hub, issue);
  const links = {
    issue: issueUrl(hub, issue),
    comments: `${issueUrl(hub, issue)}/comments`,
    commits: `${url}/commits`,
    review_comments: `${url}/comments`,
    review_comment: `${apiUrl(hub, issue.repo)}/pulls/comments{/number}`,
    statuses: `${apiUrl(hub, issue.repo)}/statuses/${pull.head.sha}`,
  };
  return {
    id: pull.id,
    node_id: nodeId(pull.kind, pull.id),
    url,
    ...threadView(hub, issue),
    user: userView(hub, issue.user),
    author_association: associationOf(issue),
    created_at: issue.createdAt,
    updated_at: issue.updatedAt,
    draft: pull.draft,
    head: sideView(hub, pull.head.repo, pull.head),
    base: sideView(hub, issue.repo, pull.base),
    merged_at: pull.merged?.at ?? null,
    merge_commit_sha: pull.merged?.sha ?? null,
    auto_merge: null,
    stack: pull.stack && { base: pull.stack[0]?.base, size: pull.stack.length, position: pull.stack.indexOf(pull) + 1 },
    requested_reviewers: [...pull.reviewers].map((reviewer) => userView(hub, reviewer)),
    requested_teams: [],
    diff_url: `${html}.diff`,
    patch_url: `${html}.patch`,
    ...Object.fromEntries(Object.entries(links).map(([name, href]) => [`${name}_url`, href])),
    _links: hrefs({ self: url, html, ...links }),
  };
}

/** With mergeability unknown, as it is in webhooks and in the answer to a write. */
export async function pullView(hub: Hub, pull: Pull) {
  const view = {
    ...briefPullView(hub, pull),
    merged: pull.merged !== undefined,
    merged_by: pull.merged ? userView(hub, pull.merged.by) : null,
    mergeable: null,
    rebaseable: null,
    mergeable_state: "unknown",
    maintainer_can_modify: !pull.issue.closed && pull.allowsEdits === true,
    comments: pull.issue.comments.length,
    review_comments: pull.comments.length,
    commits: commitsBetween(pull.issue.repo.objects, [pull.base.sha], pull.head.sha).length,
  };
  const { files } = await pullDiff(pull);
  const sum = (key: "additions" | "deletions") => files.reduce((total, file) => total + file[key], 0);
  return { ...view, additions: sum("additions"), deletions: sum("deletions"), changed_files: files.length };
}
