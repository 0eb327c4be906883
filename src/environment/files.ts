import { posix } from "node:path";
import { hasCode } from "../errors.ts";
import type { GitReader } from "../git/types.ts";

/** A repository's files at one commit, or those under one of its folders. */
export interface Files {
  paths: readonly string[];
  has(path: string): boolean;
  /** Empty for a file that is not there, or is too large to be a manifest. */
  read(path: string): Promise<string>;
}

export function filesOf(paths: Iterable<string>, read: (path: string) => Promise<string | undefined>): Files {
  const known = new Set(paths);
  return {
    paths: [...known],
    has: (path) => known.has(path),
    read: async (path) => (known.has(path) ? ((await read(path)) ?? "").replace(/^\uFEFF/, "") : ""),
  };
}

export async function filesAt(git: GitReader, treeish: string): Promise<Files> {
  return filesOf((await git.entries(treeish)).keys(), (path) =>
    git.readFile(treeish, path).catch((error) => (hasCode(error, "limit") ? "" : Promise.reject(error))),
  );
}

export function filesUnder(files: Files, folder: string): Files {
  if (folder === "") return files;
  const inside = files.paths.filter((path) => path.startsWith(`${folder}/`));
  return filesOf(
    inside.map((path) => path.slice(folder.length + 1)),
    (path) => files.read(`${folder}/${path}`),
  );
}

/** A path from the repository's root, which is `""`. */
export function joinPath(...parts: string[]): string {
  return posix.join(".", ...parts, ".").replace(/^\.$/, "");
}

export function isWithin(path: string, folder: string): boolean {
  return folder === "" || path === folder || path.startsWith(`${folder}/`);
}

/** A manifest that does not parse says nothing. The run may be the one that repairs it. */
export function parseOrNothing(parse: (text: string) => unknown, text: string): unknown {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}
