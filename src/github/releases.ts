import { z } from "zod";
import { statusOf } from "./failure.ts";
import { refPath } from "./lookups.ts";
import type { RepoApi } from "./repo-api.ts";
import { pullSchema, userSchema } from "./schemas.ts";
import { parseAnswer } from "./transport.ts";

const pointerSchema = z.object({ object: z.object({ sha: z.string(), type: z.string() }) });

export async function listTags(api: RepoApi, prefix: string): Promise<string[]> {
  const refs = await api.get(`git/matching-refs/tags/${refPath(prefix)}`, z.array(z.object({ ref: z.string() })));
  return refs.map(({ ref }) => ref.slice("refs/tags/".length));
}

/** The commit that a tag names, through any annotation. */
export async function taggedCommit(api: RepoApi, tag: string): Promise<string | undefined> {
  let pointer = await api.find(`git/ref/tags/${refPath(tag)}`, pointerSchema);
  while (pointer?.object.type === "tag") pointer = await api.get(`git/tags/${pointer.object.sha}`, pointerSchema);
  return pointer?.object.sha;
}

/** Makes an annotated tag unless there is one of that name, which is never moved. Gives the commit that it names. */
export async function ensureTag(api: RepoApi, tag: string, commit: string): Promise<string> {
  const existing = await taggedCommit(api, tag);
  if (existing) return existing;
  const annotation = await api.send("POST", "git/tags", {
    tag,
    message: `Release ${tag}`,
    object: commit,
    type: "commit",
  });
  const { sha } = parseAnswer(z.object({ sha: z.string() }), annotation, "git/tags");
  try {
    await api.send("POST", "git/refs", { ref: `refs/tags/${tag}`, sha });
    return commit;
  } catch (error) {
    const meanwhile = statusOf(error) === 422 && (await taggedCommit(api, tag));
    if (!meanwhile) throw error;
    return meanwhile;
  }
}

const releaseSchema = z.object({ tag_name: z.string(), html_url: z.string(), draft: z.boolean(), author: userSchema });
type GitHubRelease = z.infer<typeof releaseSchema>;

/** Drafts cannot be looked up by tag, and GitHub would take any number of them for one. They are listed first. */
export async function findGitHubRelease(api: RepoApi, tag: string): Promise<GitHubRelease | undefined> {
  const [published, newest] = await Promise.all([
    api.find(`releases/tags/${encodeURIComponent(tag)}`, releaseSchema),
    api.get("releases", z.array(releaseSchema), { per_page: 100 }),
  ]);
  return published ?? newest.find(({ tag_name }) => tag_name === tag);
}

interface NewRelease {
  tag: string;
  commit: string;
  /** From `renderPost`. */
  body: string;
  draft: boolean;
  prerelease: boolean;
}

/** Creates the release of a tag, or gives the one that it has, whoever made it. */
export async function ensureGitHubRelease(api: RepoApi, { tag, commit, ...rest }: NewRelease): Promise<GitHubRelease> {
  const look = () => findGitHubRelease(api, tag);
  // With "legacy", a release of an older line does not displace a higher version as the latest.
  const release = { tag_name: tag, target_commitish: commit, name: tag, make_latest: "legacy", ...rest };
  try {
    return (await look()) ?? (await api.create("releases", release, releaseSchema, look));
  } catch (error) {
    const meanwhile = statusOf(error) === 422 && (await look());
    if (!meanwhile) throw error;
    return meanwhile;
  }
}

const releasePullSchema = pullSchema.extend({ merge_commit_sha: z.string().nullish() }).transform((pull) => ({
  ...pull,
  // Before the merge, the field names only a trial commit.
  mergedAs: (pull.merged_at && pull.merge_commit_sha) || undefined,
}));

export type ReleasePull = z.infer<typeof releasePullSchema>;

export function getReleasePull(api: RepoApi, number: number): Promise<ReleasePull> {
  return api.get(`pulls/${number}`, releasePullSchema);
}

/** The latest pull requests between two branches, open or not, newest first. */
export function pullsBetween(api: RepoApi, { head, base }: { head: string; base: string }): Promise<ReleasePull[]> {
  return api.get("pulls", z.array(releasePullSchema), { head: `${api.repo.owner}:${head}`, base, state: "all" });
}
