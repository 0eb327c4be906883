import { z } from "zod";
import { contains } from "../git/history.ts";
import { type Entry, noSha, treeMode } from "../git/objects.ts";
import { moveRef, objectionTo, signatureOf } from "../git/refs.ts";
import { resolve } from "../git/storage.ts";
import { editTree, walk } from "../git/trees.ts";
import { nodeId } from "../model.ts";
import { created, found, noContent, Refusal } from "../reply.ts";
import { input, param, query, type RepoCall, repoRoute, sender } from "../route.ts";
import { gitCommitView, refView, signatureView, unsigned } from "../views/commits.ts";
import { apiUrl } from "../views/repos.ts";

export const filePath = z.string().refine((path) => !/(^|\/)(\.{0,2}|\.git)(\/|$)|\0/i.test(path), "path is malformed");

const signatureSchema = z.object({
  name: z.string(),
  email: z.string(),
  date: z.iso.datetime({ offset: true }).optional(),
});

const treeSchema = z.object({
  base_tree: z.string().optional(),
  tree: z.array(
    z.object({
      path: filePath,
      mode: z.enum(["100644", "100755", "040000", "160000", "120000"]),
      type: z.enum(["blob", "tree", "commit"]).optional(),
      sha: z.string().nullish(),
      content: z.string().optional(),
    }),
  ),
});

/** Moves a ref through the API, under the same rules as a push. */
export async function updateRef(call: RepoCall, ref: string, sha: string, status = 422): Promise<void> {
  const objection = objectionTo(call.repo, call.actor, ref, sha);
  if (objection?.reason.includes("`workflows` permission"))
    throw new Refusal(403, "Resource not accessible by integration");
  if (objection) throw new Refusal(status, objection.detail ?? objection.reason);
  await moveRef(call.hub, call.repo, sender(call), ref, sha);
}

function signature(call: RepoCall, given: z.infer<typeof signatureSchema> | undefined) {
  if (!given) return signatureOf(call.hub, sender(call));
  return { name: given.name, email: given.email, ms: given.date ? Date.parse(given.date) : call.hub.nowMs() };
}

function existing({ repo }: RepoCall, sha: string, type?: string): string {
  const actual = repo.objects.typeOf(sha);
  if (!actual || actual !== (type ?? actual)) throw new Refusal(422, "Object does not exist");
  return sha;
}

function namedObject(call: RepoCall, type: string, name: string): string {
  return found(call.repo.objects.typeOf(param(call, name)) === type && param(call, name));
}

function namedRef(call: RepoCall) {
  const ref = `refs/${param(call, "ref")}`;
  const sha = call.repo.refs.get(ref);
  if (!sha) throw new Refusal(422, "Reference does not exist");
  return { ref, sha };
}

function treeView({ hub, repo }: RepoCall, sha: string, recursive: boolean) {
  const entries = recursive ? walk(repo.objects, sha) : [...repo.objects.tree(sha)];
  const tree = entries.map(([path, { mode, sha }]) => {
    const type = mode === treeMode ? "tree" : mode === "160000" ? "commit" : "blob";
    return {
      path,
      mode: mode.padStart(6, "0"),
      type,
      sha,
      url: type === "commit" ? undefined : `${apiUrl(hub, repo)}/git/${type}s/${sha}`,
      size: type === "blob" ? repo.objects.read(sha).data.length : undefined,
    };
  });
  return { sha, url: `${apiUrl(hub, repo)}/git/trees/${sha}`, tree, truncated: false };
}

function tagView({ hub, repo }: RepoCall, sha: string) {
  const { object, type, tag, tagger, message } = repo.objects.tag(sha);
  const url = `${apiUrl(hub, repo)}/git`;
  return {
    ...{ sha, node_id: nodeId("Tag", sha), url: `${url}/tags/${sha}`, tag, message, verification: unsigned },
    tagger: signatureView(tagger),
    object: { sha: object, type, url: `${url}/${type}s/${object}` },
  };
}

