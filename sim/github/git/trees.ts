import { type Entry, type ObjectStore, treeMode } from "./objects.ts";

const folderOf = (entry: Entry | undefined) => (entry?.mode === treeMode ? entry.sha : undefined);

export function entryAt(objects: ObjectStore, commit: string, path: string): Entry | undefined {
  let entry: Entry | undefined = { mode: treeMode, sha: objects.commit(commit).tree };
  for (const name of path.split("/").filter(Boolean)) entry = objects.tree(folderOf(entry)).get(name);
  return entry;
}

/** Everything below a tree, folders included. */
export function walk(objects: ObjectStore, tree: string | undefined, prefix = ""): [string, Entry][] {
  return [...objects.tree(tree)].flatMap(([name, entry]): [string, Entry][] => [
    [prefix + name, entry],
    ...walk(objects, folderOf(entry), `${prefix}${name}/`),
  ]);
}

/** A new tree with these paths set, or deleted where the entry is null. */
export function editTree(objects: ObjectStore, tree: string | undefined, edits: [string, Entry | null][]): string {
  const entries = objects.tree(tree);
  const below = new Map<string, [string, Entry | null][]>();
  for (const [path, entry] of edits) {
    const [name = "", ...rest] = path.split("/");
    if (rest.length > 0) {
      const group = below.get(name) ?? [];
      group.push([rest.join("/"), entry]);
      below.set(name, group);
    } else if (entry) entries.set(name, entry);
    else entries.delete(name);
  }
  for (const [name, group] of below) {
    const sha = editTree(objects, folderOf(entries.get(name)), group);
    if (objects.tree(sha).size > 0) entries.set(name, { mode: treeMode, sha });
    else entries.delete(name);
  }
  return objects.writeTree(entries);
}

interface Change {
  path: string;
  status: "added" | "removed" | "modified";
}

export function changes(objects: ObjectStore, from: string | undefined, to: string | undefined, prefix = ""): Change[] {
  if (from === to) return [];
  const [before, after] = [objects.tree(from), objects.tree(to)];
  return [...new Set([...before.keys(), ...after.keys()])].flatMap((name) => {
    const sides = [before.get(name), after.get(name)];
    const [old, now] = sides.map((entry) => (entry && !folderOf(entry) ? entry.mode + entry.sha : undefined));
    const inside = changes(objects, folderOf(sides[0]), folderOf(sides[1]), `${prefix}${name}/`);
    if (old === now) return inside;
    return [{ path: prefix + name, status: old ? (now ? "modified" : "removed") : "added" }, ...inside];
  });
}
