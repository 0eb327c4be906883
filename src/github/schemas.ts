import { z } from "zod";

/** A repository as Kody stores it. The id is its identity; names can change. */
export const repoRefSchema = z.object({
  id: z.number(),
  installationId: z.number(),
  owner: z.string(),
  name: z.string(),
  defaultBranch: z.string(),
  private: z.boolean(),
});

export type RepoRef = z.infer<typeof repoRefSchema>;

export const fullName = (repo: RepoRef) => `${repo.owner}/${repo.name}`;

/** GitHub gives null for the author of what a deleted account wrote. */
export const userSchema = z
  .object({ login: z.string(), type: z.string().default("User") })
  .nullable()
  .transform((user) => user ?? { login: "ghost", type: "User" });

export type User = z.infer<typeof userSchema>;

export const textSchema = z
  .string()
  .nullish()
  .transform((text) => text ?? "");

export const commentSchema = z.object({
  id: z.number(),
  body: textSchema,
  user: userSchema,
  html_url: z.string(),
  created_at: z.string(),
  updated_at: z.string(),
});

export type Comment = z.infer<typeof commentSchema>;

export const issueSchema = z.object({
  number: z.number(),
  title: z.string(),
  body: textSchema,
  user: userSchema,
  state: z.string().default("open"),
  locked: z.boolean().default(false),
  labels: z.array(z.object({ name: z.string() })).default([]),
  pull_request: z.unknown().optional(),
});

const branchEndSchema = z.object({ ref: z.string(), sha: z.string(), repo: z.object({ id: z.number() }).nullable() });

export const pullSchema = issueSchema.omit({ pull_request: true }).extend({
  node_id: z.string(),
  html_url: z.string(),
  draft: z.boolean().default(false),
  merged_at: z.string().nullable(),
  head: branchEndSchema,
  base: branchEndSchema,
});

export type Pull = z.infer<typeof pullSchema>;

/** An issue or a pull request, as it stood at one moment. */
export const subjectSchema = z.object({
  type: z.enum(["issue", "pr"]),
  number: z.number(),
  title: z.string(),
  body: z.string(),
  author: userSchema,
  open: z.boolean(),
  locked: z.boolean(),
  labels: z.array(z.string()),
});

export type Subject = z.infer<typeof subjectSchema>;

export function toSubject(issue: z.infer<typeof issueSchema>, isPull = Boolean(issue.pull_request)): Subject {
  return {
    type: isPull ? "pr" : "issue",
    number: issue.number,
    title: issue.title,
    body: issue.body,
    author: issue.user,
    open: issue.state === "open",
    locked: issue.locked,
    labels: issue.labels.map((label) => label.name),
  };
}
