import { z } from "zod";
import { issueSchema, type RepoRef, textSchema, userSchema } from "../github/schemas.ts";

/** The parts of GitHub's webhook payloads that Kody reads. */

export const inRepository = z.object({
  installation: z.object({ id: z.number() }),
  sender: userSchema,
  repository: z.object({
    id: z.number(),
    name: z.string(),
    owner: z.object({ login: z.string() }),
    default_branch: z.string(),
    private: z.boolean(),
  }),
});

export function repoOf({ installation, repository }: z.infer<typeof inRepository>): RepoRef {
  return {
    id: repository.id,
    installationId: installation.id,
    owner: repository.owner.login,
    name: repository.name,
    defaultBranch: repository.default_branch,
    private: repository.private,
  };
}

const written = z.object({
  id: z.number(),
  body: textSchema,
  user: userSchema,
  author_association: z.string().default("NONE"),
});

const issue = issueSchema.extend({
  id: z.number(),
  author_association: z.string().default("NONE"),
  updated_at: z.string(),
});
const pull = issueSchema.extend({ head: z.object({ sha: z.string() }) });

export const issuePayload = inRepository.extend({
  issue,
  label: z.object({ name: z.string() }).optional(),
  changes: z.object({ old_issue: z.unknown().optional() }).optional(),
});

export const commentPayload = inRepository.extend({
  issue,
  comment: written.extend({ created_at: z.string(), performed_via_github_app: z.object({ id: z.number() }).nullish() }),
  changes: z.object({ body: z.object({ from: z.string() }).optional() }).optional(),
});

export const pullPayload = inRepository.extend({ pull_request: pull });

export const reviewPayload = pullPayload.extend({
  review: written.extend({ node_id: z.string(), state: z.string(), submitted_at: z.string() }),
});

export const inlineCommentPayload = pullPayload.extend({
  comment: written.extend({
    created_at: z.string(),
    in_reply_to_id: z.number().optional(),
    path: z.string(),
    line: z.number().nullish(),
  }),
});

const check = z.object({
  head_sha: z.string(),
  conclusion: z.string().nullable(),
  app: z.object({ id: z.number().nullable() }).nullish(),
});

export const checkRunPayload = inRepository.extend({ check_run: check });
export const checkSuitePayload = inRepository.extend({ check_suite: check });
export const statusPayload = inRepository.extend({ sha: z.string(), state: z.string() });
export const pushPayload = inRepository.extend({
  ref: z.string(),
  deleted: z.boolean(),
  commits: z.array(z.object({ message: z.string() })).default([]),
});

const listedRepos = z.array(z.object({ id: z.number(), full_name: z.string() })).optional();

export const installationPayload = z.object({
  action: z.string(),
  installation: z.object({ id: z.number() }),
  repositories: listedRepos,
  repositories_added: listedRepos,
  repositories_removed: z.array(z.object({ id: z.number() })).optional(),
});
