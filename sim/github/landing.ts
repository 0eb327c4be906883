import { emitChange } from "./events.ts";
import { commitsBetween } from "./git/history.ts";
import { mergedTree, rebase } from "./git/merge.ts";
import { noSha } from "./git/objects.ts";
import { moveRef, signatureOf } from "./git/refs.ts";
import type { Hub } from "./hub.ts";
import { baseTip, closedBy, trunkOf } from "./merging.ts";
import type { Account, MergeMethod, Pull } from "./model.ts";
import { Refusal } from "./reply.ts";
import { brokenByCommits, rulesFor } from "./rulesets.ts";
import { setState } from "./threads.ts";

/** How a pull request gets onto its base, whether a person merges it or the queue does. */

interface Method {
  merge_method: MergeMethod;
  commit_title?: string | undefined;
  commit_message?: string | undefined;
}

export const notMergeable = () => new Refusal(405, "Pull Request is not mergeable");

/** What the base would get. Throws if it cannot be made, or breaks a rule of the base. */
export async function mergeCommit(hub: Hub, pull: Pull, by: Account, base: string, request: Method): Promise<string> {
  const { repo, number, title, user } = pull.issue;
  const { sha: head, ref, repo: source } = pull.head;
  const withinRules = (sha: string) => {
    const violated = brokenByCommits(
      rulesFor(repo, trunkOf(pull), by === hub.bot),
      commitsBetween(repo.objects, [base], sha),
    );
    if (violated) throw new Refusal(405, `Repository rule violations found\n\n${violated}`);
    return sha;
  };
  const committer = signatureOf(hub, by);
  const commits = commitsBetween(repo.objects, [base], head);
  const tree = await mergedTree(repo, base, head);
  if (!tree) throw notMergeable();
  if (request.merge_method === "rebase") {
    const tip = commits.length <= 100 && (await rebase(repo, base, head, committer));
    if (!tip) throw new Refusal(405, "This branch can't be rebased");
    return withinRules(tip);
  }
  const isSquash = request.merge_method === "squash";
  const subject = isSquash
    ? `${title} (#${number})`
    : `Merge pull request #${number} from ${source.owner.login}/${ref}`;
  const body = isSquash ? commits.map(({ message }) => `* ${message}`).join("\n\n") : title;
  const message = `${request.commit_title ?? subject}\n\n${request.commit_message ?? body}`.trim();
  const author = isSquash ? signatureOf(hub, user) : committer;
  const commit = { tree, parents: isSquash ? [base] : [base, head], author, committer, message };
  return withinRules(repo.objects.writeCommit(commit, { sign: true }));
}

export async function completeMerge(hub: Hub, pull: Pull, by: Account, sha: string): Promise<void> {
  const [{ repo }, base] = [pull.issue, baseTip(pull)];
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
    !repo.protections.has(pull.head.ref) &&
    pull.head.ref !== repo.defaultBranch
  ) {
    await moveRef(hub, repo, by, branch, noSha);
  }
}
