import { z } from "zod";
import { KodyError } from "../errors.ts";
import { lockedThread } from "../github/failure.ts";
import { getPull } from "../github/pulls.ts";
import { inlineCode } from "../github/safe-text.ts";
import { defineFact } from "../runner/fact.ts";
import type { StepRun } from "../runner/step.ts";
import { discussionSchema, discussionTokens } from "../thread/discussion.ts";
import { isBranchOfTask } from "../thread/tasks.ts";
import { isOutside, loadDiscussion } from "./agent/context.ts";
import { branchFact } from "./facts.ts";

const tipSchema = z.object({ ref: z.string(), sha: z.string() });

const prSchema = z.object({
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

export type Pr = z.infer<typeof prSchema>;

export const prFact = defineFact("pr", prSchema, {
  ...discussionTokens("pr", ({ discussion }: z.infer<typeof prSchema>) => discussion),
  "pr.state": () => "open",
  "pr.headRefName": ({ head }) => head.ref,
  "pr.baseRefName": ({ base }) => base.ref,
  isTaskPull: ({ isOwn }) => isOwn,
});

/** The pull request that the command is about: its argument, else the task's. */
export async function pullNumber(run: StepRun): Promise<number> {
  const number = Number(run.args.pr ?? (await run.task()).pr);
  if (number) return number;
  throw new KodyError("input", `\`${run.profile.name}\` works on a pull request, and this task has none.`, {
    hint: "`@kody implement` opens one.",
  });
}

/** The command's pull request, which must be open. */
export async function loadPull(run: StepRun): Promise<Pr> {
  const { api, checkout } = run;
  const number = await pullNumber(run);
  const [pull, discussion] = await Promise.all([getPull(api, number), loadDiscussion(run, number)]);
  if (pull.state !== "open") {
    throw new KodyError("input", `Pull request #${number} is ${pull.merged_at ? "merged" : "closed"}.`, {
      hint: pull.merged_at ? "For more work, comment on an open issue." : "Reopen it, then repeat the command.",
    });
  }
  if (pull.locked) throw lockedThread(number);
  // A fork's branch may have the same name as one here, so its commits come from the pull request's own ref.
  const isFork = pull.head.repo?.id !== api.repo.id;
  const headRef = isFork ? `refs/pull/${number}/head` : `refs/heads/${pull.head.ref}`;
  const baseRef = `refs/heads/${pull.base.ref}`;
  const { [headRef]: head, [baseRef]: base } = await checkout.mirror.fetch([headRef, baseRef]);
  const mergeBase = head && base && (await checkout.mirror.mergeBase(head, base));
  if (!head || !base || !mergeBase) {
    throw new KodyError("input", `The branches of pull request #${number} are gone, or share no history.`);
  }
  return {
    discussion,
    number,
    url: pull.html_url,
    nodeId: pull.node_id,
    draft: pull.draft,
    isOwn: isBranchOfTask(pull.head.ref, run.request.task) && (await api.isKody(pull.user)),
    isFork,
    isOutside: isFork || isOutside(discussion),
    head: { ref: pull.head.ref, sha: head },
    base: { ref: pull.base.ref, sha: base },
    mergeBase,
  };
}

/** Checks out the pull request so that nothing can be pushed, whatever the model does. */
export function checkOutToRead({ checkout }: StepRun, pr: Pr): void {
  checkout.open({ branch: pr.isFork ? `pull/${pr.number}` : pr.head.ref, commit: pr.head.sha });
}

export function isLastingBranch({ request, config }: StepRun, name: string): boolean {
  return [request.repo.defaultBranch, config.git.defaultBranch, config.release.releaseBranch].includes(name);
}

/** Checks out the pull request's branch for work, and gives the `branch` fact. */
export function checkOutToPush(run: StepRun, pr: Pr): z.infer<typeof branchFact.schema> {
  const { checkout } = run;
  const { ref: name, sha: tip } = pr.head;
  if (pr.isFork) {
    throw new KodyError("input", `Pull request #${pr.number} comes from a fork, which Kody cannot push to.`, {
      hint: "`@kody review` works on forks, and suggests changes that the author can accept.",
    });
  }
  if (isLastingBranch(run, name)) {
    throw new KodyError("input", `The head of this pull request is ${inlineCode(name)}, which Kody never pushes to.`, {
      hint: "Open an issue for the change, so that it gets a branch and a pull request of its own.",
    });
  }
  // An earlier step, such as `syncFlow`, may have checked it out already.
  const { place } = checkout;
  const isOpen = place?.branch === name && place.remote === tip;
  if (!isOpen) checkout.open({ branch: name, commit: tip, remote: tip });
  const baseCommit = (isOpen && run.find(branchFact)?.baseCommit) || pr.mergeBase;
  const pull = { number: pr.number, url: pr.url, draft: pr.draft };
  return { name, tip, base: pr.base.ref, baseCommit, pull };
}
