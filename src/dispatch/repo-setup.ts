import { z } from "zod";
import { repoConfigFile } from "../config/repo-config.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { type Catalog, defaultBranchTip } from "../profile/catalog.ts";
import type { WorkerServices } from "../services/services.ts";

/** How dispatch reads a repository's config and commands. */

/** At a commit, by default the default branch's tip. The first call clones the repository. */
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
