import { posix } from "node:path";
import { stripVTControlCharacters } from "node:util";
import type { Report } from "./report.ts";

/** Fewer say only that something failed, and would say so of a new fault too. */
const LEAST_LINES = 3;

/** Without times, and without the lines in which a package manager repeats the command. */
const linesOf = (output: string) =>
  stripVTControlCharacters(output)
    .split("\n")
    .map((line) => line.trim().replace(/\b\d{1,9}(\.\d{1,9})? ?m?s(econds)?\b/g, "_"))
    .filter((line) => line && !/^([>$] |npm (error|ERR!)|make.*\*\*\*|ELIFECYCLE)/.test(line));

/**
 * For a check that no parser knows: its whole complaint as one finding, if that is the same on the base line for line
 * and names no file that has changed.
 */
export function sameComplaint(output: string, onBase: string, changedPaths: string[]): Report | undefined {
  const lines = linesOf(output);
  const text = lines.join("\n");
  if (lines.length < LEAST_LINES || text !== linesOf(onBase).join("\n")) return undefined;
  if (/^\[\d+ characters left out\./m.test(text)) return undefined;
  if (changedPaths.some((path) => text.includes(posix.basename(path)))) return undefined;
  return { of: "findings", tools: [], failed: lines.slice(0, 1), passed: [], passedCount: 0, isWhole: true };
}
