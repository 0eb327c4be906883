import { stripVTControlCharacters } from "node:util";
import { compiledRunners } from "./compiled.ts";
import { linters, parseFindings } from "./findings.ts";
import { javascriptRunners } from "./javascript.ts";
import { pythonRunners } from "./python.ts";
import { all, type Report, UNKNOWN_TOOL } from "./report.ts";

const runners = [...javascriptRunners, ...pythonRunners, ...compiledRunners];

/** No name is this long, and the patterns stay quick on a line that is not. */
const LONG_LINE = /^(.{1000}).+$/gm;

/** The sandbox cut the output, or coverage fell short, which fails a run whatever its tests did. */
const failsBesides =
  /^\[\d+ characters left out\.|Coverage for .* does not meet|coverage threshold for .* not met|Required test coverage .* not reached/m;

/** Reads a gate's output. Undefined if no parser knows it. */
export function readReport(raw: string): Report | undefined {
  const output = stripVTControlCharacters(raw).replaceAll("\r\n", "\n").replace(LONG_LINE, "$1");
  const parts = runners.flatMap(({ name, parse }) => {
    const tests = parse(output);
    return tests ? [{ name, ...tests }] : [];
  });
  const report: Report | undefined =
    parts.length === 0
      ? parseFindings(output)
      : {
          of: "tests",
          tools: parts.map(({ name }) => name),
          failed: parts.flatMap(({ failed }) => failed),
          passed: parts.flatMap(({ passed }) => passed),
          passedCount: parts.reduce((sum, { passedCount }) => sum + passedCount, 0),
          isWhole: parts.every(({ isWhole }) => isWhole),
        };
  // tox goes on to its next environment, whose failure may be in words that no parser knows.
  const hasOneCause = all(output, /^(?: {2}(\S+): FAIL code|ERROR: {3}(\S+): )/gm).length <= 1;
  return report && { ...report, isWhole: report.isWhole && hasOneCause && !failsBesides.test(output) };
}

/** Whether this command starts a tool that could have written the report. */
export function mayHaveWritten(command: string, report: Report): boolean {
  if (report.tools.includes(UNKNOWN_TOOL)) return false;
  if (report.of === "findings") return (report.tools.includes("tsc") ? /\btsc\b/ : linters).test(command);
  return runners.some(({ name, program }) => report.tools.includes(name) && program.test(command));
}
