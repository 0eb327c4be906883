import { chmod, mkdir, open, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { ignoring, namesIn } from "./folders.ts";

/** An attributes file in each repository, under which git treats every file as binary. */
export const ALL_BINARY = "all-binary";

/** What `git init --bare` makes, without the process. */
export async function createBareRepository(folder: string): Promise<void> {
  await mkdir(join(folder, "objects/pack"), { recursive: true });
  await Promise.all([
    mkdir(join(folder, "refs")),
    writeFile(join(folder, "HEAD"), "ref: refs/heads/none\n"),
    writeFile(join(folder, "config"), "[core]\n\trepositoryformatversion = 0\n\tbare = true\n"),
    writeFile(join(folder, ALL_BINARY), "* -diff\n"),
    // Sandboxes read these as another user, whatever the umask.
    chmod(join(folder, "objects"), 0o755),
    chmod(join(folder, "objects/pack"), 0o755),
  ]);
}

export async function packFiles(objectsPath: string): Promise<{ path: string; size: number; mtimeMs: number }[]> {
  const folder = join(objectsPath, "pack");
  const files = await Promise.all(
    (await namesIn(folder)).map(async (name) => {
      const path = join(folder, name);
      const stats = await stat(path).catch(ignoring("ENOENT"));
      return stats ? [{ path, size: stats.size, mtimeMs: stats.mtimeMs }] : [];
    }),
  );
  return files.flat();
}

/** A pack and its index both end with the pack's checksum, so one that was cut short shows without being read. */
export async function isPackWhole(indexPath: string): Promise<boolean> {
  const [pack, index] = await Promise.all([tail(indexPath.replace(/idx$/, "pack"), 20), tail(indexPath, 40)]);
  // Another process may be joining packs.
  return !pack || !index || (pack.length === 20 && pack.equals(index.subarray(0, 20)));
}

async function tail(path: string, bytes: number): Promise<Buffer | undefined> {
  const file = await open(path).catch(ignoring("ENOENT"));
  if (!file) return undefined;
  try {
    const { buffer, bytesRead } = await file.read(
      Buffer.alloc(bytes),
      0,
      bytes,
      Math.max(0, (await file.stat()).size - bytes),
    );
    return buffer.subarray(0, bytesRead);
  } finally {
    await file.close();
  }
}
