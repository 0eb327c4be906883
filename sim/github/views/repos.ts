import type { Hub } from "../hub.ts";
import { type Account, fullName, hasRole, nodeId, type Repo } from "../model.ts";
import { urls, userView } from "./accounts.ts";

export const apiUrl = (hub: Hub, repo: Repo) => `${hub.url}/repos/${fullName(repo)}`;
export const webUrl = (hub: Hub, repo: Repo) => `${hub.url}/${fullName(repo)}`;

const plainPaths =
  "contributors deployments downloads events forks hooks languages merges stargazers subscribers subscription tags teams";

const paths = {
  ...Object.fromEntries(plainPaths.split(" ").map((name) => [name, name])),
  archive: "{archive_format}{/ref}",
  assignees: "assignees{/user}",
  blobs: "git/blobs{/sha}",
  branches: "branches{/branch}",
  collaborators: "collaborators{/collaborator}",
  comments: "comments{/number}",
  commits: "commits{/sha}",
  compare: "compare/{base}...{head}",
  contents: "contents/{+path}",
  git_commits: "git/commits{/sha}",
  git_refs: "git/refs{/sha}",
  git_tags: "git/tags{/sha}",
  issue_comment: "issues/comments{/number}",
  issue_events: "issues/events{/number}",
  issues: "issues{/number}",
  keys: "keys{/key_id}",
  labels: "labels{/name}",
  milestones: "milestones{/number}",
  notifications: "notifications{?since,all,participating}",
  pulls: "pulls{/number}",
  releases: "releases{/id}",
  statuses: "statuses/{sha}",
  trees: "git/trees{/sha}",
};

export function repoView(hub: Hub, repo: Repo) {
  const open = repo.issues.filter((issue) => !issue.closed).length;
  const { host } = new URL(hub.url);
  return {
    id: repo.id,
    node_id: nodeId("Repository", repo.id),
    name: repo.name,
    full_name: fullName(repo),
    owner: userView(hub, repo.owner),
    private: repo.private,
    visibility: repo.private ? "private" : "public",
    description: repo.description,
    fork: repo.parent !== undefined,
    default_branch: repo.defaultBranch,
    url: apiUrl(hub, repo),
    html_url: webUrl(hub, repo),
    svn_url: webUrl(hub, repo),
    clone_url: `${webUrl(hub, repo)}.git`,
    git_url: `git://${host}/${fullName(repo)}.git`,
    ssh_url: `git@${host}:${fullName(repo)}.git`,
    ...urls(apiUrl(hub, repo), paths),
    ...{ homepage: null, language: null, license: null, mirror_url: null, topics: [] },
    ...{ archived: false, disabled: false, is_template: false, has_issues: true, has_downloads: true },
    ...{ has_projects: false, has_wiki: false, has_pages: false, has_discussions: false },
    ...{ size: 0, forks: 0, forks_count: 0, stargazers_count: 0, watchers: 0, watchers_count: 0 },
    open_issues: open,
    open_issues_count: open,
    created_at: repo.createdAt,
    updated_at: repo.createdAt,
    pushed_at: repo.pushedAt ?? repo.createdAt,
  };
}

export function rightsView(repo: Repo, user: Account | undefined) {
  return {
    admin: hasRole(repo, user, "admin"),
    maintain: hasRole(repo, user, "maintain"),
    push: hasRole(repo, user, "write"),
    triage: hasRole(repo, user, "triage"),
    pull: hasRole(repo, user, "read"),
  };
}
