import type { GitReader } from "../git/types.ts";
import { withCheckoutIndex } from "./clone-git.ts";
import { quote } from "./shell.ts";
import type { Checkpoint, RunOptions } from "./types.ts";

type State = Omit<Checkpoint, "pack">;

/** All that a worker with the checkpoints up to `saved` lacks, with any commits that the host made and has not pushed. */
export async function packSince(
  { store, mirror }: RunOptions,
  saved: State,
  { parents, tree }: State,
): Promise<Buffer> {
  const known = [...saved.parents];
  const ancestry = new Set(parents);
  for (const commit of ancestry) {
    if (known.includes(commit)) continue;
    if (await mirror.has(commit)) known.push(commit);
    else for (const parent of (await store.run(["rev-parse", `${commit}^@`])).match(/\w+/g) ?? []) ancestry.add(parent);
  }
  const knownTrees = await Promise.all(known.map(store.treeOf));
  return store.exportPack([...parents, tree], [...known, ...knownTrees, saved.tree]);
}

/** Shell that shows restored work as the agent left it: not staged, or in a merge with its open conflicts. */
export async function restoreIndex(git: GitReader, { parents, tree, unsettled = [] }: State): Promise<string[]> {
  const update = `${withCheckoutIndex} update-index -z --index-info`;
  if (parents.length === 1) {
    return [
      `${withCheckoutIndex} read-tree --reset ${parents[0]}`,
      // Git would not find these again among the files: ignored ones, and the commits of submodules.
      `{ git ls-files -z --stage --cached --ignored --exclude-standard; git ls-files -z --stage | grep -az ^160000; } | ${update}`,
    ];
  }
  const [own, ...sides] = await Promise.all([tree, ...parents].map(git.entries));
  const rows = unsettled.flatMap((path) => [
    `0 ${"0".repeat(40)} 0\t${path}`,
    ...[sides[0]?.get(path) ?? own?.get(path), sides[1]?.get(path)].flatMap((entry, side) =>
      entry ? [`${entry.mode} ${entry.id} ${side + 2}\t${path}`] : [],
    ),
  ]);
  return rows.length > 0 ? [`printf '%s\\0' ${rows.map(quote).join(" ")} | ${update}`] : [];
}
