import type { Trigger } from "./model.ts";
import type { commentView, issueView } from "./views/issues.ts";
import type { briefPullView } from "./views/pulls.ts";
import type { reviewCommentView, reviewView } from "./views/reviews.ts";

type Comment = ReturnType<typeof commentView>;
type Issue = ReturnType<typeof issueView>;
type Pull = ReturnType<typeof briefPullView>;
type Review = ReturnType<typeof reviewView>;
type ReviewComment = ReturnType<typeof reviewCommentView>;
type InlineComment = { path: string; line: number; body: string; side?: string; start_line?: number };

type Content = string | Uint8Array;

/** By path: the content, or null to delete. Mode `100755` is an executable and `120000` a symlink. */
export type Files = Record<string, Content | { content: Content; mode: string } | null>;

interface PushOptions {
  message?: string;
  /** The branch or commit to build on. The default is the branch's tip, or for a new branch the default branch. */
  from?: string;
  force?: boolean;
}

/** Jobs of one `workflow`, `event` and `round` share a suite. A later round is the workflow started anew. */
interface CheckOptions extends Partial<Trigger> {
  name?: string;
  /** Null leaves it running. */
  conclusion?: string | null;
  /** Served as the log of the Actions job of the same id. */
  log?: string;
}

class RequestFailure extends Error {
  constructor(
    request: string,
    readonly status: number,
    text: string,
  ) {
    super(`${request} answered ${status}: ${text}`);
  }
}

/** Someone who uses the simulated GitHub through its REST API. */
export function person(github: { url: string }, login: string): Person {
  return new Person(github.url, login);
}

export class Person {
  constructor(
    readonly url: string,
    readonly login: string,
  ) {}

  /** The response, unless it is an error. */
  async fetch(method: string, path: string, body?: unknown, accept = "application/vnd.github+json") {
    const headers = { accept, authorization: `token ${this.login}`, "content-type": "application/json" };
    const response = await fetch(new URL(path, this.url), { method, headers, body: JSON.stringify(body) });
    if (!response.ok) throw new RequestFailure(`${method} ${path}`, response.status, await response.text());
    return response;
  }

  async request<T = unknown>(method: string, path: string, body?: unknown): Promise<T> {
    return JSON.parse((await (await this.fetch(method, path, body)).text()) || "null");
  }

  /** Every page of a list. */
  async list<T = unknown>(path: string): Promise<T[]> {
    const items: T[] = [];
    let next: string | undefined = `${path}${path.includes("?") ? "&" : "?"}per_page=100`;
    while (next) {
      const response = await this.fetch("GET", next);
      items.push(...((await response.json()) as T[]));
      next = /<([^>]+)>; rel="next"/.exec(response.headers.get("link") ?? "")?.[1];
    }
    return items;
  }

  /** A repository with the App installed and `files` as its one commit. With no files it is empty. */
  async createRepo(options: { name: string; files?: Files; private?: boolean; org?: string; defaultBranch?: string }) {
    const { name, files = { "README.md": `# ${name}\n` }, org, defaultBranch = "main" } = options;
    await this.request("POST", org ? `/orgs/${org}/repos` : "/user/repos", { name, private: options.private ?? false });
    const repo = new Repository(this, org ?? this.login, name, defaultBranch);
    if (Object.keys(files).length > 0) await repo.push(defaultBranch, files, { message: "Initial commit" });
    return repo;
  }
}

/** A repository, as one person works in it. */
export class Repository {
  constructor(
    readonly person: Person,
    readonly owner: string,
    readonly name: string,
    readonly defaultBranch = "main",
  ) {}

  get fullName(): string {
    return `${this.owner}/${this.name}`;
  }

  /** For git, with this person's credentials. */
  get cloneUrl(): string {
    const login = encodeURIComponent(this.person.login);
    return `${this.person.url.replace("//", `//${login}:${login}@`)}/${this.fullName}.git`;
  }

  /** The same repository in someone else's hands. */
  as(login: string): Repository {
    return new Repository(new Person(this.person.url, login), this.owner, this.name, this.defaultBranch);
  }

