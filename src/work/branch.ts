import { z } from "zod";
import type { RunStore } from "../git/types.ts";
import { branchTip } from "../github/lookups.ts";
import { getPull } from "../github/pulls.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { issueSchema } from "../github/schemas.ts";
import type { Attempt } from "../runner/attempt.ts";
import { defineFact } from "../runner/step.ts";
import { snapshotOf } from "../thread/snapshot.ts";
import { isBranchOfTask } from "../thread/tasks.ts";
import { deliveryWords } from "../thread/wording/delivery.ts";
import { ruleWords } from "../thread/wording/rules.ts";
import type { Work } from "./work.ts";

/** The branch that the run may push to. */
export const branchFact = defineFact(
  "branch",
  z.object({
    name: z.string(),
    /** Its tip before this run, or null if it is new. */
    tip: z.string().nullable(),
    base: z.string(),
    /** Where it left the base branch. */
    baseCommit: z.string(),
    /** Its open pull request. */
    pull: z.object({ number: z.number(), url: z.string(), draft: z.boolean() }).optional(),
  }),
  { branch: ({ name }) => name, baseBranch: ({ base }) => base },
);

export type Branch = z.infer<typeof branchFact.schema>;

/** A fork's branch may have the same name as one of the repository's own. */
export const nameOfForkCheckout = (pull: number) => `pull/${pull}`;

/** The branch that a step gave, after any move of the work onto a newer base, or out of a fork. */
export function currentBranch({ attempt }: Work, given: Branch): Branch {
  return attempt.journal.all("checkout", "fetched").reduce((branch, entry): Branch => {
    if (entry.type === "fetched") {
      const to = branch.pull && branch.name === nameOfForkCheckout(branch.pull.number) && entry.carriedTo;
      const { base, baseCommit } = branch;
      return to ? { name: to.branch, tip: entry.commit, base, baseCommit, pull: { ...to.pull, draft: false } } : branch;
    }
    const { rebased, branch: name, commit } = entry;
    if (rebased?.branch !== branch.name || rebased.baseCommit !== branch.baseCommit) return branch;
    return { name, tip: null, base: branch.base, baseCommit: commit };
  }, given);
}

/** For what happens between steps: the branch of the checkout, if the run may push to it. */
export function checkedOutBranch(work: Work): Branch | undefined {
  const given = work.attempt.journal.all("step").findLast(({ gave }) => branchFact.name in gave)?.gave[branchFact.name];
  return given && work.checkout.isWritable ? currentBranch(work, branchFact.schema.parse(given)) : undefined;
}

/** `name` with the first number after it that no branch has. */
export async function freeBranchName(github: RepoApi, name: string): Promise<string> {
  for (let suffix = 2; ; suffix++) if (!(await branchTip(github, `${name}-${suffix}`))) return `${name}-${suffix}`;
}

/**
 * Puts work that is not yet committed on another commit of its base, for a branch of this name that does not exist
 * yet. Gives the files that conflict, in which case nothing has changed.
 */
async function moveOntoBase(work: Work, branch: Branch, commit: string, name = branch.name): Promise<string[]> {
  const { checkout, mirror } = work;
  const [store] = await Promise.all([work.store(), mirror.ensure(commit), checkout.checkpoints.settle()]);
  const { start = commit, tree = start } = checkout.state ?? {};
  const merged = await mergeTrees(store, { base: start, ours: commit, theirs: tree });
  if (!merged.isClean) return merged.conflicted.length > 0 ? merged.conflicted : ["a renamed folder"];
  const pack = await store.exportPack([merged.tree], [commit, await store.treeOf(commit)]);
  checkout.rebase({ branch: name, commit, tree: merged.tree, pack }, branch);
  return [];
}

/** Whether all of the run's work is still in its files, on no commit but the one that it checked out. */
function isUncommitted({ checkout: { state } }: Work): boolean {
  return state !== undefined && state.parents.join() === state.start;
}

