import { InvalidFile } from "../../config/jsonc.ts";
import { parseRepoConfig, type RepoConfig } from "../../config/repo-config.ts";
import { fetchConfigText } from "../../dispatch/repositories.ts";
import { canWrite } from "../../github/lookups.ts";
import type { RepoApi } from "../../github/repo-api.ts";
import type { RepoRef } from "../../github/schemas.ts";
import type { Services } from "../../services/services.ts";
import { refusal } from "../http.ts";

/** Seeing a run rests on an answer up to a minute old. Acting on it asks GitHub anew, and obeys the repository's config. */
export async function requireCommander({ github }: Services, repo: RepoRef, login: string): Promise<void> {
  const api = github.forRepo(repo);
  const [writes, { access }] = await Promise.all([canWrite(api, login), readConfig(api)]);
  if (!writes) throw refusal(403, "You can no longer write to this repository.");
  // GitHub tells a person's association only with a comment, so each that this writer could have must be allowed.
  const possible = login.toLowerCase() === repo.owner.toLowerCase() ? ["OWNER"] : ["MEMBER", "COLLABORATOR"];
  const allowed: string[] = access.allowedAssociations ?? possible;
  if (!possible.every((association) => allowed.includes(association))) {
    const why = "This repository's `access.allowedAssociations` narrows who may command Kody.";
    throw refusal(403, `${why} Comment in the thread, where GitHub says what your association is.`);
  }
}

/** As in the thread, a broken config counts as none here, so that a writer can still cancel a run. */
async function readConfig(api: RepoApi): Promise<RepoConfig> {
  const text = await fetchConfigText(api);
  try {
    return parseRepoConfig(text).config;
  } catch (error) {
    if (!(error instanceof InvalidFile)) throw error;
    return parseRepoConfig(undefined).config;
  }
}
