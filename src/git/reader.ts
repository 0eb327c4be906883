import { isUtf8 } from "node:buffer";
import { join } from "node:path";
import { hasCode, KodyError } from "../errors.ts";
import { ALL_BINARY } from "./bare.ts";
import type { Remember } from "./cache.ts";
import { readBlobs } from "./commits.ts";
import { checkId } from "./names.ts";
import { type Git, megabytes } from "./process.ts";
import type { Change, GitReader, TreeEntry } from "./types.ts";

const MAX_FILE_BYTES = 5 * 2 ** 20;
/** About half a million files. */
const MAX_LISTING_BYTES = 64 * 2 ** 20;
/** Roughly what a path with its details takes in memory. */
const ROW_BYTES = 220;

const diffTree = ["diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv"];

export function createReader(git: Git, objectsPath: string, remember: Remember): GitReader {
  const run: GitReader["run"] = async (args, options) => (await git(args, { input: options?.input })).stdout.toString();

  const entries = (treeish: string) =>
    remember(
      `entries ${treeish}`,
      async () =>
        parseEntries(
          (await git(["ls-tree", "-r", "-z", checkId(treeish)], { maxBytes: MAX_LISTING_BYTES })).stdout.toString(),
        ),
      (listing) => listing.size * ROW_BYTES,
    );

  async function readBlob(id: string, path: string): Promise<string> {
    try {
      return (await git(["cat-file", "blob", id], { maxBytes: MAX_FILE_BYTES })).stdout.toString();
    } catch (error) {
      if (!hasCode(error, "limit")) throw error;
      throw new KodyError("limit", `${path} is larger than ${megabytes(MAX_FILE_BYTES)}, the most that Kody reads.`);
    }
  }

  return {
    objectsPath,
    run,
    entries,

    async has(commit) {
      return (await git(["cat-file", "-e", checkId(commit)], { accept: [1] })).exitCode === 0;
    },

    async readFile(treeish, path) {
      const entry = (await entries(treeish)).get(path);
      if (!entry?.mode.startsWith("100")) return undefined;
      return remember(
        `blob ${entry.id}`,
        () => readBlob(entry.id, path),
        (text) => text.length * 2,
      );
    },

    readBlobs: (ids, maxBytes) => readBlobs(git, ids, maxBytes),

    async listFiles(treeish, folder = "") {
      const prefix = folder === "" || folder === "." ? "" : folder.replace(/\/*$/, "/");
      const paths = [];
      for (const [path, { mode }] of await entries(treeish)) {
        if (path.startsWith(prefix) && mode !== "160000") paths.push(path);
      }
      return paths;
    },

    treeOf: (commit) =>
      remember(`tree ${commit}`, async () =>
        (await run(["rev-parse", "--verify", `${checkId(commit)}^{tree}`])).trim(),
      ),

    mergeBase: (a, b) =>
      remember(`base ${a} ${b}`, async () => {
        const { stdout } = await git(["merge-base", checkId(a), checkId(b)], { accept: [1] });
        return stdout.toString().trim() || undefined;
      }),

    isAncestor: (ancestor, descendant) =>
      remember(`ancestor ${ancestor} ${descendant}`, async () => {
        if (checkId(ancestor) === checkId(descendant)) return true;
        return (await git(["merge-base", "--is-ancestor", ancestor, descendant], { accept: [1] })).exitCode === 0;
      }),

    async changes(from, to) {
      const changes = await remember(
        `changes ${from} ${to}`,
        async () => parseChanges(await run([...diffTree, "-z", "--raw", "--numstat", checkId(from), checkId(to)])),
        (rows) => rows.length * ROW_BYTES,
      );
      return [...changes];
    },

    async diff(from, to, paths) {
      if (paths?.length === 0) return "";
      const args = [...diffTree, "--binary", checkId(from), checkId(to), "--", ...(paths ?? [])];
      const { stdout } = await git(args);
      if (isUtf8(stdout)) return stdout.toString();
      // Text in another encoding would not survive as a string, and git's binary form does.
      const config = { "core.attributesFile": join(objectsPath, "..", ALL_BINARY) };
      const [asText, asBinary] = [splitByFile(stdout), splitByFile((await git(args, { config })).stdout)];
      // Git may pair renames differently when it takes every file for binary.
      const isAligned = asText.map(firstLine).join() === asBinary.map(firstLine).join();
      return asBinary.map((part, at) => (isAligned && isUtf8(asText[at] ?? part) ? asText[at] : part)).join("");
    },
  };
}

function splitByFile(diff: Buffer): Buffer[] {
  return diff
    .toString("latin1")
    .split(/(?<=\n)(?=diff --git )/)
    .map((part) => Buffer.from(part, "latin1"));
}

const firstLine = (part: Buffer) => part.toString("latin1", 0, part.indexOf("\n"));

function parseEntries(output: string): Map<string, TreeEntry> {
  const entries = new Map<string, TreeEntry>();
  for (const row of output.split("\0").slice(0, -1)) {
    const tab = row.indexOf("\t");
    entries.set(row.slice(tab + 1), { mode: row.slice(0, 6), id: row.slice(tab - 40, tab) });
  }
  return entries;
}

const statuses: Record<string, Change["status"]> = { A: "added", D: "deleted", R: "renamed" };

/** Git lists every change in its raw form, then every change's line counts in the same order. */
function parseChanges(output: string): Change[] {
  const fields = output.split("\0");
  let at = 0;
  const next = () => fields[at++] ?? "";
  const changes: Change[] = [];
  while (fields[at]?.startsWith(":")) {
    const status = statuses[next().split(" ")[4]?.[0] ?? ""] ?? "modified";
    const origin = status === "renamed" ? { from: next() } : {};
    changes.push({ path: next(), status, ...origin, additions: 0, deletions: 0 });
  }
  for (const change of changes) {
    const [additions, deletions] = next().split("\t");
    // A binary file has dashes there.
    change.additions = Number(additions) || 0;
    change.deletions = Number(deletions) || 0;
    if (change.status === "renamed") at += 2;
  }
  return changes;
}
