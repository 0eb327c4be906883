import { z } from "zod";
import { count } from "../../figures.ts";
import { cut, inlineCode } from "../../github/safe-text.ts";
import { bullets, collapsed, listNames, sections } from "./markdown.ts";

const SHOWN_OPEN = 8;
const LIST_LIMIT = 5000;

/** In the order in which a reviewer should hear of them. */
const verdicts = ["passes", "not run", "unknown", "cannot load", "fails"] as const;

/** What became of a new or changed test on the base. */
export const proofSchema = z.object({
  paths: z.array(z.string()),
  /** Absent for a whole file. */
  name: z.string().optional(),
  /** Given if the runner names no tests, so that the verdict is on all of this command. */
  command: z.string().optional(),
  verdict: z.enum(verdicts),
});

export type Proof = z.infer<typeof proofSchema>;
export type Verdict = Proof["verdict"];

const words: Record<Verdict, [mark: string, ofOne: string, ofMany: string]> = {
  passes: ["⚠️", "passes without the change", "pass without the change"],
  "not run": ["⚠️", "was not seen to run in any gate", "were not seen to run"],
  unknown: ["❔", "gave no result on the base", "gave no result on the base"],
  "cannot load": ["☑️", "fails without the change, but only by not compiling or loading", "do not load without it"],
  fails: ["✅", "fails without the change", "fail without the change"],
};

function describeProof({ paths, name, command, verdict }: Proof): string {
  const [mark, what] = words[verdict];
  if (command) return `${mark} With the new ${listNames(paths)}, ${inlineCode(cut(command, 200))} ${what}`;
  return `${mark} ${name ? `${inlineCode(name)} in ` : ""}${listNames(paths)} ${what}`;
}

function list(proofs: Proof[]): string {
  let room = LIST_LIMIT;
  const lines = proofs.map(describeProof).filter(({ length }) => {
    room -= length;
    return room >= 0;
  });
  return bullets([...lines, lines.length < proofs.length && `and ${proofs.length - lines.length} more`]);
}

export const proofWords = {
  tests(proofs: Proof[] = []): string {
    if (proofs.length === 0) return "";
    const sorted = verdicts.flatMap((verdict) => proofs.filter((proof) => proof.verdict === verdict));
    const heading = "**New and changed tests**, run against the base:";
    if (proofs.length <= SHOWN_OPEN) return sections(heading, list(sorted));
    const tally = verdicts.flatMap((verdict) => {
      const amount = proofs.filter((proof) => proof.verdict === verdict).length;
      const [mark, ofOne, ofMany] = words[verdict];
      return amount > 0 ? `${mark} ${count(amount, "test")} ${amount === 1 ? ofOne : ofMany}` : [];
    });
    return sections(heading, bullets(tally), collapsed("Which", list(sorted)));
  },
  list,
  scratch: (paths: string[]) => `⚠️ Adds what looks like scratch or build output: ${listNames(paths)}`,

  alreadyClosedBy: (pulls: string[]) => ({
    what: "a second pull request for this issue",
    shows: `${pulls.join(", ")} ${pulls.length === 1 ? "is open and already closes" : "are open and already close"} it. Kody has not started, and has spent nothing.`,
  }),
};
