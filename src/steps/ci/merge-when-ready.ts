import { mergePull } from "../../github/merge.ts";
import type { MergeResult } from "../../github/merge-standing.ts";
import { ruleWords } from "../../thread/wording/rules.ts";
import type { StepContext } from "../step.ts";

const CATCH_UP_MS = 60_000;
const RECHECK_MS = 3000;

/** Just after CI has ended, GitHub can still call a pull request blocked. A block with no cause is given a minute. */
export async function mergeWhenReady(run: StepContext, merge: Parameters<typeof mergePull>[1]): Promise<MergeResult> {
  const result = await mergePull(run.github, merge);
  const wait = { kind: "ci", key: `mergeable ${merge.sha}`, label: ruleWords.catchingUp(merge.number) } as const;
  const ifFinal = () => (result.status === "blocked" && result.mayPass ? undefined : result);
  return run.durable.waitFor({ ...wait, timeoutMs: CATCH_UP_MS, recheckInMs: RECHECK_MS }, ifFinal, result);
}
