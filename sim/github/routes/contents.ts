import { z } from "zod";
import { type Entry, treeMode } from "../git/objects.ts";
import { signatureOf } from "../git/refs.ts";
import { branches, branchTip, resolve } from "../git/storage.ts";
import { editTree, entryAt } from "../git/trees.ts";
import { found, Refusal, Reply } from "../reply.ts";
import { input, paged, param, query, type RepoCall, repoRoute, sender } from "../route.ts";
import { commitLink, commitView, encodePath, gitCommitView } from "../views/commits.ts";
import { apiUrl, webUrl } from "../views/repos.ts";
import { filePath, updateRef } from "./git-data.ts";

const largestInline = 1024 * 1024;
const entryTypes: Record<string, string> = { [treeMode]: "dir", "120000": "symlink", "160000": "submodule" };
const editSchema = z.object({ message: z.string(), sha: z.string().optional(), branch: z.string().optional() });

function entryView({ hub, repo }: RepoCall, commit: string, path: string, { mode, sha }: Entry) {
  const type = entryTypes[mode] ?? "file";
  const url = `${apiUrl(hub, repo)}/contents/${encodePath(path)}?ref=${commit}`;
  const git_url = `${apiUrl(hub, repo)}/git/${type === "dir" ? "trees" : "blobs"}/${sha}`;
  const html_url = `${webUrl(hub, repo)}/blob/${commit}/${encodePath(path)}`;
  const size = type === "dir" || type === "submodule" ? 0 : repo.objects.read(sha).data.length;
  const links = { url, git_url, html_url, download_url: null, _links: { self: url, git: git_url, html: html_url } };
  return { type, name: path.split("/").at(-1), path, sha, size, ...links };
}

function getContents(call: RepoCall) {
  const { repo } = call;
  if (repo.refs.size === 0) throw new Refusal(404, "This repository is empty.");
  const commit = found(resolve(repo, query(call, "ref")), `No commit found for the ref ${query(call, "ref")}`);
  const path = param(call, "path").replace(/\/$/, "");
  const entry = found(entryAt(repo.objects, commit, path));
  if (entry.mode === treeMode) {
    const children = [...repo.objects.tree(entry.sha)].slice(0, 1000);
    return children.map(([name, child]) => entryView(call, commit, path ? `${path}/${name}` : name, child));
  }
  const view = entryView(call, commit, path, entry);
  if (view.type === "submodule") return { ...view, submodule_git_url: view.git_url };
  const { data } = repo.objects.read(entry.sha);
  if (/[./]raw/.test(call.headers.accept ?? "")) {
    return new Reply(200, data, { "content-type": "application/vnd.github.raw; charset=utf-8" });
  }
  if (view.type === "symlink") return { ...view, target: data.toString() };
  if (data.length > largestInline) return { ...view, encoding: "none", content: "" };
  return { ...view, encoding: "base64", content: data.toString("base64").replace(/.{1,60}/g, "$&\n") };
}

/** Commits one file, or its deletion. */
async function commitFile(call: RepoCall, content: Buffer | undefined) {
  const { hub, repo } = call;
  const { objects } = repo;
  const { message, sha, branch = repo.defaultBranch } = input(call, editSchema);
  const path = input({ ...call, body: param(call, "path") }, filePath);
  const parent = repo.refs.size > 0 ? found(branchTip(repo, branch), `Branch ${branch} not found`) : undefined;
  const old = parent ? entryAt(objects, parent, path) : undefined;
  if (!content) found(old);
  if (old && !sha) throw new Refusal(422, 'Invalid request.\n\n"sha" wasn\'t supplied.');
  if (old && old.sha !== sha) throw new Refusal(409, `${path} does not match ${sha}`);
  const entry = content ? { mode: old?.mode ?? "100644", sha: objects.write("blob", content) } : null;
  const tree = editTree(objects, parent && objects.commit(parent).tree, [[path, entry]]);
  const author = signatureOf(hub, sender(call));
  const commit = objects.writeCommit({ tree, parents: parent ? [parent] : [], author, committer: author, message });
  await updateRef(call, `refs/heads/${branch}`, commit, 409);
  return new Reply(old ? 200 : 201, {
    content: entry && { ...entryView(call, commit, path, entry), download_url: undefined },
    commit: gitCommitView(hub, repo, objects.commit(commit)),
  });
}

function protectionSummary({ repo }: RepoCall, branch: string) {
  const rules = repo.protections.get(branch);
  const classic = rules && !rules.rulesetId ? rules : undefined;
  const contexts = classic?.requiredChecks ?? [];
  const enforcement_level = contexts.length === 0 ? "off" : classic?.enforceAdmins ? "everyone" : "non_admins";
  const checks = contexts.map((context) => ({ context, app_id: null }));
  return {
    protected: rules !== undefined,
    protection: { enabled: classic !== undefined, required_status_checks: { enforcement_level, contexts, checks } },
  };
}

export const contentRoutes = [
  repoRoute("GET /contents/{path}", "contents:read", "read", getContents),
  repoRoute("PUT /contents/{path}", "contents:write", "write", (call) =>
    commitFile(call, Buffer.from(input(call, z.object({ content: z.string() })).content, "base64")),
  ),
  repoRoute("DELETE /contents/{path}", "contents:write", "write", (call) => commitFile(call, undefined)),

  repoRoute("GET /branches", "contents:read", "read", (call) =>
    paged(call, branches(call.repo), ([name, sha]) => ({
      name,
      commit: commitLink(call.hub, call.repo, sha),
      protected: call.repo.protections.has(name),
    })),
  ),
  repoRoute("GET /branches/{branch}", "contents:read", "read", (call) => {
    const { hub, repo } = call;
    const name = param(call, "branch");
    const commit = repo.objects.commit(found(branchTip(repo, name), "Branch not found"));
    const self = `${apiUrl(hub, repo)}/branches/${encodePath(name)}`;
    return {
      name,
      commit: commitView(hub, repo, commit),
      ...protectionSummary(call, name),
      protection_url: `${self}/protection`,
      _links: { self, html: `${webUrl(hub, repo)}/tree/${encodePath(name)}` },
    };
  }),
];
