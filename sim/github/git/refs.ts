import { type Actor, mayEditWorkflows, userOf } from "../auth.ts";
import { checkResults, ensureSuite } from "../checks.ts";
import { emit, emitChange } from "../events.ts";
import type { Hub } from "../hub.ts";
import { type Account, hasRole, pullsOf, type Repo } from "../model.ts";
import { violatedRule } from "../rulesets.ts";
import { pushView } from "../views/commits.ts";
import { contains } from "./history.ts";
import { noSha, type Signature } from "./objects.ts";
import { branches, writeHead, writeRef } from "./storage.ts";
import { workflowBroughtIn } from "./workflows.ts";

const badRef = /[\p{Cc} ~^:?*[\\]|\.\.|@\{|\/\/|\/\.|\.lock(\/|$)|[./]$/u;

export interface Objection {
  /** What git prints after `[remote rejected]`. */
  reason: string;
  /** What git prints after `remote:`. */
  detail?: string;
}

export function signatureOf(hub: Hub, { id, login }: Account): Signature {
  return { name: login, email: `${id}+${login}@users.noreply.${new URL(hub.url).hostname}`, ms: hub.nowMs() };
}

/** Why GitHub would not let this account move the ref, if it would not. */
export function objectionTo(repo: Repo, actor: Actor, ref: string, sha: string): Objection | undefined {
  if (ref.startsWith("refs/pull/")) return { reason: "deny updating a hidden ref" };
  if (!/^refs\/[^/]+\/./.test(ref) || badRef.test(ref)) return { reason: "funny refname" };
  const clash = [...repo.refs.keys()].find((other) => other.startsWith(`${ref}/`) || ref.startsWith(`${other}/`));
  if (clash) return { reason: `cannot lock ref '${ref}': '${clash}' exists; cannot create '${ref}'` };
  if (sha !== noSha && !repo.objects.has(sha)) return { reason: "missing necessary objects" };
  if (!ref.startsWith("refs/heads/"))
    return ref.startsWith("refs/tags/") ? overWorkflow(repo, actor, ref, sha) : undefined;
  if (sha !== noSha && repo.objects.typeOf(sha) !== "commit") return { reason: "a branch must point to a commit" };
  if (sha === noSha && ref === `refs/heads/${repo.defaultBranch}`) {
    return { reason: `refusing to delete the current branch: ${ref}` };
  }
  if (pullsOf(repo).some(({ queued, head }) => queued && head.repo === repo && ref === `refs/heads/${head.ref}`))
    return {
      reason: "protected branch hook declined",
      detail: "Branches that are queued for merging cannot be updated.",
    };
  const violated = violatedRule(repo, actor, ref, sha);
  if (violated) return violation(ref, violated);
  return brokenRule(repo, userOf(actor), ref, sha) ?? overWorkflow(repo, actor, ref, sha);
}

const violation = (ref: string, rule: string): Objection => ({
  reason: "push declined due to repository rule violations",
  detail: `error: GH013: Repository rule violations found for ${ref}.\n- ${rule}`,
});

function overWorkflow(repo: Repo, actor: Actor, ref: string, sha: string): Objection | undefined {
  const commit = sha !== noSha && !mayEditWorkflows(actor) && repo.objects.peel(sha);
  const workflow = commit && repo.objects.typeOf(commit) === "commit" && workflowBroughtIn(repo, ref, commit);
  return workflow ? workflowRefusal(workflow) : undefined;
}

export function workflowRefusal(workflow: string): Objection {
  return {
    reason: `refusing to allow a GitHub App to create or update workflow \`${workflow}\` without \`workflows\` permission`,
  };
}

function brokenRule(repo: Repo, by: Account | undefined, ref: string, sha: string): Objection | undefined {
  const rules = repo.protections.get(ref.slice("refs/heads/".length));
  const before = repo.refs.get(ref);
  if (!rules || !before) return undefined;
  const objection = (rule: string) =>
    rules.rulesetId
      ? violation(ref, rule)
      : {
          reason: "protected branch hook declined",
          detail: `error: GH006: Protected branch update failed for ${ref}.\n- ${rule}`,
        };
  if (sha === noSha) return objection("Cannot delete this branch");
  if (!rules.allowForcePushes && !contains(repo.objects, sha, before))
    return objection("Cannot force-push to this branch");
  if (!rules.enforceAdmins && hasRole(repo, by, "admin")) return undefined;
  if (rules.queue) return objection("Changes must be made through the merge queue");
  if (rules.approvals !== undefined) return objection("Changes must be made through a pull request.");
  const missing = rules.requiredChecks.find((name) => checkResults(repo, sha).get(name) !== "passed");
  return missing ? objection(`Required status check "${missing}" is expected.`) : undefined;
}

/** Moves or deletes a ref at once, then does what follows from a push. */
export async function moveRef(hub: Hub, repo: Repo, by: Account, ref: string, after: string): Promise<void> {
  const before = repo.refs.get(ref) ?? noSha;
  if (before === after) return;
  const branch = /^refs\/heads\/(.+)/.exec(ref)?.[1];
  if (branch && branches(repo).length === 0) {
    repo.defaultBranch = branch;
    writeHead(repo.directory, branch);
  }
  const push = pushView(hub, repo, by, ref, before, after);
  writeRef(repo, ref, after);
  repo.pushedAt = hub.now();
  if (branch || ref.startsWith("refs/tags/")) emit(hub, repo, by, "push", push);
  // GitHub opens a suite for each App that may write checks, whether or not it ever fills it.
  if (branch && after !== noSha && hub.installationOf(repo)?.permissions.checks === "write") {
    ensureSuite(hub, repo, hub.app, after);
  }

  const events: Promise<void>[] = [];
  for (const pull of [repo, repo.parent].flatMap((it) => (it ? pullsOf(it) : []))) {
    const { issue, head, base } = pull;
    const isHead = head.repo === repo && head.ref === branch;
    const isBase = issue.repo === repo && base.ref === branch;
    if (issue.closed || !(isHead || isBase)) continue;
    if (after === noSha) {
      issue.closed = { at: hub.now(), reason: "completed", by };
      events.push(emitChange(hub, issue, by, { action: "closed" }));
    } else if (isHead) {
      pull.formerHead = head.sha;
      head.sha = after;
      base.sha = issue.repo.refs.get(`refs/heads/${base.ref}`) ?? base.sha;
      writeRef(issue.repo, `refs/pull/${issue.number}/head`, after);
      events.push(emitChange(hub, issue, by, { action: "synchronize", before, after }));
    }
  }
  await Promise.all(events);
}