/** What made a person say `retry` may be a fix on the base. If the work conflicts with that, it stays where it is. */
export async function followBaseOnRetry(work: Work): Promise<void> {
  const { journal, github } = work.attempt;
  const branch = checkedOutBranch(work);
  const isRetried = journal.all("retried", "step", "agent", "checkout").at(-1)?.type === "retried";
  // Attempts that are under way are all on the base that they began on.
  if (journal.standing.openTracks.length > 0) return;
  if (!isRetried || !branch || work.checkout.state?.remote || !isUncommitted(work)) return;
  const tip = await branchTip(github, branch.base);
  if (tip && tip !== branch.baseCommit) await moveOntoBase(work, branch, tip);
}

/** GitHub takes a new branch only with workflows that it has now. Gives whether the work has moved to a base with those. */
export async function followWorkflows(work: Work, given: Branch): Promise<boolean> {
  if (work.checkout.state?.remote || !isUncommitted(work)) return false;
  const branch = currentBranch(work, given);
  const tip = await branchTip(work.attempt.github, branch.base);
  if (!tip || tip === branch.baseCommit) return false;
  const conflicted = await moveOntoBase(work, branch, tip);
  if (conflicted.length > 0) throw ruleWords.oldWorkflows(branch.base, conflicted);
  work.attempt.progress.notice(ruleWords.movedForWorkflows(branch.base));
  return true;
}

/** Closing a task cancels its runs, but that webhook can be late or lost, and `retry` can follow it. */
export async function expectOpenTask({ id, services, github }: Attempt): Promise<void> {
  const subject = (await snapshotOf(services, id))?.subject;
  if (subject?.open && (await github.get(`issues/${subject.number}`, issueSchema)).state !== "open")
    throw deliveryWords.closedMeanwhile(subject.number);
}

/**
 * Before a push, looks again at the task, the pull request and the base. Work whose pull request has been merged, or
 * whose base has been rewritten, moves onto the base as it is now. Gives the branch to push to.
 */
export async function lookAgain(work: Work, given: Branch): Promise<Branch> {
  const { attempt, mirror, checkout } = work;
  const { github, request, journal, progress } = attempt;
  const branch = currentBranch(work, given);
  // A merge closes the issue too, so the pull request is judged first. Work that has left a merged one is past that.
  const taskIsOpen = given.pull && !branch.pull ? undefined : expectOpenTask(attempt);
  taskIsOpen?.catch(() => {});
  const [pull, tip] = await Promise.all([
    branch.pull && getPull(github, branch.pull.number),
    branchTip(github, branch.base),
  ]);

  if (pull && pull.state !== "open") {
    if (!pull.merged_at) throw deliveryWords.closedMeanwhile(pull.number);
    const isAgentsWork =
      isBranchOfTask(branch.name, request.task) && journal.all("agent").length > 0 && isUncommitted(work);
    if (!tip || !isAgentsWork) throw deliveryWords.mergedMeanwhile(pull.number, []);
    const conflicted = await moveOntoBase(work, branch, tip, await freeBranchName(github, branch.name));
    if (conflicted.length > 0) throw deliveryWords.mergedMeanwhile(pull.number, conflicted);
    progress.notice(deliveryWords.movedAfterMerge(pull.number));
    return currentBranch(work, given);
  }
  await taskIsOpen;
  // A base that is gone belonged to a pull request below this one, which GitHub has retargeted since.
  if (!tip || tip === branch.baseCommit) return branch;
  await mirror.ensure(tip);
  if (await mirror.isAncestor(branch.baseCommit, tip)) return branch;

  if (checkout.state?.remote || !isUncommitted(work)) throw deliveryWords.baseRewritten(branch, []);
  const conflicted = await moveOntoBase(work, branch, tip);
  if (conflicted.length > 0) throw deliveryWords.baseRewritten(branch, conflicted);
  progress.notice(deliveryWords.movedAfterRewrite(branch.base));
  return currentBranch(work, given);
}

/** A three-way merge. `git merge-tree` takes a base only from 2.40, so the trees get a throwaway history that says so. */
export async function mergeTrees(store: RunStore, sides: Record<"base" | "ours" | "theirs", string>) {
  const [author, date] = [{ name: "Kody", email: "kody@localhost" }, new Date().toISOString()];
  const copy = async (side: keyof typeof sides, parents: string[]) =>
    store.commit({ tree: await store.treeOf(sides[side]), parents, message: side, author, date });
  const base = await copy("base", []);
  return store.mergeTree(await copy("ours", [base]), await copy("theirs", [base]));
}
