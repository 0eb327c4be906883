import { createHash } from "node:crypto";
import { readFile, rename, rm, stat, utimes, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import type { Environment } from "../config/environment.ts";
import { createBareRepository, isPackWhole, packFiles } from "./bare.ts";
import type { Remember } from "./cache.ts";
import { ignoring, moveToTrash, openingName, removeFolder, repositoryFolders, uniqueName } from "./folders.ts";
import { lfsFetcher } from "./lfs/index.ts";
import { checkId, checkRef } from "./names.ts";
import { type Git, gitIn, soundsDamaged } from "./process.ts";
import { createReader } from "./reader.ts";
import { createStore } from "./store.ts";
import { fetchTags } from "./tags.ts";
import { fetchObjects, transfer, transferFailure } from "./transport.ts";
import { type Mirror, type Remote, TAG_LIST } from "./types.ts";

const MAX_PACKS = 40;
const ABANDONED_AFTER_MS = 2 * 60 * 60_000;

interface MirrorOptions {
  dataDir: string;
  repoId: number;
  remote: Remote;
  environment: Environment;
  remember: Remember;
}

/**
 * A mirror takes no lock, so processes can share it and a killed one leaves nothing in the way. Objects are fetched
 * by id and arrive as whole packs, each with one rename. Its refs only tell the next fetch what is here already.
 */
export function openMirror({ dataDir, repoId, remote, environment, remember }: MirrorOptions): Mirror {
  const folders = repositoryFolders(dataDir, repoId);
  const git = gitIn(folders.mirror, environment, { onDamage: (stderr) => mirror.discardIfDamaged(stderr) });
  const reader = createReader(git, join(folders.mirror, "objects"), remember);

  /** Marks the mirror as used, and makes it anew if it is gone or damaged. Gives a name that changes when it does. */
  async function prepare({ isNew = false } = {}): Promise<string> {
    const now = new Date();
    const [head, refs, packs] = await Promise.all([
      stat(join(folders.mirror, "HEAD")).catch(ignoring("ENOENT")),
      stat(join(folders.mirror, "refs")).catch(ignoring("ENOENT")),
      packFiles(reader.objectsPath),
      utimes(folders.mirror, now, now).catch(ignoring("ENOENT")),
    ]);
    if (head) {
      const generation = `${head.ino}-${head.mtimeMs}`;
      const kept = packs.filter(({ path }) => /\/pack-\w+\.(pack|idx)$/.test(path));
      const state = createHash("sha1")
        .update(JSON.stringify([kept, refs?.mtimeMs]))
        .digest("hex");
      if (isNew || (await remember(`whole ${generation} ${state}`, () => looksWhole(kept)))) return generation;
      await discard();
    }
    const draft = `${folders.mirror}.${uniqueName()}`;
    await createBareRepository(draft);
    await rename(draft, folders.mirror).catch(ignoring("ENOTEMPTY", "EEXIST"));
    await removeFolder(draft);
    // What is in the way is another process's new mirror, or the remains of one.
    if (!(await stat(join(folders.mirror, "HEAD")).catch(ignoring("ENOENT")))) await discard();
    return prepare({ isNew: true });
  }

  /** The quick check, for each time that the packs have changed. Damage within a pack shows when git reads it. */
  async function looksWhole(packs: { path: string }[]): Promise<boolean> {
    const indexes = packs.filter(({ path }) => path.endsWith(".idx"));
    const checks = [
      passes(["for-each-ref", "--format=%(objecttype)"]),
      ...indexes.map(({ path }) => isPackWhole(path)),
    ];
    return (await Promise.all(checks)).every(Boolean);
  }

  async function passes(args: string[]): Promise<boolean> {
    return (await gitIn(folders.mirror, environment)(args, { accept: [1, 128] })).exitCode === 0;
  }

  async function discard(): Promise<void> {
    const moved = await moveToTrash(dataDir, folders.mirror);
    if (moved) await removeFolder(moved);
  }

  /** Fetches an object unless it is here. `name` is the ref that led to it. */
  function obtain(generation: string, id: string, name: string): Promise<void> {
    return remember(`present ${generation} ${id}`, async () => {
      const tip = join(folders.mirror, "refs", createHash("sha1").update(name).digest("hex"));
      if ((await readFile(tip, "utf8").catch(ignoring("ENOENT"))) === `${id}\n`) return;
      if (!(await reader.has(id))) await fetchObjects(git, remote, [id], id.slice(0, 7));
      const draft = join(folders.mirror, `tmp_ref_${uniqueName()}`);
      await writeFile(draft, `${id}\n`, { flush: true });
      await rename(draft, tip);
      await tidy(git, reader.objectsPath);
    });
  }

  const mirror: Mirror = {
    ...reader,
    url: remote.url,

    async has(commit) {
      await prepare();
      return reader.has(commit);
    },

    async fetch(refs) {
      if (refs.map(checkRef).length === 0) return {};
      const generation = await prepare();
      // Without these, the remote would list every pull request's refs too.
      const kinds = refs.every((ref) => /^refs\/(heads|tags)\//.test(ref))
        ? new Set(refs.map((ref) => `--${ref.split("/")[1]}`))
        : [];
      const result = await transfer(git, remote, ["ls-remote", ...kinds, "--", remote.url, ...refs]);
      if (result.exitCode !== 0) throw transferFailure(`look up ${refs.join(", ")}`, result);
      const tips: Record<string, string> = {};
      for (const [, id = "", ref = ""] of result.stdout.toString().matchAll(/^(\w{40})\t([^\n]+)$/gm)) {
        if (!refs.includes(ref)) continue;
        await obtain(generation, id, ref);
        tips[ref] = id;
      }
      return tips;
    },

    async ensure(commit) {
      // Commits share 16 refs, so that a mirror does not gain one for every run.
      await obtain(await prepare(), checkId(commit), `commit ${commit.slice(0, 1)}`);
    },

    async fetchTags() {
      await prepare();
      await fetchTags(git, remote, reader.objectsPath);
    },

    fetchLfs: lfsFetcher(reader, remote, remember),

    async discardIfDamaged(stderr) {
      if (!soundsDamaged.test(stderr) || (await passes(["rev-list", "--all", "--verify-objects", "--quiet"]))) return;
      await discard();
    },

    async openStore(runId) {
      const folder = join(folders.stores, openingName(runId));
      const [store] = await Promise.all([createStore({ folder, mirror, remote, environment, remember }), prepare()]);
      // A mirror that was just made has no tags yet, and many builds take their version from one.
      if (!(await stat(join(reader.objectsPath, TAG_LIST)).catch(ignoring("ENOENT")))) await mirror.fetchTags();
      return store;
    },
  };
  return mirror;
}

/** Joins small packs, which keeps every object, reachable or not, and drops what killed fetches left behind. */
async function tidy(git: Git, objectsPath: string): Promise<void> {
  const files = await packFiles(objectsPath);
  const abandoned = files.filter(
    ({ path, mtimeMs }) => /^\.?tmp|\.keep$/.test(basename(path)) && Date.now() - mtimeMs > ABANDONED_AFTER_MS,
  );
  await Promise.all(abandoned.map(({ path }) => rm(path, { force: true })));
  if (files.filter(({ path }) => path.endsWith(".pack")).length <= MAX_PACKS) return;
  // It fails if another process is joining the same packs, and then the work is done all the same.
  await git(["repack", "-d", "-q", "-n", "--geometric=2", "--no-write-bitmap-index"], { accept: [1, 128] });
}
