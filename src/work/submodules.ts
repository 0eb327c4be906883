import { z } from "zod";
import { grantsFor } from "../config/server-config.ts";
import { KodyError } from "../errors.ts";
import { gitlinksIn, repositoryAt } from "../git/submodules.ts";
import type { GitReader, Mirror } from "../git/types.ts";
import { statusOf } from "../github/failure.ts";
import { fullName, type RepoRef } from "../github/schemas.ts";
import type { WorkerServices } from "../services/services.ts";
import { submoduleWords } from "../thread/wording/submodules.ts";
import type { GrantedSubmodules, Submodule } from "../workspace/submodules.ts";

const MOST_LEVELS = 8;

type Services = Pick<WorkerServices, "github" | "mirrors" | "settings">;

/**
 * The owner's other repositories that this one's clones may have as submodules: those that the operator grants and the
 * default branch uses. The host fetches them with a token that can only read, and no sandbox sees it.
 */
export function grantedSubmodules(
  { github, mirrors, settings }: Services,
  repo: RepoRef,
  { mirror, trustedCommit }: { mirror: Mirror; trustedCommit: string },
): (() => Promise<GrantedSubmodules>) | undefined {
  const granted = grantsFor(settings.serverConfig, fullName(repo)).submodules.map((name) => name.toLowerCase());
  if (granted.length === 0) return undefined;
  const opened = new Map<string, Mirror>();

  // A run that is retried or woken knows its repository as it was at the command.
  const isStillPrivate = async () =>
    repo.private && (await github.forRepo(repo).get("", z.object({ private: z.boolean() }))).private;

  async function open(name: string): Promise<Mirror> {
    const api = github.forName({ installationId: repo.installationId, owner: repo.owner, name }, { contents: "read" });
    const found = await api.get("", z.object({ id: z.number(), private: z.boolean() })).catch((error) => {
      throw [404, 422].includes(statusOf(error) ?? 0) ? submoduleWords.notInstalled(`${repo.owner}/${name}`) : error;
    });
    // A gate's output and the agent's words are posted, and could quote it.
    if (found.private && !(await isStillPrivate())) throw submoduleWords.wouldLeak(`${repo.owner}/${name}`);
    return mirrors.open(found.id, api.remote);
  }

  /** `isTrusted`: the tree is the default branch's, which alone can name a repository for the first time. */
  async function walk(git: GitReader, treeish: string, url: string, isTrusted: boolean, level = 0) {
    const submodules: Submodule[] = [];
    for (const link of level < MOST_LEVELS ? await gitlinksIn(git, treeish, url) : []) {
      const [owner, name = ""] = repositoryAt(link.url, settings.serverUrl)?.split("/") ?? [];
      const isGranted = owner === repo.owner.toLowerCase() && granted.includes(name);
      if (isGranted && isTrusted && !opened.has(name)) opened.set(name, await open(name));
      const source = isGranted && opened.get(name);
      if (source && (await hasCommit(source, link.commit)))
        submodules.push({ ...link, name }, ...(await walk(source, link.commit, link.url, isTrusted, level + 1)));
      else submodules.push(link);
    }
    return submodules;
  }

  let resolved: Promise<GrantedSubmodules> | undefined;
  return () => {
    resolved ??= mirror.ensure(trustedCommit).then(async () => {
      await walk(mirror, trustedCommit, mirror.url, true);
      const objects = Object.fromEntries([...opened].map(([name, { objectsPath }]) => [name, objectsPath]));
      return { objects, fetch: (git, treeish) => walk(git, treeish, mirror.url, false) };
    });
    return resolved;
  };
}

/** A link to a commit that was never pushed leaves its submodule empty, as in any clone. */
async function hasCommit(mirror: Mirror, commit: string): Promise<boolean> {
  try {
    await mirror.ensure(commit);
    return true;
  } catch (error) {
    if (error instanceof KodyError && error.code === "git" && !error.retryable) return false;
    throw error;
  }
}
