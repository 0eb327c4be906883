import { join } from "node:path";
import { z } from "zod";
import { grants, loginPattern, userOf } from "../auth.ts";
import { signatureOf } from "../git/refs.ts";
import { branches, branchTip, initStorage, writeHead, writeRef } from "../git/storage.ts";
import { editTree } from "../git/trees.ts";
import type { Hub } from "../hub.ts";
import { install, removeRepo } from "../installations.ts";
import { type Account, fullName, hasRole, type Repo, type Role, roleOf } from "../model.ts";
import { created, found, invalid, noContent, Refusal, Reply } from "../reply.ts";
import { type Call, input, paged, param, query, type RepoCall, repoRoute, route, signedIn } from "../route.ts";
import { profileView, userView } from "../views/accounts.ts";
import { repoView, rightsView } from "../views/repos.ts";

const mergeSettings = z
  .object({
    allow_merge_commit: z.boolean(),
    allow_squash_merge: z.boolean(),
    allow_rebase_merge: z.boolean(),
    delete_branch_on_merge: z.boolean(),
  })
  .partial();

const repoFields = z.object({ private: z.boolean().optional(), description: z.string().optional() });
const newRepo = repoFields.extend({ name: z.string().regex(/^[\w.-]{1,100}$/), auto_init: z.boolean().optional() });
const repoEdit = newRepo.omit({ auto_init: true }).extend({ default_branch: z.string() }).partial();

const grantedRoles = {
  pull: "read",
  read: "read",
  triage: "triage",
  push: "write",
  write: "write",
  maintain: "maintain",
  admin: "admin",
} as const;
const legacyPermissions: Partial<Record<Role, string>> = { maintain: "write", triage: "read" };

function requireFreeName(hub: Hub, owner: Account, name: string): void {
  if (hub.repo(owner.login, name))
    throw invalid("Repository", { field: "name", message: "name already exists on this account" });
}

function move(hub: Hub, repo: Repo, owner: Account, name: string): void {
  requireFreeName(hub, owner, name);
  hub.repos.delete(fullName(repo).toLowerCase());
  hub.formerNames.set(fullName(repo).toLowerCase(), repo);
  Object.assign(repo, { owner, name });
  hub.repos.set(fullName(repo).toLowerCase(), repo);
}

/** The repository leaves its old owner's installation and joins the new one's. The old owner stays a collaborator. */
function transfer(call: RepoCall) {
  const { hub, repo } = call;
  const by = signedIn(call);
  const owner = hub.account(input(call, z.object({ new_owner: z.string().regex(loginPattern) })).new_owner);
  const before = hub.installationOf(repo);
  move(hub, repo, owner, repo.name);
  repo.collaborators.set(by, "write");
  if (before) removeRepo(hub, before, repo, by);
  install(hub, owner, [repo], by);
  return new Reply(202, fullView(call, repo));
}

/** A fork whose name is taken gets a number, as in `shop-1`. */
function forkName(hub: Hub, owner: Account, parent: Repo): string {
  let name = parent.name;
  for (let count = 1; hub.repo(owner.login, name); count++) name = `${parent.name}-${count}`;
  return name;
}

function addRepo(hub: Hub, owner: Account, fields: z.infer<typeof newRepo>, parent?: Repo): Repo {
  requireFreeName(hub, owner, fields.name);
  const id = hub.nextId();
  const directory = join(hub.directory, `${id}.git`);
  const defaultBranch = parent?.defaultBranch ?? "main";
  const repo: Repo = {
    ...{ id, owner, parent, directory, defaultBranch, name: fields.name, createdAt: hub.now() },
    private: fields.private ?? false,
    description: fields.description ?? null,
    settings: {
      allow_merge_commit: true,
      allow_squash_merge: true,
      allow_rebase_merge: true,
      delete_branch_on_merge: false,
    },
    objects: initStorage(directory, defaultBranch, parent),
    ...{ refs: new Map(), collaborators: new Map(), associations: new Map(), protections: new Map() },
    ...{ issues: [], labels: [], statuses: [], suites: [], rulesets: [], releases: [] },
    lfs: parent?.lfs ?? new Map(),
  };
  hub.repos.set(fullName(repo).toLowerCase(), repo);
  return repo;
}

