import { z } from "zod";
import { lockedThread } from "../github/failure.ts";
import { getPull } from "../github/pulls.ts";
import { snapshotToHandOn } from "../runner/follow-up.ts";
import { defineFact } from "../runner/step.ts";
import { discussionSchema } from "../thread/discussion.ts";
import { isBranchOfTask } from "../thread/tasks.ts";
import { commandWords } from "../thread/wording/commands.ts";
import { type Branch, nameOfForkCheckout } from "../work/branch.ts";
import { CARRIED_MARKER } from "../work/forks.ts";
import { discussionTokens } from "./facts.ts";
import type { StepContext } from "./step.ts";

const tipSchema = z.object({ ref: z.string(), sha: z.string() });

const targetPullSchema = z.object({
  discussion: discussionSchema,
  number: z.number(),
  url: z.string(),
  nodeId: z.string(),
  draft: z.boolean(),
  /** Whether Kody opened it for the task, and so keeps its body and its draft state current. A release's is not. */
  isOwn: z.boolean(),
  isFork: z.boolean(),
  /** Whether someone without write access wrote it, or may be able to push to it. */
  isOutside: z.boolean(),
  /** As the remote has them now. Both commits are in the mirror. */
  head: tipSchema,
  base: tipSchema,
  mergeBase: z.string(),
});

export type TargetPull = z.infer<typeof targetPullSchema>;

export const targetPullFact = defineFact("pr", targetPullSchema, {
  ...discussionTokens("pr", ({ discussion }: z.infer<typeof targetPullSchema>) => discussion),
  "pr.state": () => "open",
  "pr.headRefName": ({ head }) => head.ref,
  "pr.baseRefName": ({ base }) => base.ref,
  isTaskPull: ({ isOwn }) => isOwn,
});

/** The pull request that the command is about: its argument, else the task's. */
export async function pullNumber(run: StepContext): Promise<number> {
  const number = Number(run.args.pr ?? (await run.thread.task()).pr);
  if (number) return number;
  throw commandWords.noPullYet(run.profile.name);
}

/** The command's pull request, which must be open. */
export async function loadPull(run: StepContext, given?: number): Promise<TargetPull> {
  const { github, work } = run;
  const number = given ?? (await pullNumber(run));
  const [pull, discussion] = await Promise.all([getPull(github, number), run.thread.read(number)]);
  if (pull.state !== "open") {
    throw commandWords.pullIsOver(number, pull.merged_at !== null);
  }
  if (pull.locked) throw lockedThread(number);
  // A fork's branch may have the same name as one here, so its commits come from the pull request's own ref.
  const isFork = pull.head.repo?.id !== github.repo.id;
  const headRef = isFork ? `refs/pull/${number}/head` : `refs/heads/${pull.head.ref}`;
  const baseRef = `refs/heads/${pull.base.ref}`;
  const { [headRef]: head, [baseRef]: base } = await work.mirror.fetch([headRef, baseRef]);
  const mergeBase = head && base && (await work.mirror.mergeBase(head, base));
  if (!head || !base || !mergeBase) {
    throw commandWords.branchesGone(number);
  }
  const isOutside = isFork || !discussion.trusted || pull.body.includes(CARRIED_MARKER);
  if (isOutside) work.distrust();
  return {
    discussion,
    number,
    url: pull.html_url,
    nodeId: pull.node_id,
    draft: pull.draft,
    isOwn: isBranchOfTask(pull.head.ref, run.request.task) && (await github.isKody(pull.user)),
    isFork,
    isOutside,
    head: { ref: pull.head.ref, sha: head },
    base: { ref: pull.base.ref, sha: base },
    mergeBase,
  };
}

const baseOf = ({ base }: TargetPull) => ({ name: base.ref, tip: base.sha });

/** Checks out the pull request so that nothing can be pushed, whatever the model does. */
export function checkOutToRead({ work }: StepContext, pr: TargetPull): void {
  work.checkout.open({
    branch: pr.isFork ? nameOfForkCheckout(pr.number) : pr.head.ref,
    commit: pr.head.sha,
    base: baseOf(pr),
  });
}

export function isLastingBranch({ request, config }: StepContext, name: string): boolean {
  return [request.repo.defaultBranch, config.git.defaultBranch, config.release.releaseBranch].includes(name);
}

/** Checks out the pull request's branch for work, and gives the `branch` fact. */
export function checkOutToPush(run: StepContext, pr: TargetPull, earlier?: Branch): Branch {
  const { work } = run;
  const { ref, sha: tip } = pr.head;
  const name = pr.isFork ? nameOfForkCheckout(pr.number) : ref;
  const fork = pr.isFork ? { pull: pr.number, branch: ref } : undefined;
  if (isLastingBranch(run, name)) {
    throw commandWords.lastingBranch(name);
  }
  // An earlier step, such as `syncWithBase`, may have checked it out already.
  const place = work.checkout.state;
  const isOpen = place?.branch === name && place.remote === tip;
  if (!isOpen) work.checkout.open({ branch: name, commit: tip, remote: tip, base: baseOf(pr), fork });
  const baseCommit = (isOpen && earlier?.baseCommit) || pr.mergeBase;
  const pull = { number: pr.number, url: pr.url, draft: pr.draft };
  return { name, tip, base: pr.base.ref, baseCommit, pull };
}

/** What the person saw when they gave the command, with the `head` of this pull request that the run may merge. */
export function seenBy({ services, work: { attempt } }: StepContext, pr: unknown) {
  return snapshotToHandOn(services, attempt.id, attempt.journal.all("step", "pushed"), pr);
}
