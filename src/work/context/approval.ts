import { z } from "zod";
import type { Durable } from "../../runner/durable.ts";
import { runLink } from "../../services/services.ts";
import { approvalWords, EXPLANATION_LIMIT } from "../../thread/wording/approval.ts";
import type { Work } from "../work.ts";
import { asksApproval, isSteered, recordApproval } from "./outside.ts";

/** What a person who must approve a push reads besides its diff. */
export interface Shown {
  /** What is known of the gates. */
  shown: string;
  /** The agent's own account of the change. */
  explanation?: { title: string; text: string } | undefined;
}

/** A pushed branch runs the repository's CI with its secrets, so a maintainer first sees what a stranger could have steered. */
export async function approveOutsideWork(work: Work, durable: Durable, commit: string, { shown, explanation }: Shown) {
  const { attempt } = work;
  const { state } = work.checkout;
  if (!asksApproval(attempt) || !state) return;
  // A takeover is served outside the profile whose agent it stops.
  if (
    !(await durable.once(`steered ${commit}`, z.boolean(), () =>
      isSteered(attempt, { scope: durable.at.scope || undefined }),
    ))
  )
    return;
  const [store, from] = [await work.store(), state.remote ?? state.start];
  const [diff, changes] = await Promise.all([store.diff(from, commit), store.changes(from, commit)]);
  const link = runLink(attempt.services, attempt.id);
  const key = `explained ${commit}`;
  // An approval that was asked for without the explanation, by an earlier version, does not cover it.
  const isShown = await durable.once(
    key,
    z.boolean(),
    () => !durable.recall(`since approve ${commit} 0 0`, z.number()),
  );
  await durable.waitForApproval({
    key: commit,
    ...approvalWords.push({ branch: state.branch, diff, changes, shown, explanation, link }),
  });
  if (isShown && explanation && explanation.text.length <= EXPLANATION_LIMIT)
    await durable.once(`recorded ${commit}`, z.unknown(), () => recordApproval(attempt, explanation));
}
