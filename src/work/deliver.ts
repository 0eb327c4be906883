import { z } from "zod";
import { hasCode } from "../errors.ts";
import { WorkflowsRefused } from "../git/push.ts";
import type { Commit, ForkBranch } from "../git/types.ts";
import { pushRules } from "../github/rules.ts";
import { defuseCommitMessage } from "../github/safe-text.ts";
import type { Durable } from "../runner/durable.ts";
import { defineFact } from "../runner/step.ts";
import { updateTask, withBranch } from "../thread/tasks.ts";
import { deliveryWords } from "../thread/wording/delivery.ts";
import { forkWords } from "../thread/wording/forks.ts";
import { ruleWords } from "../thread/wording/rules.ts";
import type { Candidate } from "../workspace/types.ts";
import { type Branch, followWorkflows, lookAgain } from "./branch.ts";
import { firstAllowed, knownRules, needsSignatures, signOffBy } from "./branch-rules.ts";
import { approveOutsideWork, type Shown } from "./context/approval.ts";
import { carryOn, ForkRefused, isRefusal, settleFork } from "./forks.ts";
import { CannotSign, signCommit } from "./sign.ts";
import type { Work } from "./work.ts";

/** How often Kody takes in what others push while it tries to push. */
const MOST_MOVES = 3;

const conventional = /^(feat|fix|chore|docs|refactor|test|perf|ci|style|build|revert)(\([^()\n]+\))?!?: \S/i;

