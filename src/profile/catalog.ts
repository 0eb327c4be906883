import { LRUCache } from "lru-cache";
import { InvalidFile, type Source } from "../config/jsonc.ts";
import { canonicalCommand, parseRepoConfig, type RepoConfig, repoConfigFile } from "../config/repo-config.ts";
import { KodyError, toFailure } from "../errors.ts";
import type { Mirror } from "../git/types.ts";
import { branchTip } from "../github/lookups.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { packagePath } from "../paths.ts";
import { REPO_PROFILES_FOLDER, type RepoFiles, readProfileFolders, readRepoFiles } from "./folders.ts";
import { parseProfile } from "./parse-profile.ts";
import type { Profile, ProfileFiles, StepCatalog } from "./types.ts";

const CACHED_CHARACTERS = 100_000_000;
/** Roughly what a catalog takes besides the text of its own profiles. */
const BASE_SIZE = 200_000;

/** A repository's config and commands. What is wrong with one of them breaks no other. */
export interface Contents {
  /** The defaults, when there is a `configError`. */
  config: RepoConfig;
  configError: InvalidFile | undefined;
  profiles: ReadonlyMap<string, Profile>;
  broken: ReadonlyMap<string, InvalidFile>;
  /** The repository's own files, as `kody check` reports them. */
  sources: { file: string; profile?: Profile; problems: string[]; ignoredKeys: string[] }[];
}

export interface Catalog extends Contents {
  commit: string;
}

interface Loader {
  builtIns: ReadonlyMap<string, Profile>;
  steps: StepCatalog;
}

export async function loadBuiltIns(steps: StepCatalog): Promise<Map<string, Profile>> {
  const builtIns = new Map<string, Profile>();
  for (const [name, files] of await readProfileFolders(packagePath("profiles"))) {
    if (files instanceof InvalidFile) throw files;
    builtIns.set(name, parseProfile({ name, files }, steps).profile);
  }
  return builtIns;
}

export function loadContents({ config: text, folders }: RepoFiles, { builtIns, steps }: Loader): Contents {
  const sources: Contents["sources"] = [];
  function load<Text, Loaded extends { ignoredKeys: string[]; profile?: Profile }>(
    source: Source,
    content: Text | InvalidFile,
    parse: (content: Text) => Loaded,
  ): Loaded | InvalidFile {
    try {
      if (content instanceof InvalidFile) throw content;
      const loaded = parse(content);
      sources.push({ file: source.file, profile: loaded.profile, problems: [], ignoredKeys: loaded.ignoredKeys });
      return loaded;
    } catch (error) {
      const problems = error instanceof InvalidFile ? error.problems : [toFailure(error).message];
      sources.push({ file: source.file, problems, ignoredKeys: [] });
      return new InvalidFile(source, problems);
    }
  }

  const parsed =
    text === undefined ? parseRepoConfig(text) : load({ file: repoConfigFile, code: "config" }, text, parseRepoConfig);
  const profiles = new Map(builtIns);
  const broken = new Map<string, InvalidFile>();
  for (const [folder, content] of folders) {
    const name = canonicalCommand(folder);
    const file = `${REPO_PROFILES_FOLDER}/${folder}/profile.json`;
    const loaded = load({ file, code: "profile" }, content, (files: ProfileFiles) =>
      parseProfile({ name, files }, steps),
    );
    profiles.delete(name);
    if (loaded instanceof InvalidFile) broken.set(name, loaded);
    else profiles.set(name, loaded.profile);
  }
  if (!(parsed instanceof InvalidFile))
    return { config: parsed.config, configError: undefined, profiles, broken, sources };
  return { config: parseRepoConfig(undefined).config, configError: parsed, profiles, broken, sources };
}

export function createCatalogs(loader: Loader) {
  const cache = new LRUCache<string, Catalog, { mirror: Mirror; commit: string }>({
    maxSize: CACHED_CHARACTERS,
    sizeCalculation: ({ sources }) =>
      sources
        .flatMap(({ profile }) => Object.values(profile?.files ?? {}))
        .reduce((sum, text) => sum + text.length, BASE_SIZE),
    ignoreFetchAbort: true,
    fetchMethod: async (_key, _stale, { context: { mirror, commit } }) => {
      await mirror.ensure(commit);
      return { ...loadContents(await readRepoFiles(mirror, commit), loader), commit };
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
