import { z } from "zod";
import { KodyError } from "../errors.ts";
import { statusOf, tokenRefusal, WORKFLOWS_HINT } from "./failure.ts";
import { refPath } from "./lookups.ts";
import { mergeCommitOf } from "./merging/standing.ts";
import { withCurrentHead } from "./pulls.ts";
import type { RepoApi } from "./repo-api.ts";
import { type Pull, pullSchema, userSchema } from "./schemas.ts";
import { parseAnswer } from "./transport.ts";

const pointerSchema = z.object({ object: z.object({ sha: z.string(), type: z.string() }) });

export async function listTags(api: RepoApi): Promise<string[]> {
  const refs = await api.get("git/matching-refs/tags", z.array(z.object({ ref: z.string() })));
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
    if (tokenRefusal(error) === "forbidden" && !(await api.may("workflows=write"))) {
      const message = `GitHub refused the tag ${tag}, as it does when a commit's workflows are on no branch any more.`;
      const hint = `${WORKFLOWS_HINT} Or put that tag on ${commit} yourself. Then write \`@kody retry\`.`;
      throw new KodyError("permission", message, { hint, cause: error });
    }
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
  // A tag that is there needs no target, and GitHub refuses one whose workflows are not the default branch's.
  const target_commitish = (await taggedCommit(api, tag)) ? undefined : commit;
  // With "legacy", a release of an older line does not displace a higher version as the latest.
  const release = { tag_name: tag, target_commitish, name: tag, make_latest: "legacy", ...rest };
  try {
    return (await look()) ?? (await api.create("releases", release, releaseSchema, look));
  } catch (error) {
    const meanwhile = statusOf(error) === 422 && (await look());
    if (!meanwhile) throw error;
    return meanwhile;
  }
}

const releasePullSchema = pullSchema.extend({ merge_commit_sha: z.string().nullish() });

export type ReleasePull = Pull & { mergedAs: string | undefined };

async function toReleasePull(api: RepoApi, pull: z.infer<typeof releasePullSchema>): Promise<ReleasePull> {
  // Before the merge, the field names only a trial commit. Later versions of the API leave it out.
  const mergedAs = pull.merged_at ? (pull.merge_commit_sha ?? (await mergeCommitOf(api, pull.number))) : undefined;
  return { ...pull, mergedAs };
}

export async function getReleasePull(api: RepoApi, number: number): Promise<ReleasePull> {
  return withCurrentHead(api, await toReleasePull(api, await api.get(`pulls/${number}`, releasePullSchema)));
}

/** The latest pull requests between two branches, open or not, newest first. */
export async function pullsBetween(api: RepoApi, { head, base }: { head: string; base: string }) {
  const query = { head: `${api.repo.owner}:${head}`, base, state: "all" };
  const pulls = await api.get("pulls", z.array(releasePullSchema), query);
  return Promise.all(pulls.map((pull) => toReleasePull(api, pull)));
}
