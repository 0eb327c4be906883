import { randomBytes } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { z } from "zod";
import type { Environment } from "../../../config/environment.ts";
import { KodyError, toFailure } from "../../../errors.ts";
import type { GitHubApp } from "../../../github/app.ts";
import { statusOf } from "../../../github/failure.ts";
import { branchTip, refPath } from "../../../github/lookups.ts";
import { ensurePullRequest } from "../../../github/pulls.ts";
import type { RepoApi } from "../../../github/repo-api.ts";
import { issueSchema, type RepoRef } from "../../../github/schemas.ts";
import { parseAnswer } from "../../../github/transport.ts";

/** The one file that the checks change. */
export const FILE = "doctor.txt";
const POLLS = 60;
const LONGEST_PAUSE_MS = 120_000;

const namesSchema = z.array(z.object({ name: z.string() }));
const shaSchema = z.object({ sha: z.string() });
const repositorySchema = z.object({
  id: z.number(),
  name: z.string(),
  owner: z.object({ login: z.string() }),
  default_branch: z.string(),
  private: z.boolean(),
});

/** Asks as the App, since a token is only to be had for a repository that is known. */
export async function findRepository(app: GitHubApp, owner: string, name: string): Promise<RepoRef> {
  const installed = await app
    .request({ method: "GET", path: `/repos/${owner}/${name}/installation` })
    .catch((cause) => {
      if (statusOf(cause) !== 404) throw cause;
      throw new KodyError("input", `The App is not installed on ${owner}/${name}, or there is no such repository.`, {
        hint: "Make a scratch repository with a README, and add it to the App's installation.",
      });
    });
  const { id } = parseAnswer(z.object({ id: z.number() }), installed.data, "the installation");
  const repo = await app.forName({ installationId: id, owner, name }).get("", repositorySchema);
  return { ...repo, installationId: id, owner: repo.owner.login, defaultBranch: repo.default_branch };
}

/** What the checks make in a repository. All of it has `id` in its name, and nothing else is ever changed. */
export class Scratch {
  readonly id = randomBytes(4).toString("hex");
  readonly title = `Kody doctor ${this.id}`;
  /** It stands in for the default branch, and shares no history with it: no workflow of the repository's runs on it. */
  readonly base = this.branchName("base");
  /** Who gives the commands, since Kody never obeys its own App. */
  readonly commander = { login: `doctor-${this.id}[bot]`, type: "Bot" };
  issue = 0;
  private labelsBefore: string[] | undefined;
  private opened: ReturnType<typeof ensurePullRequest> | undefined;

  constructor(
    readonly app: GitHubApp,
    readonly api: RepoApi,
    /** `patienceMs` is how long GitHub gets for what it does in the background. */
    readonly options: { apiUrl: string; patienceMs: number; signal: AbortSignal; environment: Environment },
  ) {}

  branchName(purpose: string): string {
    return `kody-doctor-${this.id}-${purpose}`;
  }

  async open(): Promise<void> {
    const { api } = this;
    // The first branch of an empty repository would become its default branch, which cannot be deleted.
    if (!(await branchTip(api, api.repo.defaultBranch)))
      throw new KodyError("input", "The repository is empty.", { hint: "Add a README to it, and run this again." });
    this.labelsBefore = (await api.list("labels", namesSchema)).map(({ name }) => name);
    const config = {
      quality: { testUnit: `grep -qx checked ${FILE}` },
      access: { allowedBots: [this.commander.login], approveOutsideWork: false },
      ci: { settleSeconds: 0, timeoutMinutes: 1 },
    };
    await this.commit(this.base, { [FILE]: "unchecked\n", "kody.config.json": JSON.stringify(config) });
    const body = "`kody doctor --live` opened this to try Kody on this GitHub, and will close it.";
    this.issue = (await api.create("issues", { title: this.title, body }, issueSchema, () => this.findIssue())).number;
  }

