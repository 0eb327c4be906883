import { LRUCache } from "lru-cache";
import { canonicalCommand, parseRepoConfig, type RepoConfig, repoConfigFile } from "../config/repo-config.ts";
import { KodyError } from "../errors.ts";
import type { GitReader, Mirror } from "../git/types.ts";
import { branchTip } from "../github/lookups.ts";
import type { RepoApi } from "../github/repo-api.ts";
import type { Profile } from "../profile/types.ts";

export const REPO_PROFILES_FOLDER = ".kody/executables";

/** A repository's config and commands at one commit. What is wrong with one of them breaks no other. */
export interface Catalog {
  commit: string;
  /** The defaults, when there is a `configError`. */
  config: RepoConfig;
  configError: KodyError | undefined;
  profiles: ReadonlyMap<string, Profile>;
  broken: ReadonlyMap<string, KodyError>;
}

interface Options {
  builtIns: ReadonlyMap<string, Profile>;
  /** Parses a profile's folder and checks its steps. Throws a `KodyError`. */
  loadProfile(name: string, files: Record<string, string>): { profile: Profile };
}

export function createCatalogs({ builtIns, loadProfile }: Options) {
  async function read(git: GitReader, commit: string): Promise<Catalog> {
    const [configText, folders] = await Promise.all([git.readFile(commit, repoConfigFile), readFolders(git, commit)]);
    const config = orFault(() => parseRepoConfig(configText).config);
    const profiles = new Map(builtIns);
    const broken = new Map<string, KodyError>();
    for (const [folder, files] of folders) {
      const name = canonicalCommand(folder);
      const profile = orFault(() => loadProfile(name, files).profile);
      profiles.delete(name);
      if (profile instanceof KodyError) broken.set(name, profile);
      else profiles.set(name, profile);
    }
    const configError = config instanceof KodyError ? config : undefined;
    return {
      commit,
      config: config instanceof KodyError ? parseRepoConfig(undefined).config : config,
      configError,
      profiles,
      broken,
    };
  }

  const cache = new LRUCache<string, Catalog, { mirror: Mirror; commit: string }>({
    max: 500,
    ignoreFetchAbort: true,
    fetchMethod: async (_key, _stale, { context: { mirror, commit } }) => {
      await mirror.ensure(commit);
      return read(mirror, commit);
    },
  });

  return {
    at: (repoId: number, mirror: Mirror, commit: string) =>
      cache.forceFetch(`${repoId} ${commit}`, { context: { mirror, commit } }),
  };
}

export type Catalogs = ReturnType<typeof createCatalogs>;

export async function defaultBranchTip(api: RepoApi): Promise<string> {
  const tip = await branchTip(api, api.repo.defaultBranch);
  if (tip) return tip;
  throw new KodyError("input", `This repository's default branch, \`${api.repo.defaultBranch}\`, has no commits.`, {
    hint: "Push a first commit, then repeat the command.",
  });
}

/** The profile that a run needs, or the reason why nothing may be spent on it. */
export function profileFrom(catalog: Catalog, name: string): Profile {
  const fault = catalog.configError ?? catalog.broken.get(name);
  if (fault) throw fault;
  const profile = catalog.profiles.get(name);
  if (profile) return profile;
  throw new KodyError("config", `There is no command \`${name}\` in this repository.`, {
    hint: "`@kody help` lists the commands.",
  });
}

async function readFolders(git: GitReader, commit: string): Promise<Map<string, Record<string, string>>> {
  const folders = new Map<string, Record<string, string>>();
  for (const path of await git.listFiles(commit, REPO_PROFILES_FOLDER)) {
    const [name = "", ...rest] = path.slice(REPO_PROFILES_FOLDER.length + 1).split("/");
    const text = rest.length > 0 ? await git.readFile(commit, path) : undefined;
    if (text !== undefined) folders.set(name, { ...folders.get(name), [rest.join("/")]: text });
  }
  return folders;
}

function orFault<T>(load: () => T): T | KodyError {
  try {
    return load();
  } catch (error) {
    if (error instanceof KodyError) return error;
    throw error;
  }
}
