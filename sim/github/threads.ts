import { emitChange } from "./events.ts";
import type { Hub } from "./hub.ts";
import { type Account, hasRole, type Issue, type Post, type Role } from "./model.ts";
import { found, invalid, limitLength, Refusal } from "./reply.ts";
import { type Call, param, query, type RepoCall, sender } from "./route.ts";

export function issueOf(call: RepoCall, name = "issue_number"): Issue {
  return found(call.repo.issues[Number(param(call, name)) - 1]);
}

export function addIssue(call: RepoCall, title: string, body: string): Issue {
  const { hub, repo } = call;
  checkText(title, body);
  const post = hub.newPost(repo, sender(call), body);
  const issue = hub.keep({ ...post, kind: "Issue", number: repo.issues.length + 1, title, labels: [], comments: [] });
  repo.issues.push(issue);
  return issue;
}

function checkText(title: string, body: string): void {
  if (!title.trim()) throw invalid("Issue", { field: "title", code: "missing_field" });
  limitLength("Issue", "title", title, 256);
  limitLength("Issue", "body", body);
}

/** A person may change what they wrote, and with the given role what anyone wrote. */
export function requireAuthorOr(call: Call, post: Post, role: Role): void {
  if (call.actor.kind === "installation" || post.user === sender(call) || hasRole(post.repo, sender(call), role))
    return;
  throw new Refusal(403, `Must have ${role} access to this repository.`);
}

/** In a locked conversation only people with write access may write, and an App is not one of them. */
export function isLockedTo(issue: Issue, user: Account): boolean {
  return issue.locked === true && !hasRole(issue.repo, user, "write");
}

export async function editThread(hub: Hub, issue: Issue, by: Account, edit: { title?: string; body?: string | null }) {
  const title = edit.title ?? issue.title;
  const body = edit.body === undefined ? issue.body : (edit.body ?? "");
  checkText(title, body);
  if (title === issue.title && body === issue.body) return;
  const changes = {
    ...(title !== issue.title && { title: { from: issue.title } }),
    ...(body !== issue.body && hub.edit(issue, by, body)),
  };
  if (title !== issue.title) issue.renamedAt = hub.now();
  issue.title = title;
  await emitChange(hub, issue, by, { action: "edited", changes });
}

export async function setState(hub: Hub, issue: Issue, by: Account, state: "open" | "closed", reason = "completed") {
  if ((state === "closed") === (issue.closed !== undefined)) return;
  const { pull } = issue;
  if (pull && state === "open") {
    if (pull.merged || pull.head.repo.refs.get(`refs/heads/${pull.head.ref}`) !== pull.head.sha) {
      const message = `state cannot be changed. The ${pull.head.ref} branch was merged, changed or deleted.`;
      throw invalid("PullRequest", { field: "state", message });
    }
  }
  issue.closed = state === "closed" ? { at: hub.now(), reason, by } : undefined;
  await emitChange(hub, issue, by, { action: state === "closed" ? "closed" : "reopened" });
}

/** The repository's issues and pull requests, by a list request's `state`, `sort` and `direction`. */
export function listThreads(call: RepoCall): Issue[] {
  const state = query(call, "state") ?? "open";
  const issues = call.repo.issues.filter((issue) => state === "all" || (state === "closed") === Boolean(issue.closed));
  if (query(call, "sort") === "updated") issues.sort((a, b) => a.updatedAt.localeCompare(b.updatedAt));
  return query(call, "direction") === "asc" ? issues : issues.reverse();
}

export function updatedSince<T extends Post>(call: Call, posts: T[]): T[] {
  const since = query(call, "since");
  return since ? posts.filter((post) => Date.parse(post.updatedAt) >= Date.parse(since)) : posts;
}
