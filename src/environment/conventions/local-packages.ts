import { posix } from "node:path";
import type { Files } from "../files.ts";
import { requirementsFile } from "./python.ts";

/** Where each package manager names a folder that it installs as a copy. Links, such as npm's, are never stale. */
const copies: [file: RegExp, folder: RegExp][] = [
  [/^(yarn\.lock|pnpm-lock\.yaml|bun\.lock)$/, /\bfile:([\w@./-]+)/g],
  [/^uv\.lock$/, /^source = \{ directory = "([\w@./-]+)"/gm],
  [/^poetry\.lock$/, /^type = "directory"\r?\nurl = "([\w@./-]+)"/gm],
  [requirementsFile, /^(\.\/[\w@./-]+)/gm],
];

/** The repository's own folders that an install copies, so that a change in one needs a new install. */
export async function copiedFolders(files: Files): Promise<string[]> {
  const named = copies.flatMap(([file, folder]) =>
    files.paths
      .filter((path) => file.test(path))
      .map(async (path) => {
        const text = await files.read(path);
        return [...text.matchAll(folder)].map(([, name = ""]) => posix.join(name, "/"));
      }),
  );
  const manifests = ["package.json", "pyproject.toml", "setup.py"];
  return [...new Set((await Promise.all(named)).flat())].filter(
    (folder) => folder !== "./" && manifests.some((name) => files.has(folder + name)),
  );
}
