import type { ObjectStore } from "./git/objects.ts";

export type Permissions = Record<string, "read" | "write">;

const roles = ["none", "read", "triage", "write", "maintain", "admin"] as const;
export type Role = (typeof roles)[number];

export interface Account {
  id: number;
  login: string;
  type: "User" | "Bot" | "Organization";
  /** An organisation's. An App without the Members permission cannot see who is a concealed one. */
  members?: Map<Account, "public" | "concealed">;
}

export interface App {
  id: number;
  slug: string;
  name: string;
  owner: Account;
  permissions: Permissions;
  events: string[];
  /** Only its owner, or its owner's members, can sign in to a private App. */
  isPrivate?: boolean;
}

export interface Installation {
  id: number;
  account: Account;
  repos: Set<Repo>;
  permissions: Permissions;
  createdAt: string;
  suspended?: { at: string; by: Account } | undefined;
}

export interface Token {
  value: string;
  installation: Installation;
  /** Absent when the token covers the whole installation. */
  repos: Repo[] | undefined;
  permissions: Permissions;
  expiresAtMs: number;
  /** How many more requests GitHub answers as if it had never heard of it, and with what. */
  lag?: { asks: number; status: number } | undefined;
}

/** A ruleset's rules for pushes. Its rules for merges are a `Protection`. */
export interface Ruleset {
  id: number;
  name: string;
  include: string[];
  exclude: string[];
  rules: { type: string; parameters?: { operator: string; pattern: string; negate?: boolean } }[];
  isBypassedByApp: boolean;
}

export type MergeMethod = "merge" | "squash" | "rebase";

export interface Protection {
  requiredChecks: string[];
  /** Whether a branch must be up to date with its base to merge. */
  strict: boolean;
  /** Absent when no pull request is required. */
  approvals: number | undefined;
  enforceAdmins: boolean;
  allowForcePushes: boolean;
  /** Set for a ruleset. Classic protection is not listed by `rules/branches`. */
  rulesetId?: number;
  /** A merge queue, front first. */
  queue?: { method: MergeMethod; pulls: Pull[] } | undefined;
}

export interface Repo {
  id: number;
  owner: Account;
  name: string;
  private: boolean;
  description: string | null;
  defaultBranch: string;
  createdAt: string;
  /** When any of its branches or tags last moved. */
  pushedAt?: string;
  parent: Repo | undefined;
  settings: Record<`allow_${"merge_commit" | "squash_merge" | "rebase_merge"}` | "delete_branch_on_merge", boolean>;
  directory: string;
  objects: ObjectStore;
  /** Every ref by its full name. Git's own files are kept in step with this. */
  refs: Map<string, string>;
  collaborators: Map<Account, Role>;
  associations: Map<Account, string>;
  protections: Map<string, Protection>;
  rulesets: Ruleset[];
  /** By oid. An upload counts once it is verified. */
  lfs: Map<string, { contents: Buffer; isVerified: boolean }>;
  /** What its merge queues are busy with. */
  queueWork?: Promise<void>;
  /** Issues and pull requests, which share their numbers. */
  issues: Issue[];
  labels: Label[];
  statuses: Status[];
  suites: CheckSuite[];
  releases: Release[];
}

export interface Label {
  id: number;
  name: string;
  color: string;
  description: string | null;
}

export interface Reaction {
  id: number;
  user: Account;
  content: string;
  createdAt: string;
}

/** What issues, comments and reviews have in common. */
export interface Post {
  id: number;
  repo: Repo;
  user: Account;
  body: string;
  reactions: Reaction[];
  createdAt: string;
  updatedAt: string;
  edited?: { at: string; by: Account };
}

export interface Issue extends Post {
  kind: "Issue";
  number: number;
  title: string;
  renamedAt?: string;
  closed?: { at: string; reason: string; by: Account } | undefined;
  locked?: boolean;
  labels: Label[];
  comments: Comment[];
  pull?: Pull;
}

export interface Comment extends Post {
  kind: "IssueComment";
  issue: Issue;
}

