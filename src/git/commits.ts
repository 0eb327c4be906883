import { checkId } from "./names.ts";
import type { Git } from "./process.ts";
import type { Commit, TreeEdit } from "./types.ts";

/** Reads a commit object, as `git cat-file commit` prints it. */
export function parseCommit(text: string): Commit {
  const [header = ""] = text.split("\n\n", 1);
  const values = (key: string) => header.match(new RegExp(`(?<=^${key} ).*`, "gm")) ?? [];
  return {
    tree: values("tree")[0] ?? "",
    parents: [...values("parent")],
    message: text.slice(header.length + 2),
  };
}

export async function treeEdits(git: Git, from: string, to: string, recursive: boolean): Promise<TreeEdit[]> {
  const { stdout } = await git(["diff-tree", "-z", ...(recursive ? ["-r"] : []), checkId(from), checkId(to)]);
  const rows = [...stdout.toString().matchAll(/:(\d+) (\d+) \w+ (\w+) (\w)\0([^\0]+)\0/g)];
  const edits = new Map<string, TreeEdit>();
  for (const [, oldMode = "", mode = "", id = "", status, path = ""] of rows) {
    // A file that gives way to a folder of its name has two rows, of which the new entry says all.
    if (status !== "D") edits.set(path, { path, mode, id });
    else if (!edits.has(path)) edits.set(path, { path, mode: oldMode, id: null });
  }
  return [...edits.values()];
}

export async function readBlobs(git: Git, ids: string[], maxBytes?: number): Promise<Buffer[]> {
  if (ids.length === 0) return [];
  const input = `${ids.map(checkId).join("\n")}\n`;
  const { stdout } = await git(["cat-file", "--batch=%(objectsize)"], { input, maxBytes });
  let at = 0;
  return ids.map(() => {
    const start = stdout.indexOf("\n", at) + 1;
    const end = start + Number(stdout.toString("latin1", at, start));
    at = end + 1;
    return stdout.subarray(start, end);
  });
}
