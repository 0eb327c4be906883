import { randomUUID } from "node:crypto";
import { z } from "zod";
import { contains } from "../git/history.ts";
import { mergedTree } from "../git/merge.ts";
import { signatureOf } from "../git/refs.ts";
import { branchTip, resolve } from "../git/storage.ts";
import { completeMerge, mergeCommit, notMergeable } from "../landing.ts";
import { advanceQueues, enqueue } from "../merge-queue.ts";
import { baseTip, blocker, needsWorkflowsPermission, queueFor } from "../merging.ts";
import { hasRole, type Pull } from "../model.ts";
import { created, found, noContent, Refusal, Reply } from "../reply.ts";
import { input, param, type RepoCall, repoRoute, sender } from "../route.ts";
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

const actionSchema = z.object({ merge_action: z.enum(["default", "direct_merge", "merge_queue"]).optional() });

const methods = {
  merge: { setting: "allow_merge_commit", name: "Merge commits" },
  squash: { setting: "allow_squash_merge", name: "Squash merges" },
  rebase: { setting: "allow_rebase_merge", name: "Rebase merges" },
} as const;

function checkMerge(call: RepoCall, pull: Pull, request: MergeRequest): void {
  const { repo } = call;
  if (pull.issue.closed) throw notMergeable();
  if (request.sha && request.sha !== pull.head.sha)
    throw new Refusal(409, "Head branch was modified. Review and try the merge again.");
  if (pull.draft) throw new Refusal(405, "Pull Request is still a draft");
  if (queueFor(pull)) throw new Refusal(405, "Changes must be made through the merge queue");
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

async function mergePull(call: RepoCall, pull: Pull) {
  const { hub } = call;
  const by = sender(call);
  const request = input(call, mergeSchema);
  checkMerge(call, pull, request);
  const [base, head] = [baseTip(pull), pull.head.sha];
  const sha = await mergeCommit(hub, pull, by, base, request);
  checkMerge(call, pull, { ...request, sha: head });
  if (baseTip(pull) !== base) throw new Refusal(405, "Base branch was modified. Review and try the merge again.");

  await completeMerge(hub, pull, by, sha);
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
  const { merge_method, sha } = input(call, mergeSchema);
  const ended = (status: string, message: string, sha?: string) => ({ status, details: { message, sha } });
  if (pull.merged) return ended("merged", "Pull request is already merged.", pull.merged.sha);
  if (pull.queued) return ended("enqueued", "Pull request is in the merge queue.");
  if (pull.issue.closed || pull.draft) return new Reply(400, ended("failed", "Pull request is closed or a draft."));
  const uuid = randomUUID();
  const details = { uuid, merge_method, merge_action: "direct_merge", expected_head_sha: pull.head.sha };
  try {
    const below = pull.stack?.slice(0, pull.stack.indexOf(pull)).filter(({ issue }) => !issue.closed) ?? [];
    const isForQueue = queueFor(pull) && input(call, actionSchema).merge_action !== "direct_merge";
    for (const each of [...below, pull]) {
      if (isForQueue) {
        await enqueue(call.hub, each, sender(call), each === pull ? sha : undefined);
        continue;
      }
      each.base = { ...(pull.stack?.[0] ?? pull).base };
      await mergePull(each === pull ? call : { ...call, body: { merge_method } }, each);
    }
    const merged = ended("merged", "Pull request was merged.", baseTip(pull));
    backgroundMerges.set(pull, { uuid, result: isForQueue ? ended("enqueued", "Pull request was queued.") : merged });
    await advanceQueues(call.hub, call.repo);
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
