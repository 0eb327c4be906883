import { checkResults, ensureSuite } from "../checks.ts";
import { emit, emitChange } from "../events.ts";
import type { Hub } from "../hub.ts";
import { type Account, hasRole, pullsOf, type Repo } from "../model.ts";
import { pushView } from "../views/commits.ts";
import { commitsBetween, contains } from "./history.ts";
import { type Commit, noSha, type Signature } from "./objects.ts";
import { branches, writeHead, writeRef } from "./storage.ts";
import { changes, entryAt } from "./trees.ts";

const workflows = ".github/workflows";
const badRef = /[\p{Cc} ~^:?*[\\]|\.\.|@\{|\/\/|\/\.|\.lock(\/|$)|[./]$/u;

export interface Objection {
  /** What git prints after `[remote rejected]`. */
  reason: string;
  /** What git prints after `remote:`. */
  detail?: string;
}

export function signatureOf(hub: Hub, { id, login }: Account): Signature {
  return { name: login, email: `${id}+${login}@users.noreply.github.com`, ms: hub.nowMs() };
}

/** Why GitHub would not let this account move the ref, if it would not. */
export function objectionTo(hub: Hub, repo: Repo, by: Account, ref: string, sha: string): Objection | undefined {
  if (ref.startsWith("refs/pull/")) return { reason: "deny updating a hidden ref" };
  if (!/^refs\/[^/]+\/./.test(ref) || badRef.test(ref)) return { reason: "funny refname" };
  const clash = [...repo.refs.keys()].find((other) => other.startsWith(`${ref}/`) || ref.startsWith(`${other}/`));
  if (clash) return { reason: `cannot lock ref '${ref}': '${clash}' exists; cannot create '${ref}'` };
  if (sha !== noSha && !repo.objects.has(sha)) return { reason: "missing necessary objects" };
  if (!ref.startsWith("refs/heads/")) return undefined;
  if (sha !== noSha && repo.objects.typeOf(sha) !== "commit") return { reason: "a branch must point to a commit" };
  if (sha === noSha && ref === `refs/heads/${repo.defaultBranch}`) {
    return { reason: `refusing to delete the current branch: ${ref}` };
  }
  const broken = brokenRule(repo, by, ref, sha);
  if (broken) return broken;
  const workflow = by === hub.bot && sha !== noSha && !hub.app.permissions.workflows && newWorkflow(repo, sha);
  if (!workflow) return undefined;
  return {
    reason: `refusing to allow a GitHub App to create or update workflow \`${workflow}\` without \`workflows\` permission`,
  };
}

function brokenRule(repo: Repo, by: Account, ref: string, sha: string): Objection | undefined {
  const rules = repo.protections.get(ref.slice("refs/heads/".length));
  const before = repo.refs.get(ref);
  if (!rules || !before) return undefined;
  const objection = (rule: string) =>
    rules.rulesetId
      ? {
          reason: "push declined due to repository rule violations",
          detail: `error: GH013: Repository rule violations found for ${ref}.\n- ${rule}`,
        }
      : {
          reason: "protected branch hook declined",
          detail: `error: GH006: Protected branch update failed for ${ref}.\n- ${rule}`,
        };
  if (sha === noSha) return objection("Cannot delete this branch");
  if (!rules.allowForcePushes && !contains(repo.objects, sha, before))
    return objection("Cannot force-push to this branch");
  if (!rules.enforceAdmins && hasRole(repo, by, "admin")) return undefined;
  if (rules.approvals !== undefined) return objection("Changes must be made through a pull request.");
  const missing = rules.requiredChecks.find((name) => checkResults(repo, sha).get(name) !== "passed");
  return missing ? objection(`Required status check "${missing}" is expected.`) : undefined;
}

/** A workflow file that a new commit changes. GitHub lets through one that some branch already has as it is. */
function newWorkflow(repo: Repo, sha: string): string | undefined {
  const { objects } = repo;
  const tips = branches(repo).map(([, tip]) => tip);
  const at = (commit: string | undefined, path: string) => commit && entryAt(objects, commit, path)?.sha;
  const changed = (commit: Commit) =>
    changes(objects, at(commit.parents[0], workflows), at(commit.sha, workflows), `${workflows}/`)
      .filter(({ status }) => status !== "removed")
      .map(({ path }) => path)
      .filter((path) => ![...commit.parents, ...tips].some((other) => at(other, path) === at(commit.sha, path)));
  return commitsBetween(objects, tips, sha).flatMap(changed)[0];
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
  emit(hub, repo, by, "push", push);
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
      issue.closed = { at: hub.now(), reason: "completed" };
      events.push(emitChange(hub, issue, by, { action: "closed" }));
    } else if (isHead) {
      head.sha = after;
      base.sha = issue.repo.refs.get(`refs/heads/${base.ref}`) ?? base.sha;
      writeRef(issue.repo, `refs/pull/${issue.number}/head`, after);
      events.push(emitChange(hub, issue, by, { action: "synchronize", before, after }));
    }
  }
  await Promise.all(events);
}
