import { randomUUID } from "node:crypto";
import { z } from "zod";
import { SHARED_FOLDER, SHARED_REPO } from "../config/shared-config.ts";
import { statusOf } from "../github/failure.ts";
import { branchTip } from "../github/lookups.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { fullName, type RepoRef, repoRefSchema } from "../github/schemas.ts";
import type { Catalog } from "../profile/catalog.ts";
import type { Event } from "./events.ts";
import type { Services, WorkerServices } from "./services.ts";

/** The commit of the owner's `.github` repository that a shared config and shared profiles are read from. */
export const sharedSourceSchema = z.object({ repo: repoRefSchema, commit: z.string() });
export type SharedSource = z.infer<typeof sharedSourceSchema>;

/** By installation. Webhooks say when it changes, and its expiry covers one that is lost. */
const knownKind = {
  name: "shared-source:1",
  /** `source` is null if nothing is shared, and absent if GitHub must be asked. */
  schema: z.object({ stamp: z.string(), source: sharedSourceSchema.nullish() }),
  keptMs: 60 * 60_000,
};

const repositorySchema = z.object({
  id: z.number(),
  name: z.string(),
  default_branch: z.string(),
  private: z.boolean(),
});

/** Called as an event comes in, so that a command which follows a push never gets the files from before it. */
export async function noticeSharedChange({ store }: Services, event: Event): Promise<void> {
  const isPush = event.kind === "default-branch-moved" && event.repo.name.toLowerCase() === SHARED_REPO;
  const installationId = isPush ? event.repo.installationId : "installationId" in event && event.installationId;
  if (installationId) await store.records(knownKind).set(installationId, { stamp: randomUUID() });
}

/**
 * What this repository's owner shares with it. No webhook that Kody gets says that a repository has turned private or
 * public, so GitHub is asked about whichever of the two may be out of date. `age` is that of `api.repo`: `checked` if
 * this very function has just passed it, `fresh` if a webhook has just given it, else `stored`.
 */
export async function sharedSourceFor(
  services: Services,
  api: RepoApi,
  age: "checked" | "fresh" | "stored" = "fresh",
): Promise<SharedSource | undefined> {
  const { repo } = api;
  const records = services.store.records(knownKind);
  const known = await records.get(repo.installationId);
  const remember = async (source: SharedSource | null) => {
    // What a webhook has outdated meanwhile is not stored.
    await records.update(repo.installationId, (now) =>
      now?.stamp === known?.stamp ? { stamp: randomUUID(), source } : undefined,
    );
    return source;
  };

  const isKnown = known?.source !== undefined;
  let source = isKnown ? known.source : await remember(await lookUp(services, repo));
  if (!source) return undefined;
  if (repo.private && (age !== "stored" || (await askIfPrivate(api)))) return source;

  // A public repository's threads would show a private one's files to anyone.
  if (
    isKnown &&
    age !== "checked" &&
    (await askIfPrivate(services.github.forRepo(source.repo))) !== source.repo.private
  )
    source = await remember(await lookUp(services, repo));
  return source && !source.repo.private ? source : undefined;
}

/** Undefined if Kody can no longer see it. */
async function askIfPrivate(api: RepoApi): Promise<boolean | undefined> {
  return (await api.find("", repositorySchema).catch(unlessUninstalled))?.private;
}

/** GitHub gives no token for a repository that the installation lacks. */
function unlessUninstalled(error: unknown): undefined {
  if (statusOf(error) !== 422) throw error;
}

async function lookUp({ github }: Services, { installationId, owner }: RepoRef): Promise<SharedSource | null> {
  try {
    // Asked as the App, which costs the installation nothing. Most owners have no such repository.
    await github.request({ method: "GET", path: `/repos/${owner}/${SHARED_REPO}/installation` });
  } catch (error) {
    if (statusOf(error) === 404) return null;
    throw error;
  }
  const named = { installationId, owner, name: SHARED_REPO };
  const found = await github.forName(named).find("", repositorySchema).catch(unlessUninstalled);
  // GitHub follows a renamed repository to its new name.
  if (found?.name.toLowerCase() !== SHARED_REPO) return null;
  const repo = { ...named, id: found.id, defaultBranch: found.default_branch, private: found.private };
  const api = github.forRepo(repo);
  const commit = await branchTip(api, repo.defaultBranch);
  return commit && (await api.find(`contents/${SHARED_FOLDER}`, z.unknown(), { ref: commit }))
    ? { repo, commit }
    : null;
}

/** A repository's config and commands at a commit, over the shared ones. */
export function catalogAt(
  { catalogs, mirrors, github }: WorkerServices,
  api: RepoApi,
  commit: string,
  source: SharedSource | undefined,
): Promise<Catalog> {
  const shared = source && {
    name: fullName(source.repo),
    commit: source.commit,
    mirror: mirrors.open(source.repo.id, github.forRepo(source.repo).remote),
  };
  return catalogs.at(api.repo.id, mirrors.open(api.repo.id, api.remote), commit, shared);
}
