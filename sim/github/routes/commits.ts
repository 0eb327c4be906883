import { diff } from "../git/diff.ts";
import { commitsBetween, mergeBase } from "../git/history.ts";
import type { Commit } from "../git/objects.ts";
import { resolve } from "../git/storage.ts";
import { entryAt } from "../git/trees.ts";
import { nodeId, type Pull, pullsOf } from "../model.ts";
import { found, Refusal, Reply } from "../reply.ts";
import { paged, param, query, type RepoCall, repoRoute } from "../route.ts";
import { commitLink, commitView, encodePath, fileView } from "../views/commits.ts";
import { briefPullView } from "../views/pulls.ts";
import { apiUrl, webUrl } from "../views/repos.ts";
import { findHead } from "./pulls.ts";

const mostFiles = 300;

export function commitNamed(call: RepoCall, name = param(call, "ref")): string {
  const sha = resolve(call.repo, name);
  if (!sha) throw new Refusal(422, `No commit found for SHA: ${name}`);
  return sha;
}

async function compare(call: RepoCall) {
  const { hub, repo } = call;
  const { objects } = repo;
  const [base, head] = param(call, "basehead")
    .split("...")
    .map((label) => {
      const { repo: source, ref } = findHead(call, label);
      return resolve(found(source), ref);
    });
  if (!base || !head) throw new Refusal(404, "Not Found");
  const common = found(mergeBase(objects, base, head), "No common ancestor between the two commits.");
  const ahead = commitsBetween(objects, [base], head);
  const behind = commitsBetween(objects, [head], base).length;
  const view = (commit: Commit) => commitView(hub, repo, commit);
  const page = `${webUrl(hub, repo)}/compare/${base}...${head}`;
  const files = (await diff(repo, common, head)).files
    .slice(0, mostFiles)
    .map((file) => fileView(hub, repo, head, file));
  const summary = {
    ...{
      url: call.url.href,
      html_url: page,
      permalink_url: page,
      diff_url: `${page}.diff`,
      patch_url: `${page}.patch`,
    },
    base_commit: view(objects.commit(base)),
    merge_base_commit: view(objects.commit(common)),
    status: ahead.length > 0 ? (behind > 0 ? "diverged" : "ahead") : behind > 0 ? "behind" : "identical",
    ...{ ahead_by: ahead.length, behind_by: behind, total_commits: ahead.length },
    files: Number(query(call, "page") ?? 1) === 1 ? files : undefined,
  };
  if (!query(call, "page") && !query(call, "per_page")) return { ...summary, commits: ahead.slice(-250).map(view) };
  return paged(call, ahead, view, (commits) => ({ ...summary, commits }));
}

export const commitRoutes = [
  repoRoute("GET /compare/{basehead}", "contents:read", "read", compare),
  repoRoute("GET /commits", "contents:read", "read", (call) => {
    const { hub, repo } = call;
    if (repo.refs.size === 0) throw new Refusal(409, "Git Repository is empty.");
    const path = query(call, "path");
    const at = (sha: string | undefined) => sha && entryAt(repo.objects, sha, path ?? "")?.sha;
    const commits = commitsBetween(repo.objects, [], found(resolve(repo, query(call, "sha"))))
      .filter(({ sha, parents }) => !path || at(sha) !== at(parents[0]))
      .filter(({ committer }) => committer.ms >= Date.parse(query(call, "since") ?? "1970"));
    return paged(call, commits.reverse(), (commit) => commitView(hub, repo, commit));
  }),
  repoRoute("GET /commits/{ref}", "contents:read", "read", async (call) => {
    const { hub, repo } = call;
    const commit = repo.objects.commit(commitNamed(call));
    if (call.headers.accept?.endsWith(".sha"))
      return new Reply(200, commit.sha, { "content-type": "text/plain; charset=utf-8" });
    const { files } = await diff(repo, commit.parents[0], commit.sha);
    return {
      ...commitView(hub, repo, commit),
      files: files.slice(0, mostFiles).map((file) => fileView(hub, repo, commit.sha, file)),
    };
  }),
  repoRoute("GET /commits/{commit_sha}/pulls", "pull_requests:read", "read", (call) => {
    const sha = commitNamed(call, param(call, "commit_sha"));
    const holds = ({ base, head, merged }: Pull) =>
      merged?.sha === sha ||
      commitsBetween(call.repo.objects, [base.sha], head.sha).some((commit) => commit.sha === sha);
    const pulls = pullsOf(call.repo).filter((pull) => (pull.merged || !pull.issue.closed) && holds(pull));
    return paged(call, pulls, (pull) => briefPullView(call.hub, pull));
  }),
  repoRoute("GET /tags", "metadata:read", "read", (call) => {
    const { hub, repo } = call;
    const tags = [...repo.refs].filter(([ref]) => ref.startsWith("refs/tags/"));
    return paged(call, tags.reverse(), ([ref, sha]) => ({
      name: ref.slice("refs/tags/".length),
      node_id: nodeId("Ref", ref),
      commit: commitLink(hub, repo, repo.objects.peel(sha)),
      zipball_url: `${apiUrl(hub, repo)}/zipball/${encodePath(ref)}`,
      tarball_url: `${apiUrl(hub, repo)}/tarball/${encodePath(ref)}`,
    }));
  }),
];
