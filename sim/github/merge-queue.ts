import { checkResults } from "./checks.ts";
import { emitChange } from "./events.ts";
import { noSha } from "./git/objects.ts";
import { moveRef } from "./git/refs.ts";
import { branchTip } from "./git/storage.ts";
import type { Hub } from "./hub.ts";
import { completeMerge, mergeCommit } from "./landing.ts";
import { blocker, queueFor } from "./merging.ts";
import type { Account, MergeMethod, Pull, Repo } from "./model.ts";
import { Refusal } from "./reply.ts";

/** The timeline's word for a removal, by the webhook's. */
const reasons = { MERGE: "merged", MANUAL: "manual", CI_FAILURE: "failed_checks", MERGE_CONFLICT: "merge_conflict" };

const queueBot = (hub: Hub) => hub.account("github-merge-queue[bot]");

/** Joining is immediate: what the branch's rules ask of a pull request must hold already. */
export async function enqueue(hub: Hub, pull: Pull, by: Account, expectedHead?: string | null): Promise<void> {
  const queue = queueFor(pull);
  if (!queue) throw new Refusal(422, "The base branch has no merge queue");
  if (pull.queued) throw new Refusal(422, "Pull request is already in the queue");
  if (pull.issue.closed || pull.draft) throw new Refusal(422, "Pull request is closed or a draft");
  if (expectedHead && expectedHead !== pull.head.sha) throw new Refusal(422, "Head sha didn't match expected head sha");
  const blocked = blocker(pull);
  if (blocked) throw new Refusal(422, `Pull request ${blocked.message}`);
  pull.queued = {};
  queue.pulls.push(pull);
  await emitChange(hub, pull.issue, by, { action: "enqueued" });
}

export async function dequeue(hub: Hub, pull: Pull, by: Account, reason: keyof typeof reasons): Promise<void> {
  const [queue, group] = [queueFor(pull), pull.queued?.group];
  if (!queue || !pull.queued) throw new Refusal(422, `Failed to remove PR #${pull.issue.number}`);
  queue.pulls = queue.pulls.filter((other) => other !== pull);
  pull.queued = undefined;
  pull.removal = { reason: reasons[reason], by, commit: group?.sha };
  if (group) await moveRef(hub, pull.issue.repo, queueBot(hub), group.ref, noSha);
  await emitChange(hub, pull.issue, by, { action: "dequeued", reason });
}

/** One pull request at a time gets a commit on a branch of the queue's, and is merged once the required checks pass there. */
export function advanceQueues(hub: Hub, repo: Repo): Promise<void> {
  repo.queueWork = (repo.queueWork ?? Promise.resolve()).then(async () => {
    for (const [base, { queue, requiredChecks }] of repo.protections) {
      for (let pull = queue?.pulls[0]; queue && pull; pull = queue.pulls[0]) {
        const group = pull.queued?.group ?? (await buildGroup(hub, pull, base, queue.method));
        const results = requiredChecks.map((name) => group && checkResults(repo, group.sha).get(name));
        if (group && !results.includes("failed") && results.some((result) => result !== "passed")) break;
        const reason = !group ? "MERGE_CONFLICT" : results.includes("failed") ? "CI_FAILURE" : "MERGE";
        await dequeue(hub, pull, queueBot(hub), reason);
        if (!group || reason !== "MERGE") continue;
        pull.base = { ...pull.base, ref: base };
        await completeMerge(hub, pull, queueBot(hub), group.sha);
      }
    }
  });
  return repo.queueWork;
}

async function buildGroup(hub: Hub, pull: Pull, base: string, merge_method: MergeMethod) {
  const { repo, number } = pull.issue;
  const tip = branchTip(repo, base) ?? "";
  const sha = await mergeCommit(hub, pull, queueBot(hub), tip, { merge_method }).catch((error) => {
    if (!(error instanceof Refusal)) throw error;
  });
  if (!sha) return undefined;
  const group = { ref: `refs/heads/gh-readonly-queue/${base}/pr-${number}-${tip}`, sha };
  pull.queued = { group };
  await moveRef(hub, repo, queueBot(hub), group.ref, sha);
  return group;
}
