import { randomUUID } from "node:crypto";
import { z } from "zod";
import { emitChange } from "../events.ts";
import { commitsBetween, contains } from "../git/history.ts";
import { mergedTree, rebase } from "../git/merge.ts";
import { noSha } from "../git/objects.ts";
import { moveRef, objectionTo, signatureOf } from "../git/refs.ts";
import { branchTip, resolve } from "../git/storage.ts";
import { baseTip, blocker, closedBy, needsWorkflowsPermission } from "../merging.ts";
import { hasRole, type Pull } from "../model.ts";
import { created, found, noContent, Refusal, Reply } from "../reply.ts";
import { input, param, type RepoCall, repoRoute, sender } from "../route.ts";
import { setState } from "../threads.ts";
import { commitView } from "../views/commits.ts";
import { updateRef } from "./git-data.ts";
import { pullOf } from "./pulls.ts";

const mergeSchema = z.object({
  sha: z.string().optional(),
  merge_method: z.enum(["merge", "squash", "rebase"]).default("merge"),
  commit_title: z.string().optional(),
  commit_message: z.string().optional(),
});
type MergeRequest = z.infer<typeof mergeSchema>;

const methods = {
  merge: { setting: "allow_merge_commit", name: "Merge commits" },
  squash: { setting: "allow_squash_merge", name: "Squash merges" },
  rebase: { setting: "allow_rebase_merge", name: "Rebase merges" },
} as const;

const notMergeable = () => new Refusal(405, "Pull Request is not mergeable");

function checkMerge(call: RepoCall, pull: Pull, request: MergeRequest): void {
  const { repo } = call;
  if (pull.issue.closed) throw notMergeable();
  if (request.sha && request.sha !== pull.head.sha)
    throw new Refusal(409, "Head branch was modified. Review and try the merge again.");
  if (pull.draft) throw new Refusal(405, "Pull Request is still a draft");
  const { setting, name } = methods[request.merge_method];
  if (!repo.settings[setting]) throw new Refusal(405, `${name} are not allowed on this repository.`);
  if (needsWorkflowsPermission(call.actor, pull))
    throw new Refusal(
      403,
      "refusing to allow a GitHub App to create or update a workflow without `workflows` permission",
    );
  const exempt = hasRole(repo, sender(call), "admin") && !repo.protections.get(pull.base.ref)?.enforceAdmins;
  const blocked = !exempt && blocker(pull);
  if (blocked) throw new Refusal(405, blocked.message);
}

async function mergeCommit(call: RepoCall, pull: Pull, base: string, request: MergeRequest): Promise<string> {
  const { hub, repo } = call;
  const { number, title, user } = pull.issue;
  const { sha: head, ref, repo: source } = pull.head;
  const committer = signatureOf(hub, sender(call));
  const commits = commitsBetween(repo.objects, [base], head);
  const tree = await mergedTree(repo, base, head);
  if (!tree) throw notMergeable();
  if (request.merge_method === "rebase") {
    const tip = commits.length <= 100 && (await rebase(repo, base, head, committer));
    if (!tip) throw new Refusal(405, "This branch can't be rebased");
    return tip;
  }
  const isSquash = request.merge_method === "squash";
  const subject = isSquash
    ? `${title} (#${number})`
    : `Merge pull request #${number} from ${source.owner.login}/${ref}`;
  const body = isSquash ? commits.map(({ message }) => `* ${message}`).join("\n\n") : title;
  const message = `${request.commit_title ?? subject}\n\n${request.commit_message ?? body}`.trim();
  const author = isSquash ? signatureOf(hub, user) : committer;
  return repo.objects.writeCommit({ tree, parents: isSquash ? [base] : [base, head], author, committer, message });
}

