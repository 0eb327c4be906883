import type { GitReader } from "../git/types.ts";
import { touchedPaths } from "./policy.ts";
import type { Checkpoint } from "./types.ts";

const marker = /^(<{7,}( .*)?|>{7,}( .*)?|={7})\r?$/gm;

/** The files of a merge in progress that are still to be settled. */
export async function openConflicts(git: GitReader, work: Omit<Checkpoint, "pack">): Promise<string[]> {
  const { tree, parents, unsettled = [] } = work;
  if (parents.length < 2) return [];
  const found = await Promise.all([filesWithMarkers(git, tree, parents), undoneChanges(git, tree, parents)]);
  return [...new Set([...found.flat(), ...unsettled])].sort();
}

/**
 * Files of a merge with more conflict markers than its two sides have together. It needs only the trees, so the
 * answer is the same after a restore, and whatever was staged or committed in the sandbox.
 */
export async function filesWithMarkers(
  git: GitReader,
  tree: string,
  [ours = "", theirs = ""]: string[],
): Promise<string[]> {
  const [entries, ourEntries, theirEntries] = await Promise.all([
    git.entries(tree),
    git.entries(ours),
    git.entries(theirs),
  ]);
  const count = async (id: string | undefined) =>
    id === undefined ? 0 : ((await git.run(["cat-file", "-p", id])).match(marker)?.length ?? 0);
  const paths = [];
  for (const [path, { mode, id }] of entries) {
    const sides = [ourEntries, theirEntries].map((side) =>
      side.get(path)?.mode.startsWith("100") ? side.get(path)?.id : undefined,
    );
    if (!mode.startsWith("100") || sides.includes(id)) continue;
    const found = await count(id);
    if (found > 0 && found > (await count(sides[0])) + (await count(sides[1]))) paths.push(path);
  }
  return paths;
}

/**
 * What only the other side changed, if none of it is left. That is what `git merge --abort` or `git reset --hard` in
 * the sandbox leaves, and committing it as a merge would undo people's work.
 */
async function undoneChanges(git: GitReader, tree: string, [ours = "", theirs = ""]: string[]): Promise<string[]> {
  const base = await git.mergeBase(ours, theirs);
  if (base === undefined) return [];
  const touched = async (from: string, to: string) => touchedPaths(await git.changes(from, to));
  const [byUs, byThem, byMerge] = await Promise.all([touched(base, ours), touched(base, theirs), touched(ours, tree)]);
  const [ourPaths, mergedPaths] = [new Set(byUs), new Set(byMerge)];
  const theirsAlone = byThem.filter((path) => !ourPaths.has(path));
  // With a renamed folder, their files may have arrived under other names.
  const arrived = byMerge.some(
    (path) => !ourPaths.has(path) && path.includes("/") && theirsAlone.some((other) => sameName(path, other)),
  );
  return arrived || theirsAlone.some((path) => mergedPaths.has(path)) ? [] : theirsAlone;
}

function sameName(a: string, b: string): boolean {
  return a.slice(a.lastIndexOf("/") + 1) === b.slice(b.lastIndexOf("/") + 1);
}
