import { z } from "zod";
import { listNames, sections } from "../../thread/wording/markdown.ts";
import { proofWords } from "../../thread/wording/proof.ts";
import type { Checks } from "../../work/gates.ts";
import type { Candidate } from "../../workspace/types.ts";

/** What a reviewer would object to, by kind. None keeps work back, and the agent hears of each kind once. */
export const remarksSchema = z.partialRecord(z.enum(["tests", "scratch"]), z.string());

export type Remarks = z.infer<typeof remarksSchema>;

/** Only on the files of this run: an earlier one has heard of the others. */
export function remarksOn({ proofs = [] }: Checks, { changes }: Candidate, scratch: string[]): Remarks {
  const isOwn = (path: string) => changes.some((change) => change.path === path);
  const idle = proofs.filter(({ verdict, paths }) => ["passes", "not run"].includes(verdict) && paths.some(isOwn));
  return {
    ...(idle.length > 0 && {
      tests: sections(
        "Kody ran your new and changed tests against the code as it was before the change. These prove nothing about it:",
        proofWords.list(idle),
        "If one is meant to show the change, make it run, and fail on the old code. If it guards behaviour that must stay the same, keep it.",
      ),
    }),
    ...(scratch.length > 0 && {
      scratch: `These new files look like scratch or build output: ${listNames(scratch)}. Delete those that the project should not keep.`,
    }),
  };
}
