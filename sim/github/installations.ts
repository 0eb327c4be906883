import { emitInstallation } from "./events.ts";
import type { Hub } from "./hub.ts";
import { type Account, fullName, type Installation, nodeId, type Repo } from "./model.ts";

function brief(repo: Repo) {
  const { id, name } = repo;
  return { id, node_id: nodeId("Repository", id), name, full_name: fullName(repo), private: repo.private };
}

function announceRepos(hub: Hub, installation: Installation, by: Account, added: Repo[], removed: Repo[]): void {
  emitInstallation(hub, installation, by, "installation_repositories", {
    action: added.length > 0 ? "added" : "removed",
    repository_selection: "selected",
    repositories_added: added.map(brief),
    repositories_removed: removed.map(brief),
    requester: null,
  });
}

/** Adds repositories to their owner's one installation, which is made if need be. */
export function install(hub: Hub, account: Account, repos: Repo[], by: Account): Installation {
  const existing = hub.installations.get(account);
  if (existing) {
    const added = repos.filter((repo) => !existing.repos.has(repo));
    for (const repo of added) existing.repos.add(repo);
    if (added.length > 0) announceRepos(hub, existing, by, added, []);
    return existing;
  }
  const permissions = { ...hub.app.permissions };
  const installation = { id: hub.nextId(), account, repos: new Set(repos), permissions, createdAt: hub.now() };
  hub.installations.set(account, installation);
  emitInstallation(hub, installation, by, "installation", { action: "created", repositories: repos.map(brief) });
  return installation;
}

export function removeRepo(hub: Hub, installation: Installation, repo: Repo, by: Account): void {
  if (installation.repos.delete(repo)) announceRepos(hub, installation, by, [], [repo]);
}

export function setSuspended(hub: Hub, installation: Installation, suspended: boolean, by: Account): void {
  installation.suspended = suspended ? { at: hub.now(), by } : undefined;
  emitInstallation(hub, installation, by, "installation", { action: suspended ? "suspend" : "unsuspend" });
}

export function uninstall(hub: Hub, installation: Installation, by: Account): void {
  hub.installations.delete(installation.account);
  for (const token of hub.tokens.values()) if (token.installation === installation) hub.tokens.delete(token.value);
  const repositories = [...installation.repos].map(brief);
  emitInstallation(hub, installation, by, "installation", { action: "deleted", repositories });
}
