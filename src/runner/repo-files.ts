import { randomUUID } from "node:crypto";
import { InvalidFile } from "../config/jsonc.ts";
import { repoConfigFile } from "../config/repo-config.ts";
import { hasCode } from "../errors.ts";
import type { GitReader } from "../git/types.ts";
import { type Folders, REPO_PROFILES_FOLDER, readFolders } from "../profile/folders.ts";

/** All that a repository tells Kody, as text. */
export interface RepoFiles {
  /** Undefined when there is no such file. */
  config: string | InvalidFile | undefined;
  folders: Folders;
}

export async function readRepoFiles(git: GitReader, commit: string): Promise<RepoFiles> {
  const [config, folders] = await Promise.all([readConfig(git, commit), readProfiles(git, commit)]);
  return { config, folders };
}

function readConfig(git: GitReader, commit: string): Promise<RepoFiles["config"]> {
  return git.readFile(commit, repoConfigFile).catch((error) => {
    if (!hasCode(error, "limit")) throw error;
    return new InvalidFile({ file: repoConfigFile, code: "config" }, [error.message]);
  });
}

/** Two calls of git, however many files there are: one for their sizes and one for their text. */
async function readProfiles(git: GitReader, commit: string): Promise<Folders> {
  const prefix = `${REPO_PROFILES_FOLDER}/`;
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