async function mergePull(call: RepoCall, pull: Pull) {
  const { hub, repo } = call;
  const by = sender(call);
  const request = input(call, mergeSchema);
  checkMerge(call, pull, request);
  const [base, head] = [baseTip(pull), pull.head.sha];
  const sha = await mergeCommit(call, pull, base, request);
  checkMerge(call, pull, { ...request, sha: head });
  if (baseTip(pull) !== base) throw new Refusal(405, "Base branch was modified. Review and try the merge again.");

  pull.merged = { at: hub.now(), by, sha };
  pull.issue.closed = { at: hub.now(), reason: "completed", by };
  await moveRef(hub, repo, by, `refs/heads/${pull.base.ref}`, sha);
  await emitChange(hub, pull.issue, by, { action: "closed" });
  if (pull.base.ref === repo.defaultBranch) {
    const texts = [pull.issue.body, ...commitsBetween(repo.objects, [base], sha).map(({ message }) => message)];
    for (const issue of closedBy(pull, texts.join("\0"))) await setState(hub, issue, by, "closed");
  }
  const branch = `refs/heads/${pull.head.ref}`;
  if (
    repo.settings.delete_branch_on_merge &&
    pull.head.repo === repo &&
    !objectionTo(repo, call.actor, branch, noSha)
  ) {
    await moveRef(hub, repo, by, branch, noSha);
  }
  return { sha, merged: true, message: "Pull Request successfully merged" };
}

async function mergeBranches(call: RepoCall) {
  const { hub, repo } = call;
  const given = input(call, z.object({ base: z.string(), head: z.string(), commit_message: z.string().optional() }));
  const base = found(branchTip(repo, given.base), "Base does not exist");
  const head = found(resolve(repo, given.head), "Head does not exist");
  if (contains(repo.objects, base, head)) return noContent();
  const tree = await mergedTree(repo, base, head);
  if (!tree || branchTip(repo, given.base) !== base) throw new Refusal(409, "Merge conflict");
  const author = signatureOf(hub, sender(call));
  const message = given.commit_message ?? `Merge ${given.head} into ${given.base}`;
  const sha = repo.objects.writeCommit({ tree, parents: [base, head], author, committer: author, message });
  await updateRef(call, `refs/heads/${given.base}`, sha, 409);
  return created(commitView(hub, repo, repo.objects.commit(sha)));
}

const backgroundMerges = new WeakMap<Pull, { uuid: string; result: object }>();

/** The rules are judged only in the background. A stack is merged from its bottom up to the pull request. */
async function mergeInBackground(call: RepoCall) {
  const pull = pullOf(call);
  const { merge_method } = input(call, mergeSchema);
  const ended = (status: string, message: string, sha?: string) => ({ status, details: { message, sha } });
  if (pull.merged) return ended("merged", "Pull request is already merged.", pull.merged.sha);
  if (pull.issue.closed || pull.draft) return new Reply(400, ended("failed", "Pull request is closed or a draft."));
  const uuid = randomUUID();
  const details = { uuid, merge_method, merge_action: "direct_merge", expected_head_sha: pull.head.sha };
  try {
    const below = pull.stack?.slice(0, pull.stack.indexOf(pull)).filter(({ issue }) => !issue.closed) ?? [];
    for (const each of [...below, pull]) {
      each.base = { ...(pull.stack?.[0] ?? pull).base };
      await mergePull(each === pull ? call : { ...call, body: { merge_method } }, each);
    }
    backgroundMerges.set(pull, { uuid, result: ended("merged", "Pull request was merged.", baseTip(pull)) });
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    backgroundMerges.set(pull, { uuid, result: ended("failed", error.message) });
  }
  return new Reply(202, { status: "pending", details: { message: "Merge request enqueued.", ...details } });
}

export const mergeRoutes = [
  repoRoute("PUT /pulls/{pull_number}/merge", "contents:write", "write", (call) => {
    if (!pullOf(call).stack) return mergePull(call, pullOf(call));
    throw new Refusal(
      403,
      "Merging stacked PRs via this endpoint is not supported. Use the asynchronous merge endpoint instead.",
    );
  }),
  repoRoute("PUT /pulls/{pull_number}/merge-async", "contents:write", "write", mergeInBackground),
  repoRoute("GET /pulls/{pull_number}/merge-async/{uuid}", "contents:read", "read", (call) => {
    const merge = backgroundMerges.get(pullOf(call));
    return found(merge?.uuid === param(call, "uuid") && merge.result);
  }),
  repoRoute("GET /pulls/{pull_number}/merge", "pull_requests:read", "read", (call) => {
    found(pullOf(call).merged);
    return noContent();
  }),
  repoRoute("POST /merges", "contents:write", "write", mergeBranches),
];
