import { posix } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { stoppedEarly } from "./findings.ts";
import { type Report, UNKNOWN_TOOL } from "./report.ts";

/** Fewer say only that something failed, and would say so of a new fault too. */
const LEAST_LINES = 3;
const byLauncher = /^([>$] |npm (error|ERR!)|make.*\*\*\*|ELIFECYCLE|yarn run |error Command failed|info Visit)/;

const linesWithoutTimes = (output: string) =>
  stripVTControlCharacters(output)
    .split("\n")
    .map((line) => line.trim().replace(/\b\d{1,9}(\.\d{1,9})? ?m?s(econds)?\b/g, "_"))
    .filter(Boolean);

/**
 * For a linter that no parser knows: its whole complaint as one finding, if the base has it line for line. It must name
 * no file that the change touches or the task speaks of.
 */
export function sameComplaint(
  output: string,
  { onBase, changedPaths, task }: { onBase: string; changedPaths: string[]; task: string },
): Report | undefined {
  const lines = linesWithoutTimes(output);
  const [text, own] = [lines.join("\n"), lines.filter((line) => !byLauncher.test(line))];
  if (own.length < LEAST_LINES || text !== linesWithoutTimes(onBase).join("\n")) return undefined;
  if (stoppedEarly.test(text) || /^\[\d+ characters left out\./m.test(text)) return undefined;
  const named = task.split(/[^\w./-]+/).flatMap((word) => /^.{0,200}\w\w\.[a-z]\w*/.exec(word)?.[0] ?? []);
  if ([...changedPaths, ...named].some((path) => text.includes(posix.basename(path)))) return undefined;
  return { of: "findings", tools: [UNKNOWN_TOOL], failed: own.slice(0, 1), passed: [], passedCount: 0, isWhole: true };
}
