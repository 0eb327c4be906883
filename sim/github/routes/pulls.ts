import { z } from "zod";
import { emitChange } from "../events.ts";
import { pullDiff } from "../git/diff.ts";
import { commitsBetween, contains, mergeBase } from "../git/history.ts";
import { branchTip, writeRef } from "../git/storage.ts";
import { askMergeState, shownHead } from "../merging.ts";
import { type Pull, pullsOf, type Repo } from "../model.ts";
import { created, found, invalid, Refusal, Reply } from "../reply.ts";
import { input, paged, query, type RepoCall, repoRoute, sender } from "../route.ts";
import { addIssue, editThread, issueOf, listThreads, requireAuthorOr, setState } from "../threads.ts";
import { userView } from "../views/accounts.ts";
import { commitView, fileView } from "../views/commits.ts";
import { briefPullView, pullView } from "../views/pulls.ts";

const pullFields = z.object({
  title: z.string(),
  body: z.string().nullish(),
  base: z.string(),
  maintainer_can_modify: z.boolean().optional(),
});
const reviewersSchema = z.object({ reviewers: z.array(z.string()).default([]) });

export function pullOf(call: RepoCall): Pull {
  return found(issueOf(call, "pull_number").pull);
}

/** The repository and branch that `branch` or `owner:branch` names. */
export function findHead({ hub, repo }: RepoCall, label: string): { repo: Repo | undefined; ref: string } {
  const [ref = "", login = repo.owner.login] = label.split(":").reverse();
  const owner = hub.account(login);
  const fork = () => [...hub.repos.values()].find((other) => other.parent === repo && other.owner === owner);
  return { repo: owner === repo.owner ? repo : fork(), ref };
}

function baseOf(repo: Repo, ref: string) {
  const sha = branchTip(repo, ref);
  if (!sha) throw invalid("PullRequest", { field: "base", code: "invalid" });
  return { ref, sha };
}

async function createPull(call: RepoCall) {
  const { hub, repo } = call;
  const given = input(call, pullFields.extend({ head: z.string(), draft: z.boolean().default(false) }));
  const base = baseOf(repo, given.base);
  const { repo: source, ref } = findHead(call, given.head);
  const sha = source && branchTip(source, ref);
  if (!source || !sha) throw invalid("PullRequest", { field: "head", code: "invalid" });
  const refuse = (message: string) => invalid("PullRequest", { message });
  const isSame = (other: Pull) => other.head.repo === source && other.head.ref === ref && other.base.ref === base.ref;
  if (pullsOf(repo).some((other) => !other.issue.closed && isSame(other))) {
    throw refuse(`A pull request already exists for ${source.owner.login}:${ref}.`);
  }
  if (contains(repo.objects, base.sha, sha)) throw refuse(`No commits between ${base.ref} and ${ref}`);
  if (!mergeBase(repo.objects, base.sha, sha))
    throw refuse(`The ${ref} branch has no history in common with ${base.ref}`);

  const issue = addIssue(call, given.title, given.body ?? "");
  const pull = hub.keep<Pull>({
    ...{ kind: "PullRequest", id: hub.nextId(), issue, base, head: { repo: source, ref, sha }, draft: given.draft },
    ...{ reviewers: new Set(), reviews: [], comments: [] },
  });
  pull.allowsEdits = source !== repo && source.owner.type === "User" && given.maintainer_can_modify !== false;
  issue.pull = pull;
  writeRef(repo, `refs/pull/${issue.number}/head`, sha);
  await emitChange(hub, issue, issue.user, { action: "opened" });
  return created(await pullView(hub, pull));
}

async function diffText(pull: Pull) {
  const { files, text } = await pullDiff(pull);
  if (files.length > 300 || text.split("\n").length > 20_000) {
    const errors = [{ resource: "PullRequest", field: "diff", code: "too_large" }];
    throw new Refusal(406, "Sorry, the diff exceeded the maximum number of files (300) or lines (20000).", { errors });
  }
  return new Reply(200, text, { "content-type": "application/vnd.github.diff; charset=utf-8" });
}

