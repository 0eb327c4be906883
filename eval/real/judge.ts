import { quote } from "../../src/shell.ts";
import { readReport } from "../../src/work/baseline/reports/index.ts";
import type { GateResult } from "../../src/workspace/types.ts";
import type { FixTask, ReviewTask } from "./tasks.ts";

/** How far from a fault a comment may stand and still be about it. */
const NEAR_LINES = 3;

export function testCommand({ test_command }: FixTask, testFiles: string[]): string {
  const modules = testFiles.filter((path) => path.endsWith(".py"));
  return test_command ?? `python -m pytest -rA ${modules.map(quote).join(" ")}`;
}

/** What stands against calling the task resolved. With no tests named, the command's exit code decides. */
export function failedTests(task: FixTask, { name, passed, output }: GateResult): string[] {
  if (task.FAIL_TO_PASS.length === 0) return passed ? [] : [name];
  const report = readReport(output);
  // SWE-bench cuts a test's name at its first space, and has no file in those of some projects.
  const spellings = (tests: string[] = []) =>
    new Set(tests.flatMap((test) => [test, test.split(" ")[0], test.split("::").at(-1)]));
  const [green, red] = [spellings(report?.passed), spellings(report?.failed)];
  return [
    ...task.FAIL_TO_PASS.filter((test) => red.has(test) || !green.has(test)),
    ...task.PASS_TO_PASS.filter((test) => red.has(test)),
  ];
}

interface Comment {
  path: string;
  line?: number | null;
  start_line?: number | null;
}

/** This goes by place alone. Whether a comment names the fault is for a reader of the transcript to say. */
export function missedFaults({ faults }: ReviewTask, comments: Comment[]): ReviewTask["faults"] {
  return faults.filter(({ path, line: first, end_line: last = first }) => {
    const isNear = ({ line, start_line }: Comment) =>
      !!line && (start_line ?? line) <= last + NEAR_LINES && line >= first - NEAR_LINES;
    return !comments.some((comment) => comment.path === path && isNear(comment));
  });
}
