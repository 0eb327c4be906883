import { randomUUID } from "node:crypto";
import { readdir, readFile, stat } from "node:fs/promises";
import { join, posix } from "node:path";
import { InvalidFile } from "../config/jsonc.ts";
import { canonicalCommand, repoConfigFile } from "../config/repo-config.ts";
import { SHARED_FOLDER } from "../config/shared-config.ts";
import { hasCode } from "../errors.ts";
import type { GitReader } from "../git/types.ts";
import type { Findings, ProfileFiles } from "./types.ts";

export const REPO_PROFILES_FOLDER = ".kody/executables";

export const limits = { profiles: 200, files: 500, bytes: 5_000_000, totalBytes: 30_000_000 };

/** A regular file, by its path from the folder that holds the profiles. */
export interface ListedFile {
  path: string;
  size: number;
}

/** Each profile's files, or why they were not read, by the name of its folder. */
export type Folders = Map<string, ProfileFiles | InvalidFile>;

/** Reads the folders that are within the limits. Small ones go first, so that a large one displaces no other. */
export async function readFolders<File extends ListedFile>(
  listing: File[],
  read: (files: File[]) => Promise<string[]>,
): Promise<Folders> {
  const grouped = new Map<string, { files: File[]; bytes: number }>();
  for (const file of listing.filter(({ path }) => path.includes("/"))) {
    const name = file.path.slice(0, file.path.indexOf("/"));
    const group = grouped.get(name) ?? { files: [], bytes: 0 };
    group.files.push(file);
    group.bytes += file.size;
    grouped.set(name, group);
  }

  const refusals = new Map<string, string>();
  const wanted: File[] = [];
  let [count, total] = [0, 0];
  for (const [name, { files, bytes }] of [...grouped].sort(([, a], [, b]) => a.bytes - b.bytes)) {
    if (files.length > limits.files || bytes > limits.bytes) {
      refusals.set(name, `its folder holds more than ${limits.files} files or ${limits.bytes} bytes; move some out`);
    } else if (count === limits.profiles || total + bytes > limits.totalBytes) {
      refusals.set(name, `Kody reads ${limits.profiles} profiles of ${limits.totalBytes} bytes in all; remove some`);
    } else {
      [count, total] = [count + 1, total + bytes];
      wanted.push(...files);
    }
  }
  const commands = new Map<string, string>();
  for (const name of grouped.keys()) {
    const twin = commands.get(canonicalCommand(name));
    commands.set(canonicalCommand(name), name);
    if (!twin) continue;
    for (const each of [name, twin]) refusals.set(each, `the folders ${twin} and ${name} are one command; remove one`);
  }

  const texts = wanted.length > 0 ? await read(wanted) : [];
  const textOf = new Map(wanted.map((file, index) => [file, texts[index] ?? ""]));
  const contentOf = (name: string) => {
    const refusal = refusals.get(name);
    if (refusal) return new InvalidFile({ file: `${name}/profile.json`, code: "profile" }, [refusal]);
    const files = grouped.get(name)?.files ?? [];
    return Object.fromEntries(files.map((file) => [file.path.slice(name.length + 1), textOf.get(file) ?? ""]));
  };
  return new Map([...grouped.keys()].sort().map((name) => [name, contentOf(name)]));
}

/** The folders in a directory on disk. Symbolic links are not followed. */
export async function readProfileFolders(directory: string): Promise<Folders> {
  const entries = await readdir(directory, { withFileTypes: true }).catch((error: NodeJS.ErrnoException) => {
    if (error.code === "ENOENT" || error.code === "ENOTDIR") return [];
    throw error;
  });
  const folders = entries.filter((entry) => entry.isDirectory());
  const listing = await Promise.all(folders.map(({ name }) => listFolder(directory, name)));
  return readFolders(listing.flat(), async (files) => {
    // One at a time, since there may be more than a process can hold open.
    const texts: string[] = [];
    for (const { path } of files) texts.push(await readFile(join(directory, path), "utf8"));
    return texts;
  });
}

/** It stops at the first file too many. */
async function listFolder(directory: string, name: string): Promise<ListedFile[]> {
  const files: ListedFile[] = [];
  const folders = [name];
  for (const folder of folders) {
    for (const entry of await readdir(join(directory, folder), { withFileTypes: true })) {
      const path = `${folder}/${entry.name}`;
      if (entry.isDirectory()) folders.push(path);
      if (entry.isFile()) files.push({ path, size: (await stat(join(directory, path))).size });
      if (files.length > limits.files) return files;
    }
  }
  return files;
}

/** The key in `files` that a path written in profile.json means, if that file is in the folder and is text. */
export function findFile(files: ProfileFiles, path: string, key: string, findings: Findings): string | undefined {
  const normal = posix.normalize(path.replaceAll("\\", "/"));
  if (leavesFolder(normal)) findings.problem(key, `"${path}" is outside the profile's folder; move the file into it`);
  else if (!Object.hasOwn(files, normal)) findings.problem(key, `the profile's folder has no ${normal}; add that file`);
  else if (files[normal]?.includes("\0"))
    findings.problem(key, `${normal} holds NUL bytes, as UTF-16 does; save it as UTF-8`);
  else return normal;
  return undefined;
}

export function leavesFolder(path: string): boolean {
  return path.startsWith("/") || path.split("/").includes("..");
}

/** All that a repository tells Kody, as text. */
export interface RepoFiles {
  /** Undefined when there is no such file. */
  config: string | InvalidFile | undefined;
  folders: Folders;
}

/** Where the config and the folder of profiles are, from a repository's root. */
export const places = {
  own: { config: repoConfigFile, profiles: REPO_PROFILES_FOLDER },
  shared: { config: `${SHARED_FOLDER}/${repoConfigFile}`, profiles: `${SHARED_FOLDER}/executables` },
};

export async function readRepoFiles(git: GitReader, commit: string, place = places.own): Promise<RepoFiles> {
  const [config, folders] = await Promise.all([
    readConfig(git, commit, place.config),
    readProfiles(git, commit, place.profiles),
  ]);
  return { config, folders };
}

function readConfig(git: GitReader, commit: string, file: string): Promise<RepoFiles["config"]> {
  return git.readFile(commit, file).catch((error) => {
    if (!hasCode(error, "limit")) throw error;
    return new InvalidFile({ file, code: "config" }, [error.message]);
  });
}

/** Two calls of git, however many files there are: one for their sizes and one for their text. */
async function readProfiles(git: GitReader, commit: string, folder: string): Promise<Folders> {
  const prefix = `${folder}/`;
  if ((await git.listFiles(commit, prefix)).length === 0) return new Map();
  const rows = (await git.run(["ls-tree", "-r", "-z", "--long", commit, "--", prefix])).split("\0");
  const listing = rows.flatMap((row) => {
    const [, id, size, path] = /^100\d{3} blob (\w+) +(\d+)\t(.+)$/s.exec(row) ?? [];
    return id && path ? { id, size: Number(size), path: path.slice(prefix.length) } : [];
  });
  return readFolders(listing, async (files) => {
    const boundary = randomUUID();
    const input = files.map(({ id }) => `${id}\n`).join("");
    const texts = (await git.run(["cat-file", `--batch=${boundary}`], { input })).split(`${boundary}\n`);
    return texts.slice(1).map((text) => text.slice(0, -1));
  });
}
