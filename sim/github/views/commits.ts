import type { FileDiff } from "../git/diff.ts";
import { commitsBetween, contains } from "../git/history.ts";
import { type Commit, noSha, type Signature } from "../git/objects.ts";
import { isVerified } from "../git/signatures.ts";
import { branches } from "../git/storage.ts";
import { changes } from "../git/trees.ts";
import { type Hub, timestamp } from "../hub.ts";
import { type Account, nodeId, type Repo } from "../model.ts";
import { userView } from "./accounts.ts";
import { apiUrl, repoView, webUrl } from "./repos.ts";

export const unsigned = { verified: false, reason: "unsigned", signature: null, payload: null, verified_at: null };

export const signatureView = ({ name, email, ms }: Signature) => ({ name, email, date: timestamp(ms) });

export const encodePath = (path: string) => path.split("/").map(encodeURIComponent).join("/");

export function commitLink(hub: Hub, repo: Repo, sha: string) {
  return { sha, url: `${apiUrl(hub, repo)}/commits/${sha}`, html_url: `${webUrl(hub, repo)}/commit/${sha}` };
}

export function gitCommitView(hub: Hub, repo: Repo, commit: Commit) {
  return {
    ...commitLink(hub, repo, commit.sha),
    node_id: nodeId("Commit", commit.sha),
    author: signatureView(commit.author),
    committer: signatureView(commit.committer),
    message: commit.message,
    tree: { sha: commit.tree, url: `${apiUrl(hub, repo)}/git/trees/${commit.tree}` },
    parents: commit.parents.map((parent) => commitLink(hub, repo, parent)),
    verification: verificationView(commit),
  };
}

function verificationView(commit: Commit) {
  if (!commit.signed) return unsigned;
  if (!isVerified(commit)) return { ...unsigned, ...commit.signed, reason: "unknown_key" };
  return { ...commit.signed, verified: true, reason: "valid", verified_at: timestamp(commit.committer.ms) };
}

/** GitHub ties a commit to an account by its email address. */
function accountView(hub: Hub, { email }: Signature) {
  const login = /^(?:\d+\+)?(.+)@users\.noreply\./.exec(email)?.[1];
  return login ? userView(hub, hub.account(login)) : null;
}

export function commitView(hub: Hub, repo: Repo, commit: Commit) {
  const { sha, node_id, html_url, parents, ...inner } = gitCommitView(hub, repo, commit);
  return {
    ...{ sha, node_id, html_url, parents, url: inner.url, comments_url: `${inner.url}/comments` },
    commit: { ...inner, comment_count: 0 },
    author: accountView(hub, commit.author),
    committer: accountView(hub, commit.committer),
  };
}

export function briefCommitView({ sha, tree, message, author, committer }: Commit) {
  const people = {
    author: { name: author.name, email: author.email },
    committer: { name: committer.name, email: committer.email },
  };
  return { id: sha, tree_id: tree, message, timestamp: timestamp(committer.ms), ...people };
}

export function fileView(hub: Hub, repo: Repo, commit: string, file: FileDiff) {
  const path = encodePath(file.filename);
  return {
    ...file,
    changes: file.additions + file.deletions,
    blob_url: `${webUrl(hub, repo)}/blob/${commit}/${path}`,
    raw_url: `${webUrl(hub, repo)}/raw/${commit}/${path}`,
    contents_url: `${apiUrl(hub, repo)}/contents/${path}?ref=${commit}`,
  };
}

export function refView(hub: Hub, repo: Repo, ref: string, sha: string) {
  const type = repo.objects.typeOf(sha);
  const url = `${apiUrl(hub, repo)}/git`;
  return {
    ref,
    node_id: nodeId("Ref", ref),
    url: `${url}/${encodePath(ref)}`,
    object: { type, sha, url: `${url}/${type}s/${sha}` },
  };
}

/** To be called before the ref moves. */
export function pushView(hub: Hub, repo: Repo, by: Account, ref: string, before: string, after: string) {
  const { objects } = repo;
  const [from, to] = [before, after]
    .map((sha) => objects.peel(sha))
    .map((sha) => objects.typeOf(sha) === "commit" && sha);
  const view = (commit: Commit) => {
    const changed = changes(objects, commit.parents[0] && objects.commit(commit.parents[0]).tree, commit.tree);
    const paths = (status: string) => changed.filter((change) => change.status === status).map(({ path }) => path);
    const files = { added: paths("added"), removed: paths("removed"), modified: paths("modified") };
    return { ...briefCommitView(commit), distinct: true, url: commitLink(hub, repo, commit.sha).html_url, ...files };
  };
  const known = from ? [from] : branches(repo).map(([, tip]) => tip);
  // In this event alone, these two times are in seconds.
  const times = { created_at: Date.parse(repo.createdAt) / 1000, pushed_at: Math.floor(hub.nowMs() / 1000) };
  return {
    ...{ ref, before, after, created: before === noSha, deleted: after === noSha, base_ref: null },
    forced: Boolean(from && to && !contains(objects, to, from)),
    compare: `${webUrl(hub, repo)}/compare/${before.slice(0, 12)}...${after.slice(0, 12)}`,
    commits: to ? commitsBetween(objects, known, to).slice(-2048).map(view) : [],
    head_commit: to ? view(objects.commit(to)) : null,
    pusher: { name: by.login, email: null },
    repository: { ...repoView(hub, repo), ...times },
  };
}