  /** `path` starts below the repository's own, as in `/issues/1`. */
  request<T = unknown>(method: string, path: string, body?: unknown): Promise<T> {
    return this.person.request(method, `/repos/${this.fullName}${path}`, body);
  }

  list<T = unknown>(path: string): Promise<T[]> {
    return this.person.list(`/repos/${this.fullName}${path}`);
  }

  async addCollaborator(login: string, permission = "push"): Promise<Repository> {
    await this.request("PUT", `/collaborators/${login}`, { permission });
    return this.as(login);
  }

  async fork(): Promise<Repository> {
    const { name } = await this.request<{ name: string }>("POST", "/forks", {});
    return new Repository(this.person, this.person.login, name, this.defaultBranch);
  }

  /** Commits to a branch, and gives the commit's SHA. */
  async push(branch: string, files: Files, { message = "Update files", from, force }: PushOptions = {}) {
    const post = async (path: string, body: object) => (await this.request<{ sha: string }>("POST", path, body)).sha;
    const tip = await this.tip(branch);
    const parent = from ? ((await this.tip(from)) ?? from) : (tip ?? (await this.tip(this.defaultBranch)));
    const base = parent ? await this.request<{ tree: { sha: string } }>("GET", `/git/commits/${parent}`) : undefined;
    const entries = [];
    for (const [path, file] of Object.entries(files)) {
      const isPlain = file === null || typeof file === "string" || file instanceof Uint8Array;
      const { content, mode } = isPlain ? { content: file, mode: "100644" } : file;
      const blob = content instanceof Uint8Array && {
        content: Buffer.from(content).toString("base64"),
        encoding: "base64",
      };
      const source = typeof content === "string" ? { content } : { sha: blob ? await post("/git/blobs", blob) : null };
      entries.push({ path, mode, type: "blob", ...source });
    }
    const tree = await post("/git/trees", { base_tree: base?.tree.sha, tree: entries });
    const sha = await post("/git/commits", { message, tree, parents: parent ? [parent] : [] });
    if (tip) await this.request("PATCH", `/git/refs/heads/${encodeURIComponent(branch)}`, { sha, force });
    else await this.request("POST", "/git/refs", { ref: `refs/heads/${branch}`, sha });
    return sha;
  }

  async deleteBranch(branch: string): Promise<void> {
    await this.request("DELETE", `/git/refs/heads/${encodeURIComponent(branch)}`);
  }

  async branches(): Promise<string[]> {
    return (await this.list<{ name: string }>("/branches")).map(({ name }) => name);
  }

  /** Undefined if there is no such branch. */
  async tip(branch = this.defaultBranch): Promise<string | undefined> {
    const found = this.request<{ commit: { sha: string } }>("GET", `/branches/${encodeURIComponent(branch)}`);
    return (await found.catch(ifMissing))?.commit.sha;
  }

  /** Undefined if there is no such file. */
  async read(path: string, ref = this.defaultBranch): Promise<string | undefined> {
    const url = `/repos/${this.fullName}/contents/${encodeURIComponent(path)}?ref=${encodeURIComponent(ref)}`;
    const response = await this.person.fetch("GET", url, undefined, "application/vnd.github.raw").catch(ifMissing);
    return response && Buffer.from(await response.arrayBuffer()).toString();
  }

  openIssue(issue: { title: string; body?: string; labels?: string[] }): Promise<Issue> {
    return this.request("POST", "/issues", issue);
  }

  issue(number: number): Promise<Issue> {
    return this.request("GET", `/issues/${number}`);
  }

  /** Closes an issue or a pull request. */
  close(number: number): Promise<Issue> {
    return this.request("PATCH", `/issues/${number}`, { state: "closed" });
  }

  async label(number: number, ...labels: string[]): Promise<void> {
    await this.request("POST", `/issues/${number}/labels`, { labels });
  }

  async labels(number: number): Promise<string[]> {
    return (await this.issue(number)).labels.map(({ name }) => name);
  }

