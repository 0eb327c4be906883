import { mkdir, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import type { Environment } from "../config/environment.ts";
import { KodyError } from "../errors.ts";
import { createBareRepository } from "./bare.ts";
import type { Remember } from "./cache.ts";
import { parseCommit, treeEdits } from "./commits.ts";
import { removeFolder, uniqueName } from "./folders.ts";
import { lfsKeeper } from "./lfs/index.ts";
import { hasOwnLfsServer } from "./lfs/pointers.ts";
import { checkId } from "./names.ts";
import { type Git, type GitOptions, gitFailure, gitIn, megabytes, soundsDamaged } from "./process.ts";
import { deleteRef, pushRef } from "./push.ts";
import { createReader } from "./reader.ts";
import type { Commit, Mirror, Remote, RunStore } from "./types.ts";

export const MAX_PACK_BYTES = 50 * 2 ** 20;
/** A pack's header and checksum, with no object between them. */
const EMPTY_PACK_BYTES = 32;
/** A refusal of a `.gitmodules` or `.gitattributes`, with the name of the check. */
const badGitFile = /: (git(?:modules|attributes)[A-Z]\w*): /;

interface StoreOptions {
  folder: string;
  mirror: Mirror;
  remote: Remote;
  environment: Environment;
  remember: Remember;
}

export async function createStore({ folder, mirror, remote, environment, remember }: StoreOptions): Promise<RunStore> {
  await createBareRepository(folder);
  const git = gitIn(folder, environment, {
    // Quoted, since git would split the path at a colon.
    env: { GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(mirror.objectsPath) },
    // A store does not outlive its worker, so nothing in it needs to reach the disk.
    config: { "core.fsync": "none" },
    onDamage: mirror.discardIfDamaged,
  });
  const reader = createReader(git, join(folder, "objects"), remember);
  const line = async (args: string[], options?: GitOptions) => (await git(args, options)).stdout.toString().trim();

  const lfs = lfsKeeper(reader, remote);
  const ends = { git, store: reader, mirror, remote };

  /** What was just written need not be asked of git again. */
  function noted(commit: string, { tree, parents }: Omit<Commit, "message">): string {
    void remember(`tree ${commit}`, async () => tree);
    for (const parent of parents) void remember(`ancestor ${parent} ${commit}`, async () => true);
    return commit;
  }

  /** `rows` are in the format of `git update-index -z --index-info`. */
  async function editTree(treeish: string, rows: Buffer): Promise<string> {
    const env = { GIT_INDEX_FILE: join(folder, `index-${uniqueName()}`) };
    try {
      await git(["read-tree", checkId(treeish)], { env });
      const { stderr } = await git(["update-index", "-z", "--index-info"], { env, input: rows });
      if (stderr.includes("Ignoring path")) throw gitFailure(`Git does not allow that path: ${stderr}`);
      return await line(["write-tree"], { env });
    } finally {
      await rm(env.GIT_INDEX_FILE, { force: true });
    }
  }

  /** A bare repository has no attributes, so git gets a working tree that holds a commit's `.gitattributes` alone. */
  async function withAttributes<T>(commit: string, use: (options: GitOptions) => Promise<T>): Promise<T> {
    const paths = [...(await reader.entries(commit))]
      .filter(([path, { mode }]) => basename(path) === ".gitattributes" && mode.startsWith("100"))
      .map(([path]) => `${path}\0`);
    if (paths.length === 0) return use({});
    const scratch = join(folder, `attributes-${uniqueName()}`);
    const options = { workTree: join(scratch, "files"), env: { GIT_INDEX_FILE: join(scratch, "index") } };
    try {
      await mkdir(options.workTree, { recursive: true });
      await git(["read-tree", checkId(commit)], options);
      await git(["checkout-index", "-z", "--stdin"], { ...options, input: paths.join("") });
      return await use(options);
    } finally {
      await removeFolder(scratch);
    }
  }

  return {
    ...reader,

    importPack: (pack) => importPack(git, pack),

    async exportPack(wanted, known) {
      const input = [...wanted.map(checkId), ...known.map((id) => `^${checkId(id)}`), ""].join("\n");
      return (await git(["pack-objects", "--revs", "--stdout", "-q"], { input })).stdout;
    },

    async isValidGitFile(name, { mode, id }) {
      if (mode === "160000") return false;
      const tree = await line(["mktree"], { input: `${mode} blob ${checkId(id)}\t${name}\n` });
      const { stdout: pack } = await git(["pack-objects", "--stdout", "-q"], { input: `${tree}\n${id}\n` });
      return (await git(["index-pack", "--strict", "--stdin"], { input: pack, accept: [1, 128] })).exitCode === 0;
    },

    async commit({ tree, parents, message, author, date }) {
      const env = Object.fromEntries(
        ["AUTHOR", "COMMITTER"].flatMap((role) => [
          [`GIT_${role}_NAME`, author.name],
          [`GIT_${role}_EMAIL`, author.email],
          [`GIT_${role}_DATE`, date],
        ]),
      );
      const commit = await line(["commit-tree", checkId(tree), ...parents.flatMap((id) => ["-p", checkId(id)])], {
        env: { ...env, TZ: "UTC" },
        input: `${message.replaceAll("\0", "").trimEnd()}\n`,
      });
      return noted(commit, { tree, parents });
    },

    writeCommit: async (object) =>
      noted(await line(["hash-object", "-t", "commit", "-w", "--stdin"], { input: object }), parseCommit(object)),

    treeEdits: (from, to, { recursive }) => treeEdits(git, from, to, recursive),

    async writeFiles(treeish, files) {
      const entries = await reader.entries(treeish);
      const rows = await Promise.all(
        Object.entries(files).map(async ([path, text]) => {
          const id = await line(["hash-object", "-w", "--no-filters", "--stdin"], { input: text });
          return `${entries.get(path)?.mode === "100755" ? "100755" : "100644"} ${id}\t${path}\0`;
        }),
      );
      return editTree(treeish, Buffer.from(rows.join("")));
    },

    async restoreFiles(treeish, source, paths) {
      const wanted = new Set(paths);
      const { stdout } = await git(["diff-tree", "-r", "-z", checkId(treeish), checkId(source)]);
      // Read as latin1, a path that is not UTF-8 keeps its bytes.
      const rows = [...stdout.toString("latin1").matchAll(/:\d+ (\d+) \w+ (\w+) \w\0([^\0]+)\0/g)]
        .filter(([, , , path = ""]) => wanted.has(Buffer.from(path, "latin1").toString()))
        .map(([, mode, id, path]) => `${mode} ${id}\t${path}\0`);
      return editTree(treeish, Buffer.from(rows.join(""), "latin1"));
    },

    async moveToLfs(tree, paths) {
      if (await hasOwnLfsServer(reader, tree, remote.url)) return undefined;
      const entries = await reader.entries(tree);
      let rows = "";
      for (const path of paths) {
        const entry = entries.get(path);
        if (entry?.mode.startsWith("100")) rows += `${entry.mode} ${await lfs.pointerFor(entry.id)}\t${path}\0`;
      }
      return editTree(tree, Buffer.from(rows));
    },

    uploadLfs: lfs.uploadFor,

    async mergeTree(ours, theirs) {
      const args = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", checkId(ours), checkId(theirs)];
      const { stdout, exitCode } = await withAttributes(ours, (options) => git(args, { ...options, accept: [1] }));
      const [tree = "", ...conflicted] = stdout.toString().split("\0").filter(Boolean);
      return { tree: checkId(tree), isClean: exitCode === 0, conflicted };
    },

    push({ branch, commit, expected, fork }) {
      const toFork = fork && { ...ends, remote: { ...remote, url: fork.url }, knownAs: `refs/pull/${fork.pull}/head` };
      return pushRef(toFork ?? ends, `refs/heads/${fork?.branch ?? branch}`, commit, expected);
    },

    async stage(commit) {
      const ref = `refs/kody/${checkId(commit)}`;
      await pushRef(ends, ref, commit, null);
      return () => deleteRef(ends, ref, commit);
    },

    deleteBranch: ({ branch, expected }) => deleteRef(ends, `refs/heads/${branch}`, expected),

    close: () => removeFolder(folder),
  };
}

export function workTooLarge(): KodyError {
  return new KodyError("limit", `The changes are larger than ${megabytes(MAX_PACK_BYTES)}, the most that Kody takes.`, {
    hint: "Add generated and downloaded files to .gitignore.",
  });
}

async function importPack(git: Git, pack: Buffer, ignored: string[] = []): Promise<void> {
  if (pack.length > MAX_PACK_BYTES) throw workTooLarge();
  if (pack.length === 0 || (pack.length === EMPTY_PACK_BYTES && pack.readUInt32BE(8) === 0)) return;
  const strict = ignored.length > 0 ? `--strict=${ignored.map((check) => `${check}=ignore`)}` : "--strict";
  const { exitCode, stderr } = await git(["index-pack", strict, "--stdin", "--fix-thin", "--threads=1"], {
    input: pack,
    accept: [1, 128],
    // A small pack can unfold into huge objects. GitHub takes no file above 100 MB anyway.
    env: { GIT_ALLOC_LIMIT: "101m" },
    config: { "core.bigFileThreshold": "1024g" },
  });
  if (exitCode === 0) return;
  // One such file must not cost the rest of the work, and the host runs nothing that it names. The path policy judges it.
  const [, check] = stderr.match(badGitFile) ?? [];
  if (check && !ignored.includes(check)) return importPack(git, pack, [...ignored, check]);
  if (stderr.includes("over limit")) throw new KodyError("limit", "A file is larger than GitHub's limit of 100 MB.");
  throw gitFailure(`Git's checks refused the workspace's changes: ${stderr}`, {
    retryable: soundsDamaged.test(stderr),
  });
}
