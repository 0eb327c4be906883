import { z } from "zod";
import { type RepoConfig, repoConfigFile } from "../config/repo-config.ts";
import type { RepoApi } from "../github/repo-api.ts";
import type { RepoRef } from "../github/schemas.ts";
import { type Catalog, defaultBranchTip } from "../profile/catalog.ts";
import { loadContents } from "../profile/contents.ts";
import { places } from "../profile/folders.ts";
import type { Services, WorkerServices } from "../services/services.ts";
import { catalogAt, sharedSourceFor } from "../services/shared-source.ts";
import { repositoriesInUse } from "../store/repositories.ts";

/** The repositories that each installation has used Kody in, so that their files can be found when it goes. */
export const installationKind = { name: "installation", schema: z.array(z.number()), keptMs: 0 };

export async function noteUse(services: WorkerServices, repo: RepoRef): Promise<void> {
  await Promise.all([noteFiles(services, repo), repositoriesInUse(services.store.redis).add(repo)]);
}

async function noteFiles({ store }: WorkerServices, repo: RepoRef): Promise<void> {
  const add = (known: number[] = []) => (known.includes(repo.id) ? known : [...known, repo.id]);
  await Promise.all([store.records(installationKind).update(repo.installationId, add), store.removals.cancel(repo.id)]);
}

export async function isInUse({ store }: WorkerServices, repo: RepoRef): Promise<boolean> {
  return (await store.records(installationKind).get(repo.installationId))?.includes(repo.id) ?? false;
}

/** A repository's config and commands at a commit, by default the default branch's tip. The first call clones the repository. */
export async function loadCatalog(
  services: WorkerServices,
  api: RepoApi,
  commit?: string | Promise<string>,
): Promise<Catalog> {
  const [at, source] = await Promise.all([commit ?? defaultBranchTip(api), sharedSourceFor(services, api)]);
  if (source) await noteFiles(services, source.repo);
  return catalogAt(services, api, at, source);
}

/** The config's text alone, which needs no clone. */
export async function fetchConfigText(api: RepoApi, ref?: string, path = repoConfigFile): Promise<string | undefined> {
  const file = await api.find(`contents/${path}`, z.object({ content: z.string() }), ref ? { ref } : {});
  return file && Buffer.from(file.content, "base64").toString();
}

/** The config over the shared one, with no clone and so with no profiles. A file that is broken counts as none. */
export async function fetchConfig(services: Services, api: RepoApi, ref?: string): Promise<RepoConfig> {
  const [own, shared] = await Promise.all([
    fetchConfigText(api, ref),
    sharedSourceFor(services, api).then(
      (source) => source && fetchConfigText(services.github.forRepo(source.repo), source.commit, places.shared.config),
    ),
  ]);
  const folders = new Map();
  const nothing = { builtIns: new Map(), steps: new Map() };
  return loadContents({ config: own, folders }, nothing, { config: shared, folders, prefix: "" }).config;
}

const repositorySchema = z.object({
  name: z.string(),
  owner: z.object({ login: z.string() }),
  default_branch: z.string(),
  private: z.boolean(),
  archived: z.boolean().default(false),
});

/** For what starts long after the last webhook: the name, the default branch or the visibility may be new. Undefined if it is archived. */
export async function repositoryNow({ github }: WorkerServices, repo: RepoRef): Promise<RepoRef | undefined> {
  const now = await github.forRepo(repo).get("", repositorySchema);
  if (now.archived) return undefined;
  return { ...repo, owner: now.owner.login, name: now.name, defaultBranch: now.default_branch, private: now.private };
}
