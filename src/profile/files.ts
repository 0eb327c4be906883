import { readdir, readFile, stat } from "node:fs/promises";
import { join, posix, relative, sep } from "node:path";
import { KodyError } from "../errors.ts";
import type { Findings, ProfileFiles } from "./types.ts";

export const maxProfileFiles = 500;
export const maxProfileSize = 5_000_000;

/** The key in `files` that a path written in profile.json means, if that file is in the folder. */
export function findFile(files: ProfileFiles, path: string, key: string, findings: Findings): string | undefined {
  const normal = posix.normalize(path.replaceAll("\\", "/"));
  if (leavesFolder(normal)) findings.problem(key, `"${path}" is outside the profile's folder; move the file into it`);
  else if (!Object.hasOwn(files, normal)) findings.problem(key, `the profile's folder has no ${normal}; add that file`);
  else return normal;
  return undefined;
}

export function leavesFolder(path: string): boolean {
  return path.startsWith("/") || path.split("/").includes("..");
}

/** The files of each folder in `directory`, by folder name. Symbolic links are not followed. */
export async function readProfileFolders(directory: string): Promise<Map<string, ProfileFiles>> {
  const entries = await readdir(directory, { withFileTypes: true }).catch((error: NodeJS.ErrnoException) => {
    if (error.code === "ENOENT") return [];
    throw error;
  });
  const names = entries.filter((entry) => entry.isDirectory()).map(({ name }) => name);
  return new Map(
    await Promise.all(names.sort().map(async (name) => [name, await readFolder(join(directory, name))] as const)),
  );
}

async function readFolder(folder: string): Promise<ProfileFiles> {
  const files: [string, string][] = [];
  const folders = [folder];
  let size = 0;
  for (const current of folders) {
    for (const entry of await readdir(current, { withFileTypes: true })) {
      const path = join(current, entry.name);
      if (entry.isDirectory()) folders.push(path);
      if (!entry.isFile()) continue;
      size += (await stat(path)).size;
      if (size > maxProfileSize || files.length === maxProfileFiles) {
        throw new KodyError(
          "profile",
          `${folder} holds more than ${maxProfileFiles} files or ${maxProfileSize} bytes.`,
          {
            hint: "Keep only prompts, skills and scripts in a profile's folder.",
          },
        );
      }
      files.push([relative(folder, path).replaceAll(sep, "/"), await readFile(path, "utf8")]);
    }
  }
  return Object.fromEntries(files);
}
