import { z } from "zod";
import { repoConfigFile } from "../config/repo-config.ts";
import type { RepoApi } from "../github/repo-api.ts";
import type { RepoRef } from "../github/schemas.ts";
import { type Catalog, defaultBranchTip } from "../profile/catalog.ts";
import type { WorkerServices } from "../services/services.ts";

/** The repositories that each installation has used Kody in, so that their files can be found when it goes. */
export const installationKind = { name: "installation", schema: z.array(z.number()), keptMs: 0 };

export async function noteUse({ store }: WorkerServices, repo: RepoRef): Promise<void> {
  const add = (known: number[] = []) => (known.includes(repo.id) ? known : [...known, repo.id]);
  await Promise.all([store.records(installationKind).update(repo.installationId, add), store.removals.cancel(repo.id)]);
}

export async function isInUse({ store }: WorkerServices, repo: RepoRef): Promise<boolean> {
  return (await store.records(installationKind).get(repo.installationId))?.includes(repo.id) ?? false;
}

/** A repository's config and commands at a commit, by default the default branch's tip. The first call clones the repository. */
export async function loadCatalog(
  { catalogs, mirrors }: WorkerServices,
  api: RepoApi,
  commit?: string,
): Promise<Catalog> {
  return catalogs.at(api.repo.id, mirrors.open(api.repo.id, api.remote), commit ?? (await defaultBranchTip(api)));
}

/** The config's text alone, which needs no clone. */
export async function fetchConfigText(api: RepoApi, ref?: string): Promise<string | undefined> {
  const file = await api.find(`contents/${repoConfigFile}`, z.object({ content: z.string() }), ref ? { ref } : {});
  return file && Buffer.from(file.content, "base64").toString();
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
