import { attemptOutcomes, type ComparedAttempt } from "../../thread/wording/attempts.ts";

type Ranked = Pick<ComparedAttempt, "number" | "outcome" | "gates" | "tests">;

/** Those for which `measure` is least. */
export function least<T>(all: T[], measure: (each: T) => number): T[] {
  const best = Math.min(...all.map(measure));
  return all.filter((each) => measure(each) === best);
}

export function bestByGates<T extends Ranked>(attempts: T[]): T[] {
  const best = least(attempts, ({ outcome }) => attemptOutcomes.indexOf(outcome));
  // A gate that is red in an attempt that passed is red on the base too.
  return least(best, ({ outcome, gates }) => (outcome === "passed" ? 0 : gates.filter(({ passed }) => !passed).length));
}

/**
 * An attempt is out if it fails the tests of one that does not fail its own. Where two fail each other's, they disagree
 * on what is right, and no count of votes settles that: several attempts can share one mistake.
 */
export function bestByTests<T extends Ranked>(attempts: T[]): T[] {
  const fails = (one: T, author: T) => one.tests.some(({ of, verdict }) => of === author.number && verdict === "fails");
  const unbeaten = attempts.filter((one) => !attempts.some((other) => fails(one, other) && !fails(other, one)));
  return unbeaten.length > 0 ? unbeaten : attempts;
}