  comment(number: number, body: string): Promise<Comment> {
    return this.request("POST", `/issues/${number}/comments`, { body });
  }

  comments(number: number): Promise<Comment[]> {
    return this.list(`/issues/${number}/comments`);
  }

  /** The reactions to an issue, a comment or an inline comment, such as `["eyes"]`. */
  async reactions(post: { url: string }): Promise<string[]> {
    return (await this.person.list<{ content: string }>(`${post.url}/reactions`)).map(({ content }) => content);
  }

  /** From a fork, `head` is `owner:branch`. */
  openPull(pull: {
    head: string;
    base?: string;
    title?: string;
    body?: string;
    draft?: boolean;
    maintainer_can_modify?: boolean;
  }): Promise<Pull> {
    return this.request("POST", "/pulls", { base: this.defaultBranch, title: `Merge ${pull.head}`, ...pull });
  }

  pull(number: number): Promise<Pull> {
    return this.request("GET", `/pulls/${number}`);
  }

  /** Open and closed, oldest first. */
  pulls(): Promise<Pull[]> {
    return this.list("/pulls?state=all&direction=asc");
  }

  async diff(number: number): Promise<string> {
    const path = `/repos/${this.fullName}/pulls/${number}`;
    return (await this.person.fetch("GET", path, undefined, "application/vnd.github.diff")).text();
  }

  review(number: number, review: { event?: string; body?: string; comments?: InlineComment[] }): Promise<Review> {
    return this.request("POST", `/pulls/${number}/reviews`, { event: "COMMENT", ...review });
  }

  reviews(number: number): Promise<Review[]> {
    return this.list(`/pulls/${number}/reviews`);
  }

  async commentInline(number: number, comment: InlineComment): Promise<ReviewComment> {
    const { head } = await this.pull(number);
    return this.request("POST", `/pulls/${number}/comments`, { commit_id: head.sha, ...comment });
  }

  inlineComments(number: number): Promise<ReviewComment[]> {
    return this.list(`/pulls/${number}/comments`);
  }

  /** Gives the commit that the base branch then points to. */
  async merge(number: number, method = "merge"): Promise<string> {
    return (await this.request<{ sha: string }>("PUT", `/pulls/${number}/merge`, { merge_method: method })).sha;
  }

  /** Classic protection, which an admin's own pushes and merges pass. */
  async protect(branch: string, rules: { checks?: string[]; strict?: boolean; approvals?: number } = {}) {
    const { checks, strict = false, approvals } = rules;
    await this.request("PUT", `/branches/${encodeURIComponent(branch)}/protection`, {
      required_status_checks: checks ? { strict, contexts: checks } : null,
      required_pull_request_reviews: approvals === undefined ? null : { required_approving_review_count: approvals },
      enforce_admins: false,
      restrictions: null,
    });
  }

  /** An active ruleset, by default for all branches. */
  async addRuleset(rules: object[], { include = ["~ALL"], bypassedBy = [] as number[] } = {}): Promise<void> {
    const bypass_actors = bypassedBy.map((actor_id) => ({ actor_type: "Integration", actor_id }));
    const conditions = { ref_name: { include } };
    await this.request("POST", "/rulesets", {
      name: "House rules",
      enforcement: "active",
      conditions,
      rules,
      bypass_actors,
    });
  }

  async setStatus(sha: string, state: string, details: { context?: string; description?: string } = {}): Promise<void> {
    await this.request("POST", `/statuses/${sha}`, { state, context: "ci", ...details });
  }

  /** Plays a job of GitHub Actions. */
  setCheck(
    sha: string,
    { name = "test", conclusion = "success", ...rest }: CheckOptions = {},
  ): Promise<{ id: number }> {
    const state = conclusion ? { conclusion } : { status: "in_progress" };
    return this.request("POST", "/check-runs", { name, head_sha: sha, ...state, ...rest });
  }
}

function ifMissing(error: unknown): undefined {
  if (!(error instanceof RequestFailure && error.status === 404)) throw error;
}
