import { LRUCache } from "lru-cache";
import { InvalidFile } from "../config/jsonc.ts";
import { KodyError } from "../errors.ts";
import type { Mirror } from "../git/types.ts";
import { branchTip } from "../github/lookups.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { packagePath } from "../paths.ts";
import { type Contents, type Loader, loadContents } from "./contents.ts";
import { places, readProfileFolders, readRepoFiles } from "./folders.ts";
import { parseProfile } from "./parse-profile.ts";
import type { Profile, StepCatalog } from "./types.ts";

const CACHED_CHARACTERS = 100_000_000;
/** Roughly what a catalog takes besides the text of its own profiles. */
const BASE_SIZE = 200_000;

export interface Catalog extends Contents {
  commit: string;
}

export async function loadBuiltIns(steps: StepCatalog): Promise<Map<string, Profile>> {
  const builtIns = new Map<string, Profile>();
  for (const [name, files] of await readProfileFolders(packagePath("profiles"))) {
    if (files instanceof InvalidFile) throw files;
    builtIns.set(name, parseProfile({ name, files }, steps).profile);
  }
  return builtIns;
}

/** The owner's `.github` repository, at the commit that its shared files are read from. */
interface SharedRepository {
  name: string;
  mirror: Mirror;
  commit: string;
}

export function createCatalogs(loader: Loader) {
  const cache = new LRUCache<
    string,
    Catalog,
    { mirror: Mirror; commit: string; shared?: SharedRepository | undefined }
  >({
    maxSize: CACHED_CHARACTERS,
    sizeCalculation: ({ sources }) =>
      sources
        .flatMap(({ profile }) => Object.values(profile?.files ?? {}))
        .reduce((sum, text) => sum + text.length, BASE_SIZE),
    ignoreFetchAbort: true,
    fetchMethod: async (_key, _stale, { context: { mirror, commit, shared } }) => {
      const [own, sharedFiles] = await Promise.all([
        mirror.ensure(commit).then(() => readRepoFiles(mirror, commit)),
        shared?.mirror.ensure(shared.commit).then(async () => ({
          prefix: `${shared.name}:`,
          ...(await readRepoFiles(shared.mirror, shared.commit, places.shared)),
        })),
      ]);
      return { ...loadContents(own, loader, sharedFiles), commit };
    },
  });

  return {
    at: (repoId: number, mirror: Mirror, commit: string, shared?: SharedRepository) =>
      cache.forceFetch([repoId, commit, shared?.name, shared?.commit].join(" "), {
        context: { mirror, commit, shared },
      }),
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
