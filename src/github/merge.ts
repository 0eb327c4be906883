import { setTimeout as delay } from "node:timers/promises";
import { z } from "zod";
import { statusOf } from "./failure.ts";
import { blocked, type MergeResult, mergeStanding, notYet } from "./merge-standing.ts";
import type { RepoApi } from "./repo-api.ts";
import { parseAnswer } from "./transport.ts";

export type MergeMethod = "merge" | "squash" | "rebase";

type Merge = { sha: string; merge_method: MergeMethod };
type Attempt = { commit: string } | { refusal: string };

const LONGEST_PAUSE_MS = 5000;

const baseSchema = z.object({ base: z.object({ ref: z.string() }) });
const stackedSchema = baseSchema.extend({ stack: baseSchema.nullish() });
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
 * Merges exactly `sha`, by the first method that the repository allows; those left out of `prefer` come last. It is
 * safe to repeat. It does not judge checks that are not required: wait for CI first.
 */
export async function mergePull(
  api: RepoApi,
  { number, sha, prefer }: { number: number; sha: string; prefer: MergeMethod[] },
): Promise<MergeResult> {
  const [before, methods] = await Promise.all([mergeStanding(api, number, sha), allowedMethods(api, prefer)]);
  if (before) return before;

  let refusal = "The repository allows no way of merging.";
  for (const merge_method of methods) {
    const attempt = await tryMerge(api, number, { sha, merge_method });
    if ("commit" in attempt) return { status: "merged", commit: attempt.commit };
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

async function tryMerge(api: RepoApi, number: number, merge: Merge): Promise<Attempt> {
  const path = `pulls/${number}/merge`;
  const directly = async () => ({
    commit: parseAnswer(z.object({ sha: z.string() }), await api.send("PUT", path, merge), path).sha,
  });
  return directly()
    .catch((error) => {
      if (statusOf(error) === 403 && /stacked/i.test(error.message)) return mergeInStack(api, number, merge);
      throw error;
    })
    .catch((error) => {
      if (![400, 405, 409].includes(statusOf(error) ?? 0)) throw error;
      return { refusal: error.message };
    });
}

/** A stack can be merged only in the background, and that takes along every open pull request below this one. */
async function mergeInStack(api: RepoApi, number: number, merge: Merge): Promise<Attempt> {
  const { base, stack } = await api.get(`pulls/${number}`, stackedSchema);
  if (stack && stack.base.ref !== base.ref)
    return {
      refusal: "It is part of a stack, and merging it would merge the pull requests below it. Merge those first.",
    };
  const path = `pulls/${number}/merge-async`;
  const started = await api.send("PUT", path, { ...merge, merge_action: "direct_merge" });
  let { status, details } = parseAnswer(backgroundSchema, started, path);
  for (let waitMs = 100; status === "pending"; waitMs *= 2) {
    if (waitMs > LONGEST_PAUSE_MS) throw notYet(`GitHub is still merging #${number}.`);
    await delay(waitMs);
    ({ status, details } = await api.get(`${path}/${details.uuid}`, backgroundSchema));
  }
  return status === "merged" && details.sha ? { commit: details.sha } : { refusal: details.message };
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
