import { z } from "zod";
import { count } from "../../figures.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { bullets, collapsed, listNames } from "./markdown.ts";

const SHOWN_OPEN = 10;
const LIST_LIMIT = 4000;

/** How a gate that fails on a change compares with the base. Only `old` leaves the change ready. */
export const comparisonSchema = z.object({
  gate: z.string(),
  /** `failures` are some of each. */
  of: z.enum(["tests", "findings", "failures"]),
  verdict: z.enum(["old", "new", "missing", "task", "most", "stopped", "blocked", "incomparable"]),
  /** The first of the tests or findings that the verdict is about, or the line that tells what blocks the gate. */
  names: z.array(z.string()),
  count: z.number(),
  flaky: z.array(z.string()).optional(),
});

export type Comparison = z.infer<typeof comparisonSchema>;

export const isCleared = (compared: Comparison[] | undefined, name: string) =>
  compared?.some(({ gate, verdict }) => gate === name && verdict === "old") ?? false;

const amount = ({ of, count: total }: Comparison) =>
  count(total, { tests: "failing test", findings: "finding", failures: "failure" }[of]);

export const baselineWords = {
  narrowed: (gate: string) =>
    `All of \`${gate}\` takes longer than its limit, on the base too, so Kody ran only the tests of what changed`,

  /** Names the failures that were there before. */
  oldFailures(comparison: Comparison): string {
    const { gate, names, flaky = [] } = comparison;
    let room = LIST_LIMIT;
    const shown = names.filter((name) => {
      room -= name.length;
      return room >= 0;
    });
    const list = bullets([
      ...shown.map((name) => inlineCode(name) + (flaky.includes(name) ? " (flaky, on the base too)" : "")),
      comparison.count > shown.length && `and ${comparison.count - shown.length} more`,
    ]);
    const heading = `${inlineCode(gate)} has ${amount(comparison)} that the base has too, and no new one:`;
    return shown.length > SHOWN_OPEN ? `${heading}\n\n${collapsed("Which", list)}` : `${heading}\n\n${list}`;
  },

  /** Why failing on the base too does not clear a gate. */
  whyNotCleared(comparison: Comparison): string | undefined {
    const [gate, names] = [inlineCode(comparison.gate), listNames(comparison.names.slice(0, 5))];
    return {
      old: undefined,
      new: `${gate} has ${amount(comparison)} that the base has not: ${names}.`,
      missing: `${gate} no longer runs ${count(comparison.count, "test")} of the base${names && `: ${names}`}.`,
      task: `The task seems to be about what still fails in ${gate}: ${names}.`,
      most: `Half or more of the tests in ${gate} fail, so the rest prove too little.`,
      stopped: `${gate} stops at its old failures, so ${names} may never have run.`,
      blocked: `${gate} cannot run in Kody's sandbox, where it says ${names}. \`@kody setup\` can work out what it needs.`,
      incomparable: `The failures of ${gate} cannot be compared one by one.`,
    }[comparison.verdict];
  },
};
