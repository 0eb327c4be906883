import { z } from "zod";
import { type MergeOrder, mergePull } from "../../github/merging/merge.ts";
import { dequeue, lastRemoval } from "../../github/merging/queue.ts";
import { blocked, type MergeResult, mergeStanding, readStanding } from "../../github/merging/standing.ts";
import type { Services } from "../../services/services.ts";
import { DAY_MS, retention } from "../../store/keys.ts";
import { ruleWords } from "../../thread/wording/rules.ts";
import { mergeWords } from "../../thread/wording/steps/merging.ts";
import type { StepContext } from "../step.ts";
import { watchCommit } from "./wait-for-ci.ts";

const CATCH_UP_MS = 60_000;
const RECHECK_MS = 3000;
/** Far above the time limit that a queue sets for its own checks. */
const QUEUE_MS = DAY_MS;

export type MergeEnd = Exclude<MergeResult, { status: "queued" }>;

/** By run id: the pull requests that it put in a merge queue, where a `cancel` must reach them. */
const entryKind = { name: "merge-queue-entry:1", schema: z.array(z.number()), keptMs: retention.journal };

export async function queuedBy({ store }: Services, runId: string): Promise<number[]> {
  return (await store.records(entryKind).get(runId)) ?? [];
}

/** Those below it in a stack stay in the queue when it leaves, so they are noted too, unless someone else queued them. */
async function noteEntries({ github, services, durable }: StepContext, { number, along = [] }: MergeOrder) {
  const standings = await Promise.all(along.map((below) => readStanding(github, below)));
  const added = along.filter((_, index) => !standings[index]?.isInMergeQueue);
  await services.store
    .records(entryKind)
    .update(durable.runId, (known = []) => [...new Set([number, ...added, ...known])]);
}

const queuedKey = ({ durable }: StepContext, sha: string) => `queued ${sha} ${durable.retries}`;

/** Whether the commit has gone into the merge queue. From then on the queue alone decides. */
export function hasQueued(run: StepContext, sha: string): boolean {
  return run.durable.recall(queuedKey(run, sha), z.boolean()) === true;
}

/** Merges, or joins the base's merge queue and follows it to the end. */
export async function mergeWhenReady(run: StepContext, order: MergeOrder): Promise<MergeEnd> {
  const { github, durable, services } = run;
  const { number, sha } = order;
  if (!hasQueued(run, sha)) {
    const result = await mergePull(github, order, () => noteEntries(run, order));
    if (result.status !== "queued") return unlessBehind(run, order, result);
    await durable.once(queuedKey(run, sha), z.boolean(), () => true);
  }
  // The run signs up before it looks, so that no event falls between the two.
  await watchCommit(run, sha, "waiting");
  const wait = { kind: "ci", key: queuedKey(run, sha), label: mergeWords.inQueue(number) } as const;
  const end = await durable.waitFor<MergeEnd | "late">(
    { ...wait, timeoutMs: QUEUE_MS, recheckInMs: services.settings.sweepMs },
    () => queuesVerdict(run, order),
    "late",
  );
  await watchCommit(run, sha, "done");
  if (end !== "late") return end;
  for (const entry of new Set([number, ...(await queuedBy(services, durable.runId))])) await dequeue(github, entry);
  return blocked(mergeWords.queueTooSlow);
}

/** Just after CI has ended, GitHub can still call a pull request blocked. A block with no cause is given a minute. */
function unlessBehind({ durable }: StepContext, { number, sha }: MergeOrder, result: MergeEnd): Promise<MergeEnd> {
  const wait = { kind: "ci", key: `mergeable ${sha}`, label: ruleWords.catchingUp(number) } as const;
  const ifFinal = () => (result.status === "blocked" && result.mayPass ? undefined : result);
  return durable.waitFor({ ...wait, timeoutMs: CATCH_UP_MS, recheckInMs: RECHECK_MS }, ifFinal, result);
}

/** One that has left the queue is never put back: a person may have taken it out. */
async function queuesVerdict({ github }: StepContext, { number, sha }: MergeOrder): Promise<MergeEnd | undefined> {
  const standing = await mergeStanding(github, number, sha);
  if (standing?.status === "queued") return undefined;
  if (standing && standing.status !== "blocked") return standing;
  const removal = await lastRemoval(github, number);
  // It leaves the queue a moment before it shows as merged.
  if (removal && /^(already_)?merged?$/.test(removal.reason)) return undefined;
  return blocked(mergeWords.leftQueue(removal));
}