  /** Commits to a branch of the checks' own, which starts from `base` if it is new. */
  async commit(branch: string, files: Record<string, string>): Promise<string> {
    const { api } = this;
    const post = async (path: string, body: object) => parseAnswer(shaSchema, await api.send("POST", path, body), path);
    const tip = await branchTip(api, branch);
    const parent = tip ?? (await branchTip(api, this.base));
    const before = parent ? await api.get(`git/commits/${parent}`, z.object({ tree: shaSchema })) : undefined;
    const entries = Object.entries(files).map(([path, content]) => ({ path, mode: "100644", type: "blob", content }));
    const tree = await post("git/trees", { base_tree: before?.tree.sha, tree: entries });
    const { sha } = await post("git/commits", { message: this.title, tree: tree.sha, parents: parent ? [parent] : [] });
    if (tip) await api.send("PATCH", `git/refs/heads/${branch}`, { sha });
    else await api.send("POST", "git/refs", { ref: `refs/heads/${branch}`, sha });
    return sha;
  }

  /** A draft that adds `probe.txt`, opened when it is first asked for. */
  pull() {
    const head = this.branchName("probe");
    this.opened ??= this.commit(head, { "probe.txt": "one\n" }).then(() =>
      ensurePullRequest(this.api, { head, base: this.base, title: this.title, body: "", draft: true }),
    );
    return this.opened;
  }

  /** Asks until there is an answer, or gives undefined when GitHub has had its time. */
  async eventually<T>(ask: () => Promise<T | undefined | false>): Promise<T | undefined> {
    const { patienceMs, signal } = this.options;
    for (const until = Date.now() + patienceMs; ; await delay(patienceMs / POLLS, undefined, { signal })) {
      const answer = await ask();
      if (answer || Date.now() >= until) return answer || undefined;
    }
  }

  /** Gives what could not be removed. Deleting a branch also closes its pull requests. */
  async cleanUp(): Promise<string[]> {
    const { api, labelsBefore } = this;
    const left: string[] = [];
    const attempt = <T>(what: string, work: () => Promise<T>) =>
      patiently(work).catch((error) => void left.push(`${what} (${toFailure(error).message})`));
    if (!labelsBefore) return left;

    const refs = await attempt("its branches", () =>
      api.get("git/matching-refs/heads/", z.array(z.object({ ref: z.string() }))),
    );
    for (const { ref } of refs?.filter((it) => it.ref.includes(this.id)) ?? [])
      await attempt(ref, () => api.send("DELETE", `git/${refPath(ref)}`));
    await attempt("its issue", async () => {
      const number = this.issue || (await this.findIssue())?.number;
      if (number) await api.send("PATCH", `issues/${number}`, { state: "closed" });
    });
    const labels = await attempt("its labels", () => api.list("labels", namesSchema));
    for (const { name } of labels?.filter((label) => !labelsBefore.includes(label.name)) ?? []) {
      await attempt(`the label ${name}`, async () => {
        const carriers = await api.list("issues", z.array(issueSchema), { labels: name, state: "all" });
        // Someone else may have made or used it meanwhile.
        if (name.startsWith("kody:") && carriers.every(({ title }) => title.includes(this.id)))
          await api.send("DELETE", `labels/${encodeURIComponent(name)}`);
      });
    }
    return left;
  }

  private async findIssue() {
    return (await this.api.get("issues", z.array(issueSchema))).find(
      ({ title, pull_request }) => title === this.title && !pull_request,
    );
  }
}

/** The checks come near GitHub's limit of 80 writes a minute, so one pause is sat out. */
export async function patiently<T>(work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  return work().catch(async (error) => {
    const { retryAfterMs } = toFailure(error);
    if (!retryAfterMs || retryAfterMs > LONGEST_PAUSE_MS) throw error;
    await delay(retryAfterMs, undefined, { signal });
    return work();
  });
}
