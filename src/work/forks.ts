import { z } from "zod";
import { KodyError } from "../errors.ts";
import type { ForkBranch } from "../git/types.ts";
import { forkOf } from "../github/forks.ts";
import { branchTip } from "../github/lookups.ts";
import { renderPost } from "../github/posts.ts";
import { ensurePullRequest, getPull } from "../github/pulls.ts";
import type { Attempt } from "../runner/attempt.ts";
import type { Durable } from "../runner/durable.ts";
import { taskOf } from "../store/run-record.ts";
import { say } from "../thread/say.ts";
import { getTask, linkPull, taskMarker, updateTask, withBranch } from "../thread/tasks.ts";
import { forkWords } from "../thread/wording/forks.ts";
import { freeBranchName } from "./branch.ts";
import type { Work } from "./work.ts";

// Work on a fork's pull request goes to the fork if GitHub takes it there. If not, it is carried on: the author's
// commits get a branch and a pull request in the repository itself, and the work goes on from those.

/** In the body of a pull request that Kody opened, and whose code is a fork's all the same. */
export const CARRIED_MARKER = "<!-- kody:carried:v1 -->";

const BRANCH_KEY = "branch that carries on";

/** The open pull request in which the task's fork was carried on, if it was. */
export async function carriedOnIn({ services, request, github }: Attempt): Promise<number | undefined> {
  const { pr } = (await getTask(services, taskOf(request))) ?? {};
  return pr && pr !== request.task && (await getPull(github, pr)).state === "open" ? pr : undefined;
}

/**
 * Where to push, if the checkout is a fork's. Where it is known that GitHub will refuse, the work is carried on first,
 * so this comes before a model is paid.
 */
export async function settleFork(work: Work, durable: Durable): Promise<ForkBranch | undefined> {
  const { attempt, checkout } = work;
  const from = checkout.state?.fork;
  if (!from) return undefined;
  // Once this run has begun to carry it on, the task's other pull request is its own.
  if (!durable.recall(BRANCH_KEY, z.string())) {
    const [fork, other] = await Promise.all([forkOf(attempt.github, from.pull), carriedOnIn(attempt)]);
    if (other) throw forkWords.carriedOnBefore(from.pull, other);
    if (fork?.allowsEdits) return { ...from, url: fork.url };
  }
  await carryOn(work, durable, forkWords.noEdits);
  return undefined;
}

/** A tick at "Allow edits by maintainers" promises nothing to an App, and only a real push tells. */
export function isRefusal(error: unknown): error is KodyError {
  return error instanceof KodyError && !error.retryable && ["permission", "push-rejected"].includes(error.code);
}

export class ForkRefused extends KodyError {
  constructor(reason: string) {
    super("push-rejected", reason);
  }
}

/** On a branch of the repository, the author's code runs in CI with its secrets. So a writer first approves that commit. */
export async function carryOn(work: Work, durable: Durable, why: string): Promise<void> {
  const { attempt, checkout } = work;
  const { github, services, request, progress } = attempt;
  const { fork, remote: head, base } = checkout.state ?? {};
  if (!fork || !head || !base) return;
  const by = await durable.waitForApproval({ key: `carry on ${head}`, ...forkWords.offer(fork.pull, head, why) });
  const branch = await durable.once(BRANCH_KEY, z.string(), async () => {
    const name = `${attempt.catalog.config.git.branchPrefix ?? ""}${request.task}-from-fork`;
    return (await branchTip(github, name)) ? freeBranchName(github, name) : name;
  });
  const [store, theirs] = await Promise.all([work.store(), getPull(github, fork.pull)]);
  await durable.beforeWrite();
  await store.push({ branch, commit: head, expected: null });
  const text = forkWords.pullBody(fork.pull, theirs.user.login, head, by);
  const { number, html_url: url } = await ensurePullRequest(github, {
    head: branch,
    base: base.name,
    title: request.title,
    body: renderPost(github, { text, trailer: `${CARRIED_MARKER}\n${taskMarker(request.task)}` }),
    draft: theirs.draft,
  });
  await linkPull(services, request.repo, number, request.task);
  await updateTask(services, request, (task) =>
    withBranch({ ...task, pr: number, state: { ...task.state, core: { ...task.state.core, prUrl: url } } }, branch),
  );
  await say(services, github, `carried on in ${number}`, { number: fork.pull }, { text: forkWords.carriedOn(number) });
  progress.notice(forkWords.notice(number));
  checkout.carryOn(head, { branch, pull: { number, url } });
}
