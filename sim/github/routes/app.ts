import { randomBytes } from "node:crypto";
import { z } from "zod";
import { grants } from "../auth.ts";
import { timestamp } from "../hub.ts";
import { install, removeRepo, setSuspended, uninstall } from "../installations.ts";
import { hasRole, type Installation, type Repo, type Token } from "../model.ts";
import { created, found, noContent, Refusal } from "../reply.ts";
import { appRoute, type Call, counted, input, paged, param, route, signedIn } from "../route.ts";
import { appView, installationView } from "../views/accounts.ts";
import { repoView, rightsView } from "../views/repos.ts";

const tokenLifeMs = 3_600_000;

const tokenRequest = z.object({
  repositories: z.array(z.string()).max(500).default([]),
  repository_ids: z.array(z.int()).max(500).default([]),
  permissions: z.record(z.string(), z.enum(["read", "write"])).default({}),
});

function installationOf(call: Call): Installation {
  return found([...call.hub.installations.values()].find(({ id }) => id === Number(param(call, "installation_id"))));
}

function tokenOf({ actor }: Call): Token {
  if (actor.kind === "installation") return actor.token;
  throw new Refusal(403, "You must authenticate with an installation access token.");
}

function createToken(call: Call) {
  const { hub } = call;
  const installation = installationOf(call);
  if (installation.suspended) throw new Refusal(403, "This installation has been suspended");
  const wanted = input(call, tokenRequest);
  const named = [...wanted.repositories, ...wanted.repository_ids].map((key) => {
    const repo = [...installation.repos].find(
      ({ id, name }) => id === key || name.toLowerCase() === `${key}`.toLowerCase(),
    );
    if (repo) return repo;
    throw new Refusal(
      422,
      "There is at least one repository that does not exist or is not accessible to the parent installation.",
    );
  });
  const asked = Object.entries(wanted.permissions);
  if (!asked.every(([name, level]) => grants(installation.permissions, `${name}:${level}`))) {
    throw new Refusal(422, "The permissions requested are not granted to this installation.");
  }
  const jwt = [27, 285, 64].map((bytes) => randomBytes(bytes).toString("base64url")).join(".");
  const lag = hub.faults.lagOf("token");
  const token: Token = {
    value: `ghs_${hub.app.id}_eyJ${jwt}`,
    installation,
    repos: named.length > 0 ? [...new Set(named)] : undefined,
    permissions: asked.length > 0 ? { metadata: "read", ...wanted.permissions } : { ...installation.permissions },
    expiresAtMs: hub.nowMs() + tokenLifeMs,
    lag: lag && { asks: lag.asks ?? 2, status: lag.status ?? 401 },
  };
  hub.tokens.set(token.value, token);
  return created({
    token: token.value,
    expires_at: timestamp(token.expiresAtMs),
    permissions: token.permissions,
    repository_selection: "selected",
    repositories: token.repos?.map((repo) => repoView(hub, repo)),
  });
}

/** Only what a person owns or was added to, not whatever is public. */
function reposOpenTo(call: Call, installation: Installation): Repo[] {
  const user = signedIn(call);
  return [...installation.repos].filter((repo) => repo.owner === user || repo.collaborators.has(user));
}

function administeredRepo(call: Call): Repo {
  const repo = [...call.hub.repos.values()].find(({ id }) => id === Number(param(call, "repository_id")));
  return found(repo?.owner === installationOf(call).account && hasRole(repo, signedIn(call), "admin") && repo);
}

export const appRoutes = [
  appRoute("GET /app", ({ hub }) => ({ ...appView(hub, hub.app), installations_count: hub.installations.size })),
  appRoute("GET /app/installations", (call) =>
    paged(call, [...call.hub.installations.values()], (installation) => installationView(call.hub, installation)),
  ),
  appRoute("GET /app/installations/{installation_id}", (call) => installationView(call.hub, installationOf(call))),
  appRoute("DELETE /app/installations/{installation_id}", (call) => {
    uninstall(call.hub, installationOf(call), call.hub.bot);
    return noContent();
  }),
  ...["PUT", "DELETE"].map((method) =>
    appRoute(`${method} /app/installations/{installation_id}/suspended`, (call) => {
      setSuspended(call.hub, installationOf(call), method === "PUT", call.hub.bot);
      return noContent();
    }),
  ),
  appRoute("POST /app/installations/{installation_id}/access_tokens", createToken),
  appRoute("GET /repos/{owner}/{repo}/installation", (call) => {
    const repo = found(call.hub.repo(param(call, "owner"), param(call, "repo")));
    return installationView(call.hub, found(call.hub.installationOf(repo)));
  }),
  route("DELETE /installation/token", (call) => {
    call.hub.tokens.delete(tokenOf(call).value);
    return noContent();
  }),
  route("GET /installation/repositories", (call) => {
    const { installation, repos } = tokenOf(call);
    const covered = [...installation.repos].filter((repo) => repos?.includes(repo) ?? true);
    return counted(call, "repositories", covered, (repo) => repoView(call.hub, repo));
  }),
  route("GET /user/installations", (call) => {
    const user = signedIn(call);
    const open = [...call.hub.installations.values()].filter(
      (it) => it.account === user || reposOpenTo(call, it).length > 0,
    );
    return counted(call, "installations", open, (installation) => installationView(call.hub, installation));
  }),
  route("GET /user/installations/{installation_id}/repositories", (call) =>
    counted(call, "repositories", reposOpenTo(call, installationOf(call)), (repo) => ({
      ...repoView(call.hub, repo),
      permissions: rightsView(repo, signedIn(call)),
    })),
  ),
  route("PUT /user/installations/{installation_id}/repositories/{repository_id}", (call) => {
    install(call.hub, installationOf(call).account, [administeredRepo(call)], signedIn(call));
    return noContent();
  }),
  route("DELETE /user/installations/{installation_id}/repositories/{repository_id}", (call) => {
    removeRepo(call.hub, installationOf(call), administeredRepo(call), signedIn(call));
    return noContent();
  }),
];
