import { createHash } from "node:crypto";
import { posix } from "node:path";
import { z } from "zod";
import type { TreeEntry } from "../../git/types.ts";
import type { Clone } from "../clone.ts";
import { joinPaths, splitPaths } from "../shell.ts";

/**
 * An install may make dependencies out of the repository's own files, as a `postinstall` does that generates a client
 * into node_modules. Access times show which files and folders it read, and change times what it wrote after that.
 */

type Entries = ReadonlyMap<string, TreeEntry>;

/** What an install's dependencies were derived from, beyond the files in its key. */
export const sourcesSchema = z.object({
  /** Null where the file system keeps no access times, so that any file may count. */
  files: z.array(z.string()).nullable(),
  /** Folders whose list of names counts. */
  folders: z.array(z.string()),
  /** A folder and an extension of which it read every file, and so would read a new one. */
  globs: z.array(z.tuple([z.string(), z.string()])),
  digest: z.string(),
});

export type Sources = z.infer<typeof sourcesSchema>;

/** Read on purpose, to show that access times are kept. */
const PROBE = ".git/config";
/** An editable install walks the whole repository, and keeps none of the names that it meets. */
const pythonEnvironment = /(^|\/)(\.?venv|\.tox|[^/]*\.egg-info)\/$/;

/** Starts to watch a fresh checkout. The function that it gives says when each path was first read since, in seconds. */
export async function watchReads(clone: Clone, entries: Entries): Promise<() => Promise<Map<string, number>>> {
  const stdin = joinPaths([PROBE, ...entries.keys(), ...foldersOf(entries).keys()]);
  await clone.script(
    [
      "xargs -0 touch -ahc -d @1 --",
      `read -r <${PROBE}`,
      // Otherwise `git status` would read every file that is as young as the index.
      "touch -d '+2 seconds' .git/index",
    ],
    { stdin },
  );
  return async () => {
    const { stdout } = await clone.script(["xargs -0 stat --printf '%.3X %n\\0' -- 2>/dev/null || true"], { stdin });
    const rows = splitPaths(stdout).map((row) => [row.slice(row.indexOf(" ") + 1), Number.parseFloat(row)] as const);
    return new Map(rows.filter(([, seconds]) => seconds > 1));
  };
}

interface Install {
  entries: Entries;
  reads: Map<string, number>;
  /** The files in its key. */
  inputs: ReadonlyMap<string, string>;
  /** What it left that is kept for other trees. */
  dependencies: string[];
}

/**
 * `readSources` says whether the install read files that its key does not cover, and `read` which, where that is
 * known. `sources` are those that its dependencies may have come from.
 */
export async function findSources(
  clone: Clone,
  install: Install,
): Promise<{ readSources: boolean; read?: Sources; sources: Sources }> {
  const { entries, reads, inputs, dependencies } = install;
  const sealed = (found: Omit<Sources, "digest">) => ({ ...found, digest: digestOf(found, entries) });
  const none = { files: [], folders: [], globs: [] };
  if (!reads.has(PROBE)) {
    return { readSources: true, sources: sealed(dependencies.length > 0 ? { ...none, files: null } : none) };
  }

  const children = foldersOf(entries);
  const files = [...reads.keys()].filter((path) => entries.has(path) && !inputs.has(path));
  const listed = [...reads.keys()].filter((path) => children.has(path));
  // Every package manager lists the root.
  const below = listed.filter((folder) => folder !== ".");
  const firstRead = [...files, ...below].reduce((first, path) => Math.min(first, reads.get(path) ?? first), Infinity);
  const derived = firstRead === Infinity ? [] : await writtenSince(clone, dependencies, firstRead);
  const readSources = files.length > 0 || below.length > 0;

  const read = new Set(files);
  const globs = listed.flatMap((folder) => {
    const names = [...(children.get(folder) ?? [])].filter((path) => entries.has(path) && !inputs.has(path));
    const unread = new Set(names.filter((path) => !read.has(path)).map((path) => posix.extname(path)));
    const whole = new Set(names.map((path) => posix.extname(path)).filter((extension) => !unread.has(extension)));
    return [...whole].map((extension): [string, string] => [folder, extension]);
  });
  const folders = derived.every((path) => pythonEnvironment.test(path)) ? [] : below;
  return {
    readSources,
    read: sealed({
      files,
      folders: dependencies.some((path) => pythonEnvironment.test(path)) ? folders : below,
      globs,
    }),
    sources: sealed(derived.length === 0 ? none : { files, folders, globs }),
  };
}

/** Whether an install would derive from this tree what the cached one did. */
export function isDerivedFrom(sources: Sources, entries: Entries): boolean {
  return digestOf(sources, entries) === sources.digest;
}

function digestOf({ files, folders, globs }: Omit<Sources, "digest">, entries: Entries): string {
  const children = folders.length + globs.length > 0 ? foldersOf(entries) : undefined;
  const namesIn = (folder: string) => [...(children?.get(folder) ?? [])];
  const namesUnder = (folder: string): string[] => namesIn(folder).flatMap((path) => [path, ...namesUnder(path)]);
  const parts = [
    files?.map((path) => entries.get(path)) ?? [...entries],
    folders.map(namesIn),
    globs.map(([folder, extension]) =>
      (folder === "." ? namesIn : namesUnder)(folder).filter((path) => posix.extname(path) === extension),
    ),
  ];
  return createHash("sha256").update(JSON.stringify(parts)).digest("hex");
}

/** Each folder of a tree, with the paths that lie directly in it. */
function foldersOf(entries: Entries): Map<string, Set<string>> {
  const folders = new Map<string, Set<string>>();
  for (const file of entries.keys()) {
    for (let path = file; path !== "."; path = posix.dirname(path)) {
      const names = folders.get(posix.dirname(path)) ?? new Set();
      folders.set(posix.dirname(path), names.add(path));
      if (names.size > 1) break;
    }
  }
  return folders;
}

/** Caches that their tools check against the sources do not count, nor does the lockfile that Cargo makes of manifests. */
async function writtenSince(clone: Clone, outputs: string[], seconds: number): Promise<string[]> {
  const caches =
    "-name .cache -o -name __pycache__ -o -name Cargo.lock -o -name target -exec test -f {}/CACHEDIR.TAG ';'";
  const newer = `! -type d -newerct @${(seconds - 0.001).toFixed(3)}`;
  const script = `while IFS= read -rd '' path; do
    if [ -n "$(find "./\${path%/}" '(' ${caches} ')' -prune -o ${newer} -print -quit)" ]; then printf '%s\\0' "$path"; fi
  done`;
  return splitPaths((await clone.script([script], { stdin: joinPaths(outputs) })).stdout);
}
