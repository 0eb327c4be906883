import { z } from "zod";
import { hasCode, KodyError } from "../errors.ts";
import { defuseCommitMessage } from "../github/safe-text.ts";
import { issueSchema } from "../github/schemas.ts";
import { sections } from "../markdown.ts";
import type { Attempt, Position } from "../runner/attempt.ts";
import { waitForApproval } from "../runner/durable.ts";
import { Halt } from "../runner/halt.ts";
import { outsideTextFact } from "../steps/facts.ts";
import { createTrust, discussionSchema } from "../thread/discussion.ts";
import { updateTask } from "../thread/tasks.ts";
import { fitsInComment, showPatch } from "../thread/wording/endings.ts";
import { describeChanges } from "../thread/wording/pull-request.ts";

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

/** Makes the commit on the host. Its date is journalled, so a second attempt makes the very same one. */
export async function commitTree(
  attempt: Attempt,
  at: Position,
  work: { tree: string; parents: string[]; message: string },
): Promise<string> {
  const { journal, api, checkout } = attempt;
  const date = await journal.once({ ...at, key: `date ${work.tree}` }, z.string(), () => new Date().toISOString());
  const [store, author] = await Promise.all([checkout.store(), api.commitAuthor()]);
  return store.commit({ tree: work.tree, parents: work.parents, message: api.redact(work.message), author, date });
}

/** Whether someone pushed first, in which case nothing was pushed and `tip` is where the branch is now. */
type Pushed = { moved: false } | { moved: true; tip: string };

/** `shown` goes under the diff, for the person who approves an outsider's work. */
export async function pushCommit(attempt: Attempt, at: Position, commit: string, shown = ""): Promise<Pushed | Halt> {
  const { checkout, services, request } = attempt;
  const approval = await approveOutsideWork(attempt, at, commit, shown);
  if (approval instanceof Halt) return approval;
  try {
    await checkout.push(commit);
  } catch (error) {
    if (!hasCode(error, "branch-moved")) throw error;
    const tip = await tipAfterOthers(attempt);
    // An earlier attempt's push may have arrived, and been built on since.
    if (!(await (await checkout.store()).isAncestor(commit, tip))) return { moved: true, tip };
    checkout.pushed(commit);
  }
  if (request.task > 0) await updateTask(services, request, (task) => ({ ...task, pushed: commit }));
  return { moved: false };
}

/** A pushed branch runs the repository's CI with its secrets, so a maintainer first sees what a stranger could have steered. */
async function approveOutsideWork(attempt: Attempt, at: Position, commit: string, shown: string) {
  const { request, catalog, journal, checkout } = attempt;
  if (request.repo.private || !catalog.config.access.approveOutsideWork || !checkout.place) return undefined;
  if (!(await journal.once({ ...at, key: `steered ${commit}` }, z.boolean(), () => isSteered(attempt))))
    return undefined;
  const [store, from] = [await checkout.store(), checkout.place.remote ?? checkout.place.start];
  const [diff, changes] = await Promise.all([store.diff(from, commit), store.changes(from, commit)]);
  const why =
    "Text by someone without write access shaped this change, and a push runs this repository's CI with its secrets.";
  // Padding can push the part that matters past the cut.
  const cut =
    !fitsInComment(diff) &&
    sections(
      `> [!WARNING]\n> Only the start of this change fits here. Read all of it at ${attempt.runLink} before you approve.`,
      describeChanges(changes),
    );
  const shows = sections(why, shown, cut, showPatch("The change", diff).replace("<details>", "<details open>"));
  return waitForApproval(attempt, at, { key: commit, what: `the push of \`${commit.slice(0, 7)}\``, shows });
}

/** An outsider's issue also reaches a model that never loads it: through the plan, the summaries and the pull request. */
async function isSteered({ id, request, journal, services, api }: Attempt): Promise<boolean> {
  if (journal.all("step").some(({ gave }) => gave[outsideTextFact.name] === true)) return true;
  if (request.task === 0 || journal.all("agent").length === 0) return false;
  const thread = await services.store.runs.discussion(id, discussionSchema.nullable());
  if (thread?.subject.number === request.task) return !thread.trusted;
  return !(await createTrust(api)((await api.get(`issues/${request.task}`, issueSchema)).user));
}

/** New commits can be built on. A branch that lost commits, or is gone, is a person's decision, and Kody never undoes it. */
async function tipAfterOthers({ checkout }: Attempt): Promise<string> {
  const { branch = "", remote } = checkout.place ?? {};
  const ref = `refs/heads/${branch}`;
  const tip = (await checkout.mirror.fetch([ref]))[ref];
  if (tip && (!remote || (await checkout.mirror.isAncestor(remote, tip)))) return tip;
  const found = tip ? `was reset to \`${tip.slice(0, 7)}\`, which drops \`${remote?.slice(0, 7)}\`` : "was deleted";
  throw new KodyError(
    "branch-moved",
    `While Kody worked, the branch \`${branch}\` ${found}. Pushing would bring back what was removed, so nothing was pushed.`,
    {
      hint: "`@kody retry --fresh` starts again from the branch as it is now.",
    },
  );
}

/** Puts the run's commit and the branch's new tip together in the workspace, as a merge still to be committed. */
export async function integrate({ checkout, progress }: Attempt, commit: string, tip: string): Promise<void> {
  progress.notice(`Someone pushed \`${tip.slice(0, 7)}\` meanwhile, so Kody merged it in.`);
  if (!(await (await checkout.store()).isAncestor(tip, commit))) {
    await checkout.moveTo(commit);
    await checkout.merge(tip);
  }
  checkout.sawTip(tip);
}
