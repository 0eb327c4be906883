import { fetchConfig } from "../../dispatch/repositories.ts";
import { associationOfWriter, canWrite } from "../../github/lookups.ts";
import type { RepoRef } from "../../github/schemas.ts";
import type { Services } from "../../services/services.ts";
import { refusal } from "../http.ts";

/** Seeing a run rests on an answer up to a minute old. Acting on it asks GitHub anew, and obeys the repository's config. */
export async function requireCommander(services: Services, repo: RepoRef, login: string): Promise<void> {
  const api = services.github.forRepo(repo);
  const [writes, { access }] = await Promise.all([canWrite(api, login), fetchConfig(services, api)]);
  if (!writes) throw refusal(403, "You can no longer write to this repository.");
  const allowed = access.allowedAssociations;
  if (allowed && !allowed.includes(await associationOfWriter(api, login)))
    throw refusal(403, "This repository's `access.allowedAssociations` does not let you command Kody.");
}
