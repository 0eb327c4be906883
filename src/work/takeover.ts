import { z } from "zod";
import { branchTip } from "../github/lookups.ts";
import { getPull } from "../github/pulls.ts";
import { pendingTakeover } from "../runner/attempt.ts";
import { Durable } from "../runner/durable.ts";
import { DAY_MS } from "../store/keys.ts";
import { attemptWords } from "../thread/wording/attempts.ts";
import { deliveryWords } from "../thread/wording/delivery.ts";
import { waitWords } from "../thread/wording/waits.ts";
import { checkedOutBranch } from "./branch.ts";
import { deliverCheckout } from "./deliver.ts";
import type { Work } from "./work.ts";

const HANDED_OVER_FOR_MS = 30 * DAY_MS;

/** Serves `@kody takeover`, if one is pending. Afterwards the agent goes on, even if it had already submitted. */
export async function serveTakeover(work: Work): Promise<void> {
  const { attempt } = work;
  const { journal } = attempt;
  const takeover = pendingTakeover(attempt);
  if (!takeover) return;
  const { leadingTrack } = work;
  if (leadingTrack !== undefined) {
    attempt.progress.notice(attemptWords.takenOver(leadingTrack));
    await work.adopt(leadingTrack);
  }
  await handOver(work, new Durable(attempt, { scope: "", step: `takeover ${takeover.id}` }), takeover.id);
  const scope = journal.all("agent").at(-1)?.scope;
  const [, parent = "", child] = scope?.match(/^(.*\/)?([^/]+)\/$/) ?? [];
  if (scope !== undefined && !(child && journal.finished(parent, child)))
    journal.append({ type: "rewound", scope, step: "agent" });
  journal.append({ type: "handed-back", mail: takeover.id });
}

/** Pushes the work so far, waits for `@kody resume`, then moves to the branch's new tip. */
export async function handOver(work: Work, durable: Durable, key: string): Promise<void> {
  const {
    checkout,
    attempt: { journal, github, progress },
  } = work;
  const comment = await durable.once("standing", z.string(), async () => {
    const replies = journal.all("agent").flatMap(({ entry }) => (entry.type === "replied" ? [entry.message] : []));
    return waitWords.handedOver(
      checkout.isWritable ? await pushUnchecked(work, durable) : undefined,
      replies,
      progress.current,
    );
  });
  await durable.waitForReply({
    kind: "takeover",
    key: `takeover ${key}`,
    label: waitWords.resume,
    comment,
    timeoutMs: HANDED_OVER_FOR_MS,
  });

  const { state } = checkout;
  if (!state || !checkout.isWritable) return;
  const { branch, base, fork } = state;
  const tip = fork ? (await getPull(github, fork.pull)).head.sha : await branchTip(github, branch);
  if (!tip && state.remote) throw deliveryWords.branchDeleted(state.branch);
  if (tip) checkout.open({ branch, commit: tip, remote: tip, base, fork });
}

/** Gives where the code stands, for the person who takes it. */
async function pushUnchecked(work: Work, durable: Durable): Promise<string> {
  const { checkout } = work;
  let heldBackPatch = "";
  const commit = await deliverCheckout(work, durable, checkedOutBranch(work), async (candidate) => {
    heldBackPatch = candidate.heldBackPatch;
    if (candidate.conflicted.length > 0) return undefined;
    return { candidate, message: "chore: hand over work in progress", shown: deliveryWords.unchecked };
  });
  if (!commit) return deliveryWords.handedOverInConflict(await checkout.patch());
  const { branch = "", fork } = checkout.state ?? {};
  return deliveryWords.handedOverAt(fork?.branch ?? branch, commit, heldBackPatch, fork?.pull);
}
