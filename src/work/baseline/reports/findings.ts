import type { Report } from "./report.ts";

/** A formatter names only the file, so its finding says nothing of a file that has changed. */
export const UNFORMATTED = "is not formatted";

/** Stands before the second pass of Clippy in a listing run, in which no lint stops the crates that follow. */
export const CLIPPY_MARK = "kody: every lint, as a warning";

/** Stands before golangci-lint's output in a listing run, in which it keeps no finding back. */
export const UNCAPPED_MARK = "kody: every finding";

export const linters =
  /\b(eslint|xo|standard|biome|oxlint|tsd|(vue-)?tsc|prettier|ruff|flake8|pylint|mypy|pyright|black|clippy|go vet|staticcheck|golangci-lint)\b/;

const FILE = String.raw`(?<file>[^\s:(]+\.\w+)`;

const oneLine = [
  String.raw`^${FILE}\(\d+,\d+\): (?<message>error .+)`,
  String.raw`^\s*${FILE}:\d+(?::\d+)?(?::| -) (?!note: )(?<message>.+)`,
  String.raw`^::(?:error|warning) .*?file=(?<file>[^,]+),.*?::(?:\S+:\d+:\d+: )?(?<message>.+)`,
  String.raw`^${FILE}(?::\d+:\d+)? (?:format|(?<message>[\w/]+))(?: +FIXABLE)? +━+$`,
  String.raw`^(?:\[warn\]|[Ww]ould reformat:?) ${FILE}$`,
].map((pattern) => new RegExp(pattern));

/** The tool gave up before it had seen everything, or kept findings back. */
export const stoppedEarly =
  /errors prevented further checking|^Diagnostics not shown: | parse ━|error TS(1\d{3}|[56]0\d\d|2688|18003):|^error\[E\d+\]|\(typecheck\)$|^vet: |Traceback \(most/m;

/** Linters' and type checkers' findings, each as its file and message. Line numbers move with every edit. */
export function parseFindings(whole: string): Report | undefined {
  const output = whole.split(`\n${CLIPPY_MARK}\n`).at(-1) ?? "";
  const [failed, otherTrouble] = [[] as string[], new Set<string>()];
  const add = (file: string, message: string) =>
    failed.push(
      `${file.replace(/^(\/workspace|\.)\//, "")}: ${message
        .replace(/\s+/g, " ")
        .replace(/\bline \d+/g, "line N")
        .replace(/\b\d+ occurrences/, "N occurrences")
        .trim()}`,
    );
  const lines = output.split("\n");
  let heading = "";
  for (const [index, line] of lines.entries()) {
    const found = oneLine.map((pattern) => pattern.exec(line)?.groups).find(Boolean);
    // ESLint lists findings under their file. Ruff and Rust point at the file on the next line.
    const [, listed] = /^ +\d+:\d+ +((?:error|warning) .+)/.exec(line) ?? [];
    const [, pointedAt] = /^ *--> (\S+?):\d+:\d+$/.exec(lines[index + 1] ?? "") ?? [];
    if (/^\S+\.\w+$/.test(line)) heading = line;
    if (listed) add(heading, listed);
    else if (pointedAt) {
      if (!/^(note|help)\b/.test(line)) add(pointedAt, line.startsWith("unformatted:") ? UNFORMATTED : line);
    } else if (found?.file) add(found.file, found.message ?? UNFORMATTED);
    else if (/error|fail|warn|would|✖|×/i.test(line) && !/^[\s\d>]*[|│=]|fixable|generated \d+ warn/.test(line))
      otherTrouble.add(line.replace(/\d+/g, "").replace(/s\b/g, "").trim().slice(0, 200));
  }
  if (failed.length === 0) return undefined;
  const isWhole = !stoppedEarly.test(output) && !/^error: could not compile/m.test(output) && !isCapped(failed, output);
  const tools = failed.some((finding) => /: error TS\d+: /.test(finding)) ? ["tsc"] : [];
  return { of: "findings", tools, failed, passed: [], passedCount: 0, isWhole, otherTrouble: [...otherTrouble] };
}

/** golangci-lint shows no more than three findings with one text, and fifty of one linter. */
function isCapped(findings: string[], output: string): boolean {
  if (output.includes(`${UNCAPPED_MARK}\n`)) return false;
  const texts = findings
    .filter((finding) => /\.go: .* \(\w+\)$/.test(finding))
    .map((finding) => finding.replace(/^\S+ /, ""));
  return texts.length >= 50 || texts.some((text) => texts.filter((other) => other === text).length >= 3);
}