/** A conventional commit message that can mention nobody and close nothing. */
export function commitMessage(written: string): string {
  const text = written
    .trim()
    .replace(/^(["'`])([\s\S]*)\1$/, "$2")
    .trim()
    .slice(0, 5000);
  return defuseCommitMessage(conventional.test(text) ? text : `chore: ${text}`);
}

export function hasNewWork({ changes, parents }: Candidate): boolean {
  return changes.length > 0 || parents.length > 1;
}

/** Makes the commit on the host. Its date is journalled, so a second attempt makes the very same one. */
export async function commitTree(work: Work, durable: Durable, { tree, parents, message }: Commit): Promise<string> {
  const { github, catalog } = work.attempt;
  const date = await durable.once(`date ${tree}`, z.string(), () => new Date().toISOString());
  const [store, author] = await Promise.all([work.store(), github.commitAuthor()]);
  const whole = catalog.config.git.signOff ? withTrailer(message, signOffBy(author)) : message;
  // The type that `commitMessage` adds must not break a rule that the message kept.
  const allowed = firstAllowed(work, whole, whole.replace(/^chore: /, ""));
  return store.commit({ tree, parents, message: github.redact(allowed), author, date });
}

/** Git reads trailers from the last paragraph alone, so one that is already made of them is continued. */
function withTrailer(message: string, trailer: string): string {
  const text = message.trimEnd();
  return `${text}${/\n(\n[\w-]+: .+)+$/.test(text) ? "\n" : "\n\n"}${trailer}`;
}

interface Delivery {
  branch: string;
  /** Where the push goes instead. */
  fork?: ForkBranch | undefined;
  /** Where Kody last saw the branch, or null if it is new. */
  tip: string | null;
  /** What the branch is to get: a commit to make, or one that exists. Undefined gives up. */
  propose(): Promise<Commit | string | undefined>;
  beforePush?(commit: string): Promise<void>;
  /** Someone pushed first, so `commit` was not pushed. `propose` is asked again after this. */
  takeIn(commit: string, tip: string): Promise<void>;
}

/**
 * The one way onto a branch: commits, has GitHub sign, fast-forwards, and takes in what others pushed meanwhile. Gives
 * the new tip, whose id is not that of the proposed commit if it is signed.
 */
export async function deliver(work: Work, durable: Durable, delivery: Delivery): Promise<string | undefined> {
  const { branch, fork } = delivery;
  const store = await work.store();
  for (let { tip } = delivery, moves = 0; ; moves++) {
    const proposed = await delivery.propose();
    const commit = typeof proposed === "object" ? await commitTree(work, durable, proposed) : proposed;
    if (commit === undefined || commit === tip) return commit;
    await delivery.beforePush?.(commit);
    await durable.beforeWrite();
    await store.uploadLfs(commit);
    const signed = await signIfPossible(work, durable, { branch, tip }, commit);
    await durable.beforeWrite();
    try {
      await store.push({ branch, commit: signed, expected: tip, fork });
      return signed;
    } catch (error) {
      if (fork && isRefusal(error)) throw new ForkRefused(error.message);
      if (!hasCode(error, "branch-moved")) throw error;
    }
    tip = await tipAfterOthers(work, delivery, tip);
    // An earlier attempt's push may have arrived, and been built on since.
    for (const pushed of new Set([signed, commit])) if (await store.isAncestor(pushed, tip)) return pushed;
    if (moves === MOST_MOVES) throw deliveryWords.keepsMoving(branch);
    await delivery.takeIn(commit, tip);
  }
}

/** Gives the commit itself where GitHub cannot sign and no rule asks for it. */
async function signIfPossible(
  work: Work,
  durable: Durable,
  { branch, tip }: Pick<Delivery, "branch" | "tip">,
  commit: string,
): Promise<string> {
  const { github, catalog, request, progress } = work.attempt;
  const { start, base } = work.checkout.state ?? {};
  try {
    const rules = knownRules(work) ?? (await pushRules(github, branch));
    return await signCommit({ work, durable, rules, published: [tip, start, catalog.commit] }, commit);
  } catch (error) {
    if (!(error instanceof CannotSign)) throw error;
    const target = base?.name ?? catalog.config.git.defaultBranch ?? request.repo.defaultBranch;
    if (await needsSignatures(work, [branch, target])) throw ruleWords.mustBeSigned(error.message);
    progress.notice(ruleWords.unsigned(error.message));
    return commit;
  }
}

/** New commits can be built on. A branch that lost commits, or is gone, is a person's decision, and Kody never undoes it. */
async function tipAfterOthers({ mirror }: Work, { branch, fork }: Delivery, seen: string | null): Promise<string> {
  const ref = fork ? `refs/pull/${fork.pull}/head` : `refs/heads/${branch}`;
  const tip = (await mirror.fetch([ref]))[ref];
  if (tip && (!seen || (await mirror.isAncestor(seen, tip)))) return tip;
  throw deliveryWords.branchRewritten(branch, seen ?? "", tip);
}

/** What a step makes of the checkout: the tree to commit, and what stands above the diff if a person must approve it. */
type Judge = (candidate: Candidate) => Promise<({ candidate: Candidate; message: string } & Shown) | undefined>;

/** Delivers the run's checkout. `judge` sees it anew after each merge of others' commits, and may refuse it. */
export async function deliverCheckout(
  work: Work,
  durable: Durable,
  target: Branch | undefined,
  judge: Judge,
): Promise<string | undefined> {
  if (!target || !work.checkout.isWritable) throw deliveryWords.readOnly();
  for (let moves = 0; ; moves++) {
    try {
      return await pushCheckout(work, durable, target, judge);
    } catch (error) {
      if (error instanceof ForkRefused) await carryOn(work, durable, forkWords.refused(error.message));
      else if (!(error instanceof WorkflowsRefused) || moves === MOST_MOVES || !(await followWorkflows(work, target)))
        throw error;
    }
  }
}

async function pushCheckout(work: Work, durable: Durable, target: Branch, judge: Judge): Promise<string | undefined> {
  const { checkout, attempt } = work;
  const fork = await settleFork(work, durable);
  const { name: branch } = await lookAgain(work, target);
  let shown: Shown = { shown: "" };
  const tip = await deliver(work, durable, {
    branch,
    fork,
    tip: checkout.state?.remote ?? null,
    async propose() {
      const judged = await judge(await checkout.candidate());
      if (!judged) return undefined;
      shown = judged;
      const { tree, parents } = judged.candidate;
      const isTakingIn = parents[1] !== undefined && parents[1] === checkout.state?.remote;
      const message = isTakingIn ? `chore: merge new commits on ${fork?.branch ?? branch}` : judged.message;
      return hasNewWork(judged.candidate) ? { tree, parents, message } : parents[0];
    },
    beforePush: (commit) => approveOutsideWork(work, durable, commit, shown),
    async takeIn(commit, tip) {
      attempt.progress.notice(deliveryWords.tookIn(tip));
      if (!(await (await work.store()).isAncestor(tip, commit))) {
        await checkout.moveTo(commit);
        await checkout.merge(tip);
      }
      checkout.sawTip(tip);
    },
  });
  const isNew = tip !== undefined && tip !== checkout.state?.remote;
  if (isNew) checkout.pushed(tip);
  if (tip && attempt.request.task > 0)
    await updateTask(attempt.services, attempt.request, (known) => {
      const task = isNew ? { ...known, pushed: tip } : known;
      return fork ? task : withBranch(task, branch);
    });
  return tip;
}

/** The model is shown text by someone without write access. */
export const outsideTextFact = defineFact("outsideText", z.boolean());
