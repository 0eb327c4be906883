import { basename } from "node:path";
import type { GitReader } from "../types.ts";

/** A file's contents in Git LFS, by their SHA-256. */
export interface LfsObject {
  oid: string;
  size: number;
}

/** A folder among a mirror's or a store's objects, which sandboxes read too. It has a file for each oid. */
export const LFS_FOLDER = "lfs";

export const POINTER_VERSION = "version https://git-lfs.github.com/spec/v1";

export const pointerTo = ({ oid, size }: LfsObject) => `${POINTER_VERSION}\noid sha256:${oid}\nsize ${size}\n`;

/** The lengths that a pointer can have, from a size of one digit to one of sixteen. */
const POINTER_BYTES = { least: 126, most: 141 };

/** Only the form that git-lfs writes today, which is the one that comes back the same from a checkout. */
export function parsePointer(text: string): LfsObject | undefined {
  const [, oid, size] = /\noid sha256:([0-9a-f]{64})\nsize (\d{1,16})\n$/.exec(text) ?? [];
  const object = oid && { oid, size: Number(size) };
  return object && pointerTo(object) === text ? object : undefined;
}

export async function usesLfs(git: GitReader, tree: string): Promise<boolean> {
  const paths = [...(await git.entries(tree)).keys()].filter((path) => basename(path) === ".gitattributes");
  const texts = await Promise.all(paths.map((path) => git.readFile(tree, path).catch(() => undefined)));
  return texts.some((text) => text?.includes("filter=lfs"));
}

/** Whether `.lfsconfig` names a server. Kody talks to GitHub's alone, since the file could send its token anywhere. */
export async function hasOwnLfsServer(git: GitReader, tree: string, repositoryUrl: string): Promise<boolean> {
  const urls = (await git.readFile(tree, ".lfsconfig"))?.match(/(?<=^\s*(lfs)?(push)?url\s*=\s*"?)[^\s"]+/gim) ?? [];
  return urls.some((url) => url.replace(/\/$/, "").toLowerCase() !== `${repositoryUrl}/info/lfs`.toLowerCase());
}

/** By path. */
export async function pointersIn(git: GitReader, tree: string): Promise<Map<string, LfsObject>> {
  const rows = (await git.run(["ls-tree", "-r", "-l", "-z", tree])).matchAll(/100\d{3} blob (\w+) +(\d+)\t([^\0]+)\0/g);
  const small = [...rows].filter(
    ([, , size]) => Number(size) >= POINTER_BYTES.least && Number(size) <= POINTER_BYTES.most,
  );
  const blobs = await git.readBlobs(small.map(([, id = ""]) => id));
  return new Map(
    small.flatMap(([, , , path = ""], index) => {
      const object = parsePointer(String(blobs[index]));
      return object ? [[path, object] as const] : [];
    }),
  );
}
