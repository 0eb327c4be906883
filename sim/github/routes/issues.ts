import { z } from "zod";
import { emit, emitChange } from "../events.ts";
import { type Comment, hasRole, type Issue } from "../model.ts";
import { created, invalid, limitLength, noContent, Refusal } from "../reply.ts";
import { entity, input, paged, query, type RepoCall, repoRoute, sender } from "../route.ts";
import {
  addIssue,
  editThread,
  isLockedTo,
  issueOf,
  listThreads,
  requireAuthorOr,
  setState,
  updatedSince,
} from "../threads.ts";
import { commentView, issueView } from "../views/issues.ts";
import { ensureLabel, labelNames, setLabels } from "./labels.ts";

const read = "issues|pull_requests:read";
const write = "issues|pull_requests:write";

const issueSchema = z.object({ title: z.string(), body: z.string().nullish(), labels: labelNames.optional() });
const issueEdit = issueSchema.partial().extend({
  state: z.enum(["open", "closed"]).optional(),
  state_reason: z.enum(["completed", "not_planned", "duplicate", "reopened"]).nullish(),
});

export function commentBody(call: RepoCall, resource = "IssueComment"): string {
  const { body } = input(call, z.object({ body: z.string() }));
  if (!body.trim()) throw invalid(resource, { field: "body", message: "Body cannot be blank" });
  limitLength(resource, "body", body);
  return body;
}

/** GitHub silently drops the labels of someone who may not set them. */
function mayLabel(call: RepoCall): boolean {
  return call.actor.kind === "installation" || hasRole(call.repo, sender(call), "triage");
}

function announce(call: RepoCall, comment: Comment, action: string, changes?: object) {
  const { hub, repo } = call;
  comment.issue.updatedAt = hub.now();
  const view = commentView(hub, comment);
  emit(hub, repo, sender(call), "issue_comment", {
    action,
    changes,
    issue: issueView(hub, comment.issue),
    comment: view,
  });
  return view;
}

function requireUnlocked(call: RepoCall, issue: Issue): void {
  if (isLockedTo(issue, sender(call))) throw new Refusal(403, "Unable to create comment because issue is locked.");
}

const setLocked = (locked: boolean) => (call: RepoCall) => {
  issueOf(call).locked = locked;
  return noContent();
};

const commentOf = (call: RepoCall) => entity(call, "IssueComment", "comment_id");

export const issueRoutes = [
  repoRoute("GET /issues", read, "read", (call) => {
    const labels = query(call, "labels")?.toLowerCase().split(",") ?? [];
    const creator = query(call, "creator");
    const issues = updatedSince(call, listThreads(call))
      .filter((issue) => labels.every((name) => issue.labels.some((label) => label.name.toLowerCase() === name)))
      .filter((issue) => !creator || issue.user === call.hub.account(creator));
    return paged(call, issues, (issue) => issueView(call.hub, issue));
  }),
  repoRoute("POST /issues", "issues:write", "read", async (call) => {
    const { title, body, labels = [] } = input(call, issueSchema);
    const wanted = mayLabel(call) ? labels.map((name) => ensureLabel(call, name)) : [];
    const issue = addIssue(call, title, body ?? "");
    // An issue opened with labels has them in `opened`, and gets a `labeled` event for each as well.
    issue.labels = wanted;
    await emitChange(call.hub, issue, issue.user, { action: "opened" });
    await setLabels(call, issue, wanted, []);
    return created(issueView(call.hub, issue));
  }),
  repoRoute("GET /issues/{issue_number}", read, "read", (call) => issueView(call.hub, issueOf(call))),
  repoRoute("PATCH /issues/{issue_number}", write, "read", async (call) => {
    const issue = issueOf(call);
    requireAuthorOr(call, issue, "triage");
    const { labels, state, state_reason, ...text } = input(call, issueEdit);
    await editThread(call.hub, issue, sender(call), text);
    if (labels && mayLabel(call))
      await setLabels(
        call,
        issue,
        labels.map((name) => ensureLabel(call, name)),
      );
    if (state) await setState(call.hub, issue, sender(call), state, state_reason ?? undefined);
    return issueView(call.hub, issue);
  }),
  repoRoute("PUT /issues/{issue_number}/lock", write, "write", setLocked(true)),
  repoRoute("DELETE /issues/{issue_number}/lock", write, "write", setLocked(false)),

  repoRoute("GET /issues/{issue_number}/comments", read, "read", (call) =>
    paged(call, updatedSince(call, issueOf(call).comments), (comment) => commentView(call.hub, comment)),
  ),
  repoRoute("POST /issues/{issue_number}/comments", write, "read", (call) => {
    const issue = issueOf(call);
    requireUnlocked(call, issue);
    const post = call.hub.newPost(call.repo, sender(call), commentBody(call));
    const comment = call.hub.keep({ ...post, kind: "IssueComment", issue });
    issue.comments.push(comment);
    return created(announce(call, comment, "created"));
  }),
  repoRoute("GET /issues/comments/{comment_id}", read, "read", (call) => commentView(call.hub, commentOf(call))),
  repoRoute("PATCH /issues/comments/{comment_id}", write, "read", (call) => {
    const comment = commentOf(call);
    requireAuthorOr(call, comment, "write");
    requireUnlocked(call, comment.issue);
    return announce(call, comment, "edited", call.hub.edit(comment, sender(call), commentBody(call)));
  }),
  repoRoute("DELETE /issues/comments/{comment_id}", write, "read", (call) => {
    const comment = commentOf(call);
    requireAuthorOr(call, comment, "write");
    comment.issue.comments = comment.issue.comments.filter((other) => other !== comment);
    call.hub.entities.delete(comment.id);
    announce(call, comment, "deleted");
    return noContent();
  }),
];