function createRepo(call: Call, owner: Account) {
  const { hub } = call;
  const user = signedIn(call);
  const fields = input(call, newRepo);
  const repo = addRepo(hub, owner, fields);
  Object.assign(repo.settings, input(call, mergeSettings));
  if (owner !== user) repo.collaborators.set(user, "admin");
  if (fields.auto_init) {
    const { objects } = repo;
    const readme = { mode: "100644", sha: objects.write("blob", Buffer.from(`# ${repo.name}\n`)) };
    const tree = editTree(objects, undefined, [["README.md", readme]]);
    const author = signatureOf(hub, user);
    const sha = objects.writeCommit({ tree, parents: [], author, committer: author, message: "Initial commit" });
    writeRef(repo, `refs/heads/${repo.defaultBranch}`, sha);
  }
  install(hub, owner, [repo], user);
  return created(fullView(call, repo));
}

function fullView({ hub, actor }: Call, repo: Repo) {
  const canWrite =
    actor.kind === "installation"
      ? grants(actor.token.permissions, "contents:write")
      : hasRole(repo, userOf(actor), "write");
  return {
    ...repoView(hub, repo),
    ...(canWrite && repo.settings),
    ...(actor.kind === "person" && { permissions: rightsView(repo, actor.user) }),
    parent: repo.parent && repoView(hub, repo.parent),
    organization: repo.owner.type === "Organization" ? userView(hub, repo.owner) : undefined,
    network_count: 0,
    subscribers_count: 0,
  };
}

function namedUser(call: Call): Account {
  const login = param(call, "username");
  return call.hub.account(found(loginPattern.test(login) && login));
}

function collaboratorView(hub: Hub, repo: Repo, user: Account) {
  return { ...userView(hub, user), permissions: rightsView(repo, user), role_name: roleOf(repo, user) };
}

export const repoRoutes = [
  route("GET /user", (call) => profileView(call.hub, signedIn(call))),
  route("GET /users/{username}", (call) => profileView(call.hub, namedUser(call))),
  route("POST /user/repos", (call) => createRepo(call, signedIn(call))),
  route("POST /orgs/{org}/repos", (call) => createRepo(call, call.hub.account(param(call, "org"), "Organization"))),

  repoRoute("GET", "metadata:read", "read", (call) => fullView(call, call.repo)),
  repoRoute("PATCH", "administration:write", "admin", (call) => {
    const { repo } = call;
    const { default_branch, name, ...fields } = input(call, repoEdit);
    if (default_branch && !branchTip(repo, default_branch))
      throw invalid("Repository", { field: "default_branch", code: "invalid" });
    if (name && name !== repo.name) move(call.hub, repo, repo.owner, name);
    Object.assign(repo.settings, input(call, mergeSettings));
    Object.assign(repo, fields, { defaultBranch: default_branch ?? repo.defaultBranch });
    writeHead(repo.directory, repo.defaultBranch);
    return fullView(call, repo);
  }),
  repoRoute("POST /transfer", "administration:write", "admin", transfer),
  // The App is not installed on a fork.
  repoRoute("POST /forks", "administration:write", "read", (call) => {
    const { hub, repo } = call;
    const { name = forkName(hub, signedIn(call), repo) } = input(call, newRepo.partial());
    const fork = addRepo(hub, signedIn(call), { name, private: repo.private }, repo);
    for (const [branch, sha] of branches(repo)) writeRef(fork, `refs/heads/${branch}`, sha);
    return new Reply(202, fullView(call, fork));
  }),

  repoRoute("GET /collaborators", "metadata:read", "write", (call) => {
    const { hub, repo } = call;
    const isListed = (user: Account) =>
      query(call, "affiliation") !== "outside" || (user !== repo.owner && !repo.owner.members?.has(user));
    const people = [repo.owner, ...repo.collaborators.keys()].filter(
      (user) =>
        user.type !== "Organization" &&
        isListed(user) &&
        (query(call, "permission") !== "admin" || hasRole(repo, user, "admin")),
    );
    return paged(call, people, (user) => collaboratorView(hub, repo, user));
  }),
  repoRoute("PUT /collaborators/{username}", "administration:write", "admin", (call) => {
    const { permission } = input(
      call,
      z.object({
        permission: z.enum(["pull", "read", "triage", "push", "write", "maintain", "admin"]).default("push"),
      }),
    );
    if (namedUser(call) === call.repo.owner) throw new Refusal(422, "Repository owner cannot be a collaborator");
    call.repo.collaborators.set(namedUser(call), grantedRoles[permission]);
    return noContent();
  }),
  repoRoute("DELETE /collaborators/{username}", "administration:write", "admin", (call) => {
    call.repo.collaborators.delete(namedUser(call));
    return noContent();
  }),
  repoRoute("GET /collaborators/{username}/permission", "metadata:read", "write", (call) => {
    const user = namedUser(call);
    const role = roleOf(call.repo, user);
    return {
      permission: legacyPermissions[role] ?? role,
      role_name: role,
      user: collaboratorView(call.hub, call.repo, user),
    };
  }),
];