export const pullRoutes = [
  repoRoute("POST /pulls", "pull_requests:write", "read", createPull),
  repoRoute("GET /pulls", "pull_requests:read", "read", (call) => {
    // GitHub ignores a `head` that does not name its owner.
    const label = query(call, "head");
    const head = label?.includes(":") ? findHead(call, label) : undefined;
    const pulls = listThreads(call)
      .flatMap((issue) => issue.pull ?? [])
      .filter((pull) => !head || (pull.head.repo === head.repo && pull.head.ref === head.ref))
      .filter(({ base }) => base.ref === (query(call, "base") ?? base.ref));
    return paged(call, pulls, (pull) => briefPullView(call.hub, pull));
  }),
  repoRoute("GET /pulls/{pull_number}", "pull_requests:read", "read", async (call) => {
    const pull = pullOf(call);
    if (call.headers.accept?.includes(".diff")) return diffText(pull);
    const state = await askMergeState(call, pull);
    const mergeable = state === "unknown" ? null : state !== "dirty";
    const view = await pullView(call.hub, pull);
    return {
      ...view,
      head: { ...view.head, sha: shownHead(call, pull) },
      mergeable,
      rebaseable: mergeable,
      mergeable_state: state,
    };
  }),
  repoRoute("PATCH /pulls/{pull_number}", "pull_requests:write", "read", async (call) => {
    const pull = pullOf(call);
    requireAuthorOr(call, pull.issue, "write");
    const {
      base,
      state,
      maintainer_can_modify: allowsEdits,
      ...text
    } = input(call, pullFields.extend({ state: z.enum(["open", "closed"]) }).partial());
    if (allowsEdits !== undefined && sender(call) === pull.head.repo.owner) pull.allowsEdits = allowsEdits;
    if (base) pull.base = baseOf(call.repo, base);
    await editThread(call.hub, pull.issue, sender(call), text);
    if (state) await setState(call.hub, pull.issue, sender(call), state);
    return pullView(call.hub, pull);
  }),
  repoRoute("GET /pulls/{pull_number}/files", "pull_requests:read", "read", async (call) => {
    const pull = pullOf(call);
    const { files } = await pullDiff(pull);
    return paged(call, files.slice(0, 3000), (file) => fileView(call.hub, call.repo, pull.head.sha, file));
  }),
  repoRoute("GET /pulls/{pull_number}/commits", "pull_requests:read", "read", (call) => {
    const { base, head } = pullOf(call);
    const commits = commitsBetween(call.repo.objects, [base.sha], head.sha).slice(0, 250);
    return paged(call, commits, (commit) => commitView(call.hub, call.repo, commit));
  }),

  repoRoute("GET /pulls/{pull_number}/requested_reviewers", "pull_requests:read", "read", (call) => ({
    users: [...pullOf(call).reviewers].map((user) => userView(call.hub, user)),
    teams: [],
  })),
  repoRoute("POST /pulls/{pull_number}/requested_reviewers", "pull_requests:write", "triage", async (call) => {
    const { hub, repo } = call;
    const pull = pullOf(call);
    const people = input(call, reviewersSchema).reviewers.map((login) => hub.account(login));
    if (people.includes(pull.issue.user))
      throw new Refusal(422, "Review cannot be requested from pull request author.");
    if (people.some((user) => user !== repo.owner && !repo.collaborators.has(user))) {
      throw new Refusal(422, "Reviews may only be requested from collaborators.");
    }
    for (const user of people.filter((candidate) => !pull.reviewers.has(candidate))) {
      pull.reviewers.add(user);
      await emitChange(hub, pull.issue, sender(call), {
        action: "review_requested",
        requested_reviewer: userView(hub, user),
      });
    }
    return created(briefPullView(hub, pull));
  }),
];
