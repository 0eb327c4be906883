import type { Repo } from "../model.ts";
import { commitsBetween } from "./history.ts";
import { branches, branchTip } from "./storage.ts";
import { changes, entryAt } from "./trees.ts";

const folder = ".github/workflows";

const at = ({ objects }: Repo, commit: string | undefined, path: string) =>
  commit && entryAt(objects, commit, path)?.sha;

/** The workflow files that `to` adds or modifies. */
export function workflowsChanged(repo: Repo, from: string | undefined, to: string): string[] {
  return changes(repo.objects, at(repo, from, folder), at(repo, to, folder), `${folder}/`)
    .filter(({ status }) => status !== "removed")
    .map(({ path }) => path);
}

/**
 * A workflow file that moving a ref to this commit would bring in. A new ref is compared with the default branch as it
 * is now, so an old base is enough to be refused. GitHub lets through a file that some branch already has as it is.
 */
export function workflowBroughtIn(repo: Repo, ref: string, sha: string): string | undefined {
  const tips = branches(repo).map(([, tip]) => tip);
  const unknownIn = (commit: string, from: (string | undefined)[]) =>
    workflowsChanged(repo, from[0], commit).filter(
      (path) => ![...from, ...tips].some((other) => at(repo, other, path) === at(repo, commit, path)),
    );
  if (!repo.refs.has(ref)) return unknownIn(sha, [branchTip(repo, repo.defaultBranch)])[0];
  return commitsBetween(repo.objects, tips, sha).flatMap((commit) => unknownIn(commit.sha, commit.parents))[0];
}
