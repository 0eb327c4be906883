import { lstat, readFile, realpath, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { execa } from "execa";
import type { Person, Repository } from "../../../sim/github/person.ts";
import type { Environment } from "../../config/environment.ts";
import { parseRepoConfig, repoConfigFile } from "../../config/repo-config.ts";
import { KodyError } from "../../errors.ts";
import { gitIn } from "../../git/process.ts";
import { contains } from "../../sandbox/folders.ts";

const isEnvFile = (path: string) => basename(path).startsWith(".env");

export interface OwnRepository {
  root: string;
  /** The date of its last commit, by which the environment is chosen. Empty if it has none. */
  date: string;
  /** Tracked files, and untracked ones that git does not ignore. */
  paths: string[];
}

/** Only reads: even `git status` would rewrite the index. */
export async function findRepository(
  path: string,
  environment: Environment,
  option = "--repo ",
): Promise<OwnRepository> {
  const git = (folder: string, ...args: string[]) =>
    execa("git", ["-C", folder, "-c", "core.fsmonitor=false", ...args], {
      env: { ...environment, GIT_DIR: undefined, GIT_WORK_TREE: undefined, GIT_INDEX_FILE: undefined },
      extendEnv: false,
    });
  const { stdout: root } = await git(resolve(path), "rev-parse", "--show-toplevel").catch((cause) => {
    throw new KodyError("input", `${option}${path} is not a git checkout (${cause.stderr || cause.shortMessage}).`, {
      hint: "Give the folder of a repository that you have cloned.",
      cause,
    });
  });
  const list = async (...which: string[]) =>
    (await git(root, "ls-files", "-z", ...which)).stdout.split("\0").filter(Boolean);
  const untracked = await list("--others", "--exclude-standard");
  const paths: string[] = [];
  // An untracked .env most likely holds secrets, and the model could read it.
  for (const name of new Set([...(await list("--cached")), ...untracked.filter((name) => !isEnvFile(name))])) {
    const stats = await lstat(join(root, name)).catch(() => undefined);
    if (stats?.isFile() || stats?.isSymbolicLink()) paths.push(name);
  }
  if (paths.length === 0) throw new KodyError("input", `${option}${path} has no files.`);
  const last = await git(root, "log", "-1", "--no-show-signature", "--format=%cI").catch(() => ({ stdout: "" }));
  return { root, paths, date: last.stdout };
}

/** Puts the files as they are now, as one commit, into a new repository on the simulated GitHub. */
export async function copyRepository(own: OwnRepository, owner: Person, gitDir: string, environment: Environment) {
  const configText = own.paths.includes(repoConfigFile)
    ? await readFile(join(own.root, repoConfigFile), "utf8")
    : undefined;
  const defaultBranch = parseRepoConfig(configText).config.git.defaultBranch ?? "main";
  const name =
    basename(own.root)
      .replace(/[^\w-]+/g, "-")
      .slice(0, 100) || "repository";
  const repo = await owner.createRepo({ name, files: {}, private: true, defaultBranch });

  const git = gitIn(gitDir, environment);
  const text = async (...args: Parameters<typeof git>) => (await git(...args)).stdout.toString().trim();
  await git(["init", "--bare", "--quiet"]);
  await git(["-C", own.root, "update-index", "--add", "-z", "--stdin"], {
    input: own.paths.map((path) => `${path}\0`).join(""),
    env: { GIT_WORK_TREE: own.root },
  });
  const base = await text(["commit-tree", await text(["write-tree"]), "-m", `Copy of ${name}`], {
    config: { "user.name": owner.login, "user.email": `${owner.login}@localhost` },
    env: own.date ? { GIT_COMMITTER_DATE: own.date } : {},
  });
  await git(["push", "--quiet", repo.cloneUrl, `${base}:refs/heads/${defaultBranch}`]);
  return { repo, base, patchOf: (branch: string) => patchOf(git, repo, base, branch) };
}

/** As bytes and with binary files, which GitHub's own diff leaves out. */
async function patchOf(git: ReturnType<typeof gitIn>, repo: Repository, base: string, branch: string) {
  await git(["fetch", "--quiet", repo.cloneUrl, `refs/heads/${branch}`]);
  return (await git(["diff", "--binary", base, "FETCH_HEAD"])).stdout;
}

/** Writes a new file in the working folder, or in the temp folder if that is in the repository or is read-only. */
export async function savePatch({ root }: OwnRepository, patch: Buffer | string): Promise<string> {
  const here = await realpath(".");
  return contains(root, here)
    ? writeNew(tmpdir(), patch)
    : writeNew(here, patch).catch(() => writeNew(tmpdir(), patch));
}

async function writeNew(folder: string, patch: Buffer | string): Promise<string> {
  for (let number = 1; ; number++) {
    const path = join(folder, number === 1 ? "kody.patch" : `kody-${number}.patch`);
    try {
      await writeFile(path, patch, { flag: "wx", mode: 0o600 });
      return path;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    }
  }
}
