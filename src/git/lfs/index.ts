import { createHash } from "node:crypto";
import { join } from "node:path";
import { KodyError } from "../../errors.ts";
import type { Remember } from "../cache.ts";
import { namesIn } from "../folders.ts";
import { megabytes } from "../process.ts";
import type { GitReader, MissingInLfs, Remote } from "../types.ts";
import {
  hasOwnLfsServer,
  LFS_FOLDER,
  type LfsObject,
  parsePointer,
  pointersIn,
  pointerTo,
  usesLfs,
} from "./pointers.ts";
import { download, saveObject, upload } from "./transfer.ts";

/** Every clone of a run gets a copy, and the repository's owner pays for the bandwidth. */
const MAX_FETCHED_BYTES = 2 * 2 ** 30;
const MAX_FETCHED_FILES = 10_000;
const TOO_MUCH = `Kody fetches at most ${MAX_FETCHED_FILES} files and ${megabytes(MAX_FETCHED_BYTES)}, the smallest first.`;
const POINTER_ROW_BYTES = 300;

const folderOf = ({ objectsPath }: GitReader) => join(objectsPath, LFS_FOLDER);

/** The mirror's side: contents come from GitHub, are checked against their pointers, and are kept for later runs. */
export function lfsFetcher(mirror: GitReader, remote: Remote, remember: Remember) {
  // A run's clones ask together, and what the first fetched need not be fetched again.
  let turn: Promise<unknown> = Promise.resolve();

  async function fetchMissing(git: GitReader, tree: string): Promise<MissingInLfs | undefined> {
    const read = () => pointersIn(git, tree);
    const pointers = await remember(`pointers ${tree}`, read, ({ size }) => size * POINTER_ROW_BYTES);
    const present = new Set((await Promise.all([mirror, git].map(folderOf).map(namesIn))).flat());
    const refusals = new Map<string, string>();
    const wanted = new Map<string, LfsObject>();
    const isElsewhere = !remote.url.startsWith("http") || (await hasOwnLfsServer(git, tree, remote.url));
    let bytes = 0;
    for (const [index, object] of [...pointers.values()].sort((a, b) => a.size - b.size).entries()) {
      bytes += object.size;
      if (present.has(object.oid)) continue;
      if (isElsewhere) refusals.set(object.oid, "`.lfsconfig` names a server other than GitHub.");
      else if (bytes <= MAX_FETCHED_BYTES && index < MAX_FETCHED_FILES) wanted.set(object.oid, object);
      else refusals.set(object.oid, TOO_MUCH);
    }
    for (const refusal of await download(remote, folderOf(mirror), [...wanted.values()])) refusals.set(...refusal);
    const paths = [...pointers].flatMap(([path, { oid }]) => (refusals.has(oid) ? path : []));
    return paths.length > 0 ? { paths, reason: [...new Set(refusals.values())].slice(0, 3).join(" ") } : undefined;
  }

  return async (git: GitReader, tree: string) => {
    if (!(await usesLfs(git, tree))) return undefined;
    const result = turn.then(() => fetchMissing(git, tree));
    turn = result.catch(() => {});
    return result;
  };
}

/** A store's side. Checkpoints hold new contents as plain blobs, so any worker can make these objects again. */
export function lfsKeeper(store: GitReader, remote: Remote) {
  /** From the blob that holds the contents to that of their pointer. */
  const kept = new Map<string, Promise<string>>();

  async function keep(blob: string): Promise<string> {
    const [contents = Buffer.alloc(0)] = await store.readBlobs([blob]);
    // Git LFS leaves an empty file and a pointer as they are.
    if (contents.length === 0 || parsePointer(contents.toString("latin1", 0, 1024))) return blob;
    const object = { oid: createHash("sha256").update(contents).digest("hex"), size: contents.length };
    await saveObject(folderOf(store), object, [contents]);
    return (await store.run(["hash-object", "-w", "--stdin"], { input: pointerTo(object) })).trim();
  }

  return {
    pointerFor(blob: string): Promise<string> {
      const pointer = kept.get(blob) ?? keep(blob);
      kept.set(blob, pointer);
      return pointer;
    },

    async uploadFor(commit: string): Promise<void> {
      if (kept.size === 0) return;
      const own = new Set(await namesIn(folderOf(store)));
      // What was held back, or changed again, is in no pointer of the commit.
      const files = [...(await pointersIn(store, commit))].filter(([, { oid }]) => own.has(oid));
      const objects = new Map(files.map(([, object]) => [object.oid, object]));
      const refusals = await upload(remote, folderOf(store), [...objects.values()]);
      const [path, object] = files.find(([, { oid }]) => refusals.has(oid)) ?? [];
      if (!object) return;
      const message = `GitHub would not take ${JSON.stringify(path)} into Git LFS, so nothing was pushed. ${refusals.get(object.oid)}`;
      throw new KodyError("push-rejected", message, {
        hint: "Check that Git LFS is on for this repository and has quota left. Then comment `@kody retry`.",
      });
    },
  };
}