export interface Pull {
  kind: "PullRequest";
  id: number;
  issue: Issue;
  head: { repo: Repo; ref: string; sha: string };
  base: { ref: string; sha: string };
  draft: boolean;
  /** "Allow edits by maintainers", which only a person's fork has. */
  allowsEdits?: boolean;
  merged?: { at: string; by: Account; sha: string };
  /** The pair of commits whose mergeability has been asked for. GitHub answers only from the second time on. */
  mergeAskedFor?: string;
  /** The head before the latest push. */
  formerHead?: string;
  /** While it is in a merge queue. The one at the front has a commit that the queue tests. */
  queued?: { group?: { ref: string; sha: string } } | undefined;
  /** How it last left the queue. */
  removal?: { reason: string; by: Account; commit: string | undefined };
  /** Bottom first. */
  stack?: Pull[];
  reviewers: Set<Account>;
  reviews: Review[];
  comments: ReviewComment[];
}

export interface Review extends Post {
  kind: "PullRequestReview";
  pull: Pull;
  state: "PENDING" | "COMMENTED" | "APPROVED" | "CHANGES_REQUESTED" | "DISMISSED";
  commit: string;
}

export interface Anchor {
  path: string;
  /** Null for a comment on the whole file. */
  line: number | null;
  startLine: number | null;
  side: "LEFT" | "RIGHT";
  hunk: string;
  position: number;
  commit: string;
}

export interface ReviewComment extends Post {
  kind: "PullRequestReviewComment";
  review: Review;
  anchor: Anchor;
  replyTo: ReviewComment | undefined;
  /** Set on a thread's first comment. */
  resolvedBy?: Account | undefined;
}

export interface Status {
  id: number;
  sha: string;
  state: "pending" | "success" | "failure" | "error";
  context: string;
  description: string | null;
  targetUrl: string | null;
  creator: Account;
  createdAt: string;
}

export interface Trigger {
  workflow: string;
  event: string;
  /** Counts the times that this event started this workflow on the commit. */
  round: number;
}

export interface CheckSuite {
  id: number;
  repo: Repo;
  app: App;
  sha: string;
  /** Actions opens a suite each time that an event starts a workflow. Other Apps have one for a commit. */
  trigger?: Trigger | undefined;
  runs: CheckRun[];
  createdAt: string;
}

export interface CheckRun {
  id: number;
  suite: CheckSuite;
  name: string;
  status: "queued" | "in_progress" | "completed";
  conclusion: string | null;
  externalId: string;
  detailsUrl: string | undefined;
  output: { title?: string; summary?: string; text?: string };
  annotations: Annotation[];
  /** What the Actions job of the same id printed. */
  log: string;
  startedAt: string;
  completedAt: string | null;
}

interface Annotation {
  path: string;
  start_line: number;
  end_line: number;
  annotation_level: string;
  message: string;
  title?: string;
}

export interface Release {
  id: number;
  author: Account;
  tag: string;
  target: string;
  name: string | null;
  body: string | null;
  draft: boolean;
  prerelease: boolean;
  latest: boolean;
  createdAt: string;
}

/** What can be found by its id alone. */
export type Entity = Issue | Comment | Pull | Review | ReviewComment;

export function fullName(repo: Repo): string {
  return `${repo.owner.login}/${repo.name}`;
}

export function nodeId(kind: string, id: number | string): string {
  return Buffer.from(`${kind}:${id}`).toString("base64url");
}

export function roleOf(repo: Repo, user: Account | undefined): Role {
  if (user === repo.owner) return "admin";
  return (user && repo.collaborators.get(user)) ?? (repo.private ? "none" : "read");
}

export function hasRole(repo: Repo, user: Account | undefined, least: Role): boolean {
  return roles.indexOf(roleOf(repo, user)) >= roles.indexOf(least);
}

export function pullsOf(repo: Repo): Pull[] {
  return repo.issues.flatMap((issue) => issue.pull ?? []);
}
