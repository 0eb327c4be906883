import type { Repo } from "../model.ts";
import { commitsBetween } from "./history.ts";
import type { Signature } from "./objects.ts";
import { git } from "./run.ts";

/** The tree that merging two commits gives, or undefined if they conflict. */
export function mergedTree(repo: Repo, base: string, head: string): Promise<string | undefined> {
  return repo.objects.remember(`merge ${base} ${head}`, async () => {
    const { exitCode, stdout, stderr } = await git(repo, [
      "merge-tree",
      "--write-tree",
      "--allow-unrelated-histories",
      base,
      head,
    ]);
    if (exitCode === 1) return undefined;
    if (exitCode !== 0) throw new Error(`Merging needs git 2.38 or later: ${Buffer.from(stderr ?? "")}`);
    return Buffer.from(stdout).toString().trim();
  });
}

/** Replays `head`'s own commits on `base`. Gives the last one, or undefined on a conflict. */
export async function rebase(
  repo: Repo,
  base: string,
  head: string,
  committer: Signature,
): Promise<string | undefined> {
  const { objects } = repo;
  let tip = base;
  for (const commit of commitsBetween(objects, [base], head).filter(({ parents }) => parents.length < 2)) {
    // The tip's tree on the commit's own parent, so that the merge applies this one commit and no other.
    const standIn = objects.writeCommit({ ...commit, tree: objects.commit(tip).tree });
    const tree = await mergedTree(repo, standIn, commit.sha);
    if (!tree) return undefined;
    tip = objects.writeCommit({ ...commit, tree, parents: [tip], committer });
  }
  return tip;
}
