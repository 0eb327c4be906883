import { InvalidFile } from "../../config/jsonc.ts";
import { parseRepoConfig, type RepoConfig } from "../../config/repo-config.ts";
import { fetchConfigText } from "../../dispatch/repositories.ts";
import { associationOfWriter, canWrite } from "../../github/lookups.ts";
import type { RepoApi } from "../../github/repo-api.ts";
import type { RepoRef } from "../../github/schemas.ts";
import type { Services } from "../../services/services.ts";
import { refusal } from "../http.ts";

/** Seeing a run rests on an answer up to a minute old. Acting on it asks GitHub anew, and obeys the repository's config. */
export async function requireCommander({ github }: Services, repo: RepoRef, login: string): Promise<void> {
  const api = github.forRepo(repo);
  const [writes, { access }] = await Promise.all([canWrite(api, login), readConfig(api)]);
  if (!writes) throw refusal(403, "You can no longer write to this repository.");
  const allowed = access.allowedAssociations;
  if (allowed && !allowed.includes(await associationOfWriter(api, login)))
    throw refusal(403, "This repository's `access.allowedAssociations` does not let you command Kody.");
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
