import { setTimeout as delay } from "node:timers/promises";
import { z } from "zod";
import { statusOf } from "../failure.ts";
import type { RepoApi } from "../repo-api.ts";
import { parseAnswer } from "../transport.ts";
import { enqueue } from "./queue.ts";
import { stackOf } from "./stacks.ts";
import { askStanding, blocked, type MergeResult, mergeStanding, notYet } from "./standing.ts";

export type MergeMethod = "merge" | "squash" | "rebase";

export interface MergeOrder {
  number: number;
  sha: string;
  prefer: MergeMethod[];
  /** The pull requests below it in a stack that may be merged along with it. */
  along?: number[];
}

type Attempt = Extract<MergeResult, { status: "merged" | "queued" }> | { refusal: string };

const LONGEST_PAUSE_MS = 5000;

const backgroundSchema = z.object({
  status: z.string(),
  details: z.object({ message: z.string(), uuid: z.string().optional(), sha: z.string().optional() }),
});

const settingsSchema = z.object({
  allow_merge_commit: z.boolean().default(true),
  allow_squash_merge: z.boolean().default(true),
  allow_rebase_merge: z.boolean().default(true),
});

/**
 * Merges exactly `sha`, by the first method that the repository allows; those left out of `prefer` come last. Where
 * the base has a merge queue it joins that, after `beforeQueue`. It is safe to repeat. It does not judge checks that
 * are not required: wait for CI first.
 */
export async function mergePull(api: RepoApi, order: MergeOrder, beforeQueue = async () => {}): Promise<MergeResult> {
  const { number, sha, prefer, along = [] } = order;
  const [{ pull, result: before }, methods, stack] = await Promise.all([
    askStanding(api, number, sha),
    allowedMethods(api, prefer),
    stackOf(api, number),
  ]);
  // A queue can itself show as a block with no cause, and it names any real one when it refuses.
  if (before && !(pull.isMergeQueueEnabled && before.status === "blocked" && before.mayPass)) return before;
  if (stack?.below.some((other) => !along.includes(other.number)))
    return blocked("It is part of a stack, and merging it would merge the pull requests below it.");
  // Only GitHub knows whether the branch at the bottom of a stack has a queue.
  if (stack || pull.isMergeQueueEnabled) await beforeQueue();
  if (!stack && pull.isMergeQueueEnabled) {
    const refusal = await enqueue(api, pull.id, sha);
    if (!refusal) return { status: "queued" };
    const after = await mergeStanding(api, number, sha);
    return after && after.status !== "blocked" ? after : blocked(`The merge queue refused it: ${refusal}`, "unknown");
  }

  let refusal = "The repository allows no way of merging.";
  for (const merge_method of methods) {
    const attempt = await (stack ? mergeInStack : mergeAlone)(api, number, { sha, merge_method }).catch(asRefusal);
    if ("status" in attempt) return attempt;
    // A first try may have arrived although its answer did not.
    const after = await mergeStanding(api, number, sha);
    if (after) return after;
    refusal = attempt.refusal;
    if (/with 409|base branch was modified/i.test(refusal)) throw notYet(refusal);
    // A branch's rules can rule out a method that the repository allows.
    if (!/not allowed|be rebased|merge commits/i.test(refusal)) break;
  }
  return blocked(refusal, /approving review/i.test(refusal) ? "review" : undefined);
}

function asRefusal(error: Error): Attempt {
  if (![400, 405, 409].includes(statusOf(error) ?? 0)) throw error;
  return { refusal: error.message };
}

async function mergeAlone(api: RepoApi, number: number, merge: object): Promise<Attempt> {
  const path = `pulls/${number}/merge`;
  const { sha } = parseAnswer(z.object({ sha: z.string() }), await api.send("PUT", path, merge), path);
  return { status: "merged", commit: sha };
}

/** A stack can be merged only in the background, and that takes along every open pull request below this one. */
async function mergeInStack(api: RepoApi, number: number, merge: object): Promise<Attempt> {
  const path = `pulls/${number}/merge-async`;
  const started = await api.send("PUT", path, { ...merge, merge_action: "default" });
  let { status, details } = parseAnswer(backgroundSchema, started, path);
  for (let waitMs = 100; status === "pending"; waitMs *= 2) {
    if (waitMs > LONGEST_PAUSE_MS) throw notYet(`GitHub is still merging #${number}.`);
    await delay(waitMs);
    ({ status, details } = await api.get(`${path}/${details.uuid}`, backgroundSchema));
  }
  if (status === "enqueued") return { status: "queued" };
  return status === "merged" && details.sha ? { status, commit: details.sha } : { refusal: details.message };
}

async function allowedMethods(api: RepoApi, prefer: MergeMethod[]): Promise<MergeMethod[]> {
  const settings = await api.get("", settingsSchema);
  const allows = {
    merge: settings.allow_merge_commit,
    squash: settings.allow_squash_merge,
    rebase: settings.allow_rebase_merge,
  };
  return [...new Set<MergeMethod>([...prefer, "merge", "squash", "rebase"])].filter((method) => allows[method]);
}
