import { chmod, mkdir, readdir, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { ignoring } from "./folders.ts";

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
    (await readdir(folder)).map(async (name) => {
      const path = join(folder, name);
      const stats = await stat(path).catch(ignoring("ENOENT"));
      return stats ? [{ path, size: stats.size, mtimeMs: stats.mtimeMs }] : [];
    }),
  );
  return files.flat();
}
