import { z } from "zod";
import { failure } from "../../errors.ts";
import { count, dollars } from "../../figures.ts";
import { inlineCode } from "../../github/safe-text.ts";

/** How an attempt ended, best first. */
export const attemptOutcomes = ["passed", "failed", "unchanged", "blocked", "stopped"] as const;

export const crossVerdictSchema = z.enum(["passes", "fails", "cannot load", "unknown"]);
export type CrossVerdict = z.infer<typeof crossVerdictSchema>;

const comparedAttemptSchema = z.object({
  number: z.number(),
  outcome: z.enum(attemptOutcomes),
  /** The agent's own, or what stopped it. */
  summary: z.string(),
  gates: z.array(z.object({ name: z.string(), passed: z.boolean() })),
  /** How it fares in the new tests of the attempt `of`. */
  tests: z.array(z.object({ of: z.number(), verdict: crossVerdictSchema })),
  turns: z.number(),
  usd: z.number(),
  patch: z.string(),
});

export const comparedSchema = z.object({
  attempts: z.array(comparedAttemptSchema),
  /** What settled the choice. */
  by: z.enum(["gates", "tests", "review", "size", "order"]),
  review: z.object({ reason: z.string(), usd: z.number() }).optional(),
});

export type ComparedAttempt = z.infer<typeof comparedAttemptSchema>;
export type Compared = z.infer<typeof comparedSchema>;

export const grounds: Record<Compared["by"], string> = {
  gates: "it did best in the gates",
  tests: "it did best in the others' new tests",
  review: "the gates and tests left a tie, and a reviewing model preferred it",
  size: "the gates and tests left a tie, no reviewing model answered, and it is the smallest change of those that passed the most tests",
  order: "the best attempts came to the same",
};

export const attemptWords = {
  chosen({ attempts, by, review }: Compared, chosen: number): string {
    const each = attempts.map(
      ({ number, outcome, turns, usd }) => `${number} ${outcome} (${count(turns, "turn")}, ${dollars(usd)})`,
    );
    const ofReview = review ? `; the review cost ${dollars(review.usd)}` : "";
    return `Attempt ${chosen} of ${attempts.length} was chosen: ${grounds[by]}. Attempts: ${each.join(", ")}${ofReview}.`;
  },
  takenOver: (chosen: number) => `The takeover ends the other attempts. This is attempt ${chosen}.`,
  notForCommand: (command: string) =>
    failure(
      "input",
      `${inlineCode(command)} does not take \`--attempts\`: only changes that the gates check can be ranked.`,
      "Leave the flag out.",
    ),
};

const otherwise = "`@kody retry --fresh` starts anew.";

export const rewindWords = {
  wentBack: ({ turn, chosen }: { turn: number; chosen?: number | undefined }) =>
    `Went back to before turn ${turn}${chosen ? `, and on with attempt ${chosen}` : ""}.`,
  noSuchTurn: (turn: number, turns: number) =>
    failure(
      "input",
      turns === 0 ? "This run has had no turn." : `There is no turn ${turn}: this run has had ${count(turns, "turn")}.`,
      turns === 0 ? otherwise : "The transcript on the run's page numbers them.",
    ),
  ofReviewer: (turn: number) =>
    failure("input", `Turn ${turn} is of the model that compared the attempts.`, "Name a turn of one of the attempts."),
  filesGone: (turn: number, nearest: number[]) =>
    failure(
      "input",
      `The files of turn ${turn} are no longer kept, since this run's checkpoints were large.`,
      nearest.length > 0 ? `The nearest that can be gone back to: turn ${nearest.join(" and turn ")}.` : otherwise,
    ),
  builtOn: (turn: number) =>
    failure(
      "input",
      `Since turn ${turn}, the run has taken in other commits and pushed. Going back could undo them.`,
      "Give a new command that says what to change.",
    ),
  alone: () =>
    failure("input", "`--from-turn` goes with none of `--fresh`, `--from` and `--attempts`.", "Give one of them."),
  journalGone: () => failure("input", "There is no run here whose turns are still kept.", otherwise),
};