export const gitDataRoutes = [
  repoRoute("GET /git/ref/{ref}", "contents:read", "read", (call) => {
    if (call.repo.refs.size === 0) throw new Refusal(409, "Git Repository is empty.");
    const ref = `refs/${param(call, "ref")}`;
    return refView(call.hub, call.repo, ref, found(call.repo.refs.get(ref)));
  }),
  repoRoute("GET /git/matching-refs/{ref}", "contents:read", "read", (call) =>
    [...call.repo.refs]
      .filter(([ref]) => ref.startsWith(`refs/${param(call, "ref")}`))
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([ref, sha]) => refView(call.hub, call.repo, ref, sha)),
  ),
  repoRoute("POST /git/refs", "contents:write", "write", async (call) => {
    const { ref, sha } = input(call, z.object({ ref: z.string(), sha: z.string() }));
    if (call.repo.refs.has(ref)) throw new Refusal(422, "Reference already exists");
    await updateRef(call, ref, existing(call, sha));
    return created(refView(call.hub, call.repo, ref, sha));
  }),
  repoRoute("PATCH /git/refs/{ref}", "contents:write", "write", async (call) => {
    const { sha, force } = input(call, z.object({ sha: z.string(), force: z.boolean().optional() }));
    const { ref, sha: before } = namedRef(call);
    const { objects } = call.repo;
    if (!force && !contains(objects, existing(call, sha, "commit"), objects.peel(before))) {
      throw new Refusal(422, "Update is not a fast forward");
    }
    await updateRef(call, ref, existing(call, sha));
    return refView(call.hub, call.repo, ref, sha);
  }),
  repoRoute("DELETE /git/refs/{ref}", "contents:write", "write", async (call) => {
    await updateRef(call, namedRef(call).ref, noSha);
    return noContent();
  }),

  repoRoute("POST /git/blobs", "contents:write", "write", (call) => {
    const blob = input(call, z.object({ content: z.string(), encoding: z.enum(["utf-8", "base64"]).default("utf-8") }));
    const sha = call.repo.objects.write("blob", Buffer.from(blob.content, blob.encoding));
    return created({ sha, url: `${apiUrl(call.hub, call.repo)}/git/blobs/${sha}` });
  }),
  repoRoute("GET /git/blobs/{file_sha}", "contents:read", "read", (call) => {
    const sha = namedObject(call, "blob", "file_sha");
    const { data } = call.repo.objects.read(sha);
    const content = data.toString("base64");
    return { sha, node_id: nodeId("Blob", sha), url: call.url.href, size: data.length, encoding: "base64", content };
  }),
  repoRoute("POST /git/trees", "contents:write", "write", (call) => {
    const { objects } = call.repo;
    const { base_tree, tree } = input(call, treeSchema);
    const edits = tree.map(({ path, mode, type, sha, content }): [string, Entry | null] => {
      const given = sha && (mode === "160000" ? sha : existing(call, sha, type));
      const object = content === undefined ? given : objects.write("blob", Buffer.from(content));
      return [path, object ? { mode: mode.replace(/^0/, ""), sha: object } : null];
    });
    return created(treeView(call, editTree(objects, base_tree && existing(call, base_tree, "tree"), edits), false));
  }),
  repoRoute("GET /git/trees/{tree_sha}", "contents:read", "read", (call) => {
    const commit = resolve(call.repo, param(call, "tree_sha"));
    const sha = commit ? call.repo.objects.commit(commit).tree : namedObject(call, "tree", "tree_sha");
    return treeView(call, sha, query(call, "recursive") !== undefined);
  }),
  repoRoute("POST /git/commits", "contents:write", "write", (call) => {
    const { hub, repo } = call;
    const people = { author: signatureSchema.optional(), committer: signatureSchema.optional() };
    const given = input(
      call,
      z.object({ message: z.string(), tree: z.string(), parents: z.array(z.string()).default([]), ...people }),
    );
    const commit = {
      message: given.message,
      tree: existing(call, given.tree, "tree"),
      parents: given.parents.map((parent) => existing(call, parent, "commit")),
      author: signature(call, given.author),
      committer: signature(call, given.committer ?? given.author),
    };
    const isAppsOwn = call.actor.kind === "installation" && !given.author && !given.committer;
    const sha = repo.objects.writeCommit(commit, { sign: isAppsOwn && hub.faults.signsCommits });
    return created(gitCommitView(hub, repo, repo.objects.commit(sha)));
  }),
  repoRoute("GET /git/commits/{commit_sha}", "contents:read", "read", (call) =>
    gitCommitView(call.hub, call.repo, call.repo.objects.commit(namedObject(call, "commit", "commit_sha"))),
  ),
  repoRoute("POST /git/tags", "contents:write", "write", (call) => {
    const fields = {
      tag: z.string(),
      message: z.string(),
      object: z.string(),
      type: z.enum(["commit", "tree", "blob"]),
    };
    const tag = input(call, z.object({ ...fields, tagger: signatureSchema.optional() }));
    existing(call, tag.object, tag.type);
    return created(tagView(call, call.repo.objects.writeTag({ ...tag, tagger: signature(call, tag.tagger) })));
  }),
  repoRoute("GET /git/tags/{tag_sha}", "contents:read", "read", (call) =>
    tagView(call, namedObject(call, "tag", "tag_sha")),
  ),
];
