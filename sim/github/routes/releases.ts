import { z } from "zod";
import { mayEditWorkflows } from "../auth.ts";
import { resolve } from "../git/storage.ts";
import { workflowsChanged } from "../git/workflows.ts";
import { nodeId, type Release } from "../model.ts";
import { created, found, invalid, limitLength, noContent } from "../reply.ts";
import { input, paged, param, type RepoCall, repoRoute, sender } from "../route.ts";
import { userView } from "../views/accounts.ts";
import { encodePath } from "../views/commits.ts";
import { apiUrl, webUrl } from "../views/repos.ts";
import { updateRef } from "./git-data.ts";

const releaseSchema = z
  .object({
    tag_name: z.string(),
    target_commitish: z.string(),
    name: z.string(),
    body: z.string(),
    draft: z.boolean(),
    prerelease: z.boolean(),
    make_latest: z.enum(["true", "false", "legacy"]),
  })
  .partial();

function releaseView({ hub, repo }: RepoCall, release: Release) {
  const { id, name, body, draft, prerelease, tag } = release;
  const url = `${apiUrl(hub, repo)}/releases/${id}`;
  return {
    ...{
      id,
      node_id: nodeId("Release", id),
      name,
      body,
      draft,
      prerelease,
      tag_name: tag,
      target_commitish: release.target,
    },
    ...{
      url,
      assets: [],
      assets_url: `${url}/assets`,
      upload_url: `${url}/assets{?name,label}`,
      tarball_url: null,
      zipball_url: null,
    },
    html_url: `${webUrl(hub, repo)}/releases/tag/${encodePath(tag)}`,
    author: userView(hub, release.author),
    created_at: release.createdAt,
    published_at: draft ? null : release.createdAt,
  };
}

/** Publishing makes the tag if it is missing. If it is there, the target counts for nothing. Drafts may share a tag. */
async function save(call: RepoCall, release: Release) {
  const { repo } = call;
  const {
    tag_name: tag = release.tag,
    target_commitish: target = release.target,
    make_latest,
    ...fields
  } = input(call, releaseSchema);
  limitLength("Release", "body", fields.body, 125_000);
  if (!tag) throw invalid("Release", { field: "tag_name", code: "missing_field" });
  const commit = resolve(repo, target);
  const editsWorkflows = commit && workflowsChanged(repo, resolve(repo, repo.defaultBranch), commit).length > 0;
  // This holds even where the tag is there, and the target otherwise unused.
  found(!editsWorkflows || mayEditWorkflows(call.actor));
  const isPublished = !(fields.draft ?? release.draft);
  if (isPublished && !repo.refs.has(`refs/tags/${tag}`)) {
    if (!commit) throw invalid("Release", { field: "target_commitish", code: "invalid" });
    await updateRef(call, `refs/tags/${tag}`, commit);
  }
  if (isPublished && repo.releases.some((other) => other !== release && other.tag === tag && !other.draft)) {
    throw invalid("Release", { field: "tag_name", code: "already_exists" });
  }
  Object.assign(release, fields, { tag, target, latest: make_latest ? make_latest !== "false" : release.latest });
  if (!repo.releases.includes(release)) repo.releases.unshift(release);
  return releaseView(call, release);
}

const published = ({ repo }: RepoCall) => repo.releases.filter(({ draft }) => !draft);
const releaseOf = (call: RepoCall) =>
  found(call.repo.releases.find(({ id }) => id === Number(param(call, "release_id"))));

export const releaseRoutes = [
  repoRoute("POST /releases", "contents:write", "write", async (call) => {
    const { hub, repo } = call;
    const blank = { tag: "", name: null, body: null, draft: false, prerelease: false, latest: true };
    return created(
      await save(call, {
        ...blank,
        id: hub.nextId(),
        author: sender(call),
        target: repo.defaultBranch,
        createdAt: hub.now(),
      }),
    );
  }),
  repoRoute("GET /releases", "contents:read", "read", (call) =>
    paged(call, call.repo.releases, (release) => releaseView(call, release)),
  ),
  repoRoute("GET /releases/latest", "contents:read", "read", (call) =>
    releaseView(call, found(published(call).find(({ latest, prerelease }) => latest && !prerelease))),
  ),
  repoRoute("GET /releases/tags/{tag}", "contents:read", "read", (call) =>
    releaseView(call, found(published(call).find(({ tag }) => tag === param(call, "tag")))),
  ),
  repoRoute("GET /releases/{release_id}", "contents:read", "read", (call) => releaseView(call, releaseOf(call))),
  repoRoute("PATCH /releases/{release_id}", "contents:write", "write", (call) => save(call, releaseOf(call))),
  repoRoute("DELETE /releases/{release_id}", "contents:write", "write", (call) => {
    call.repo.releases.splice(call.repo.releases.indexOf(releaseOf(call)), 1);
    return noContent();
  }),
];
