import { count, duration } from "../../figures.ts";
import type { Change } from "../../git/types.ts";
import { cut, defuseCommitMessage, fenced, inlineCode } from "../../github/safe-text.ts";
import type { TestChange } from "../../workspace/test-changes.ts";
import { baselineWords, type Comparison, isCleared } from "./baseline.ts";
import { bullets, collapsed, listNames, sections } from "./markdown.ts";
import { type Proof, proofWords } from "./proof.ts";
import { type NotChecked, uncheckedWords } from "./unchecked.ts";

/** GitHub takes 256 characters, and a draft's mark needs some. */
const TITLE_LIMIT = 240;
const COMMAND_LIMIT = 300;
const FILES_LISTED = 50;
const FAILURE_OUTPUT_LIMIT = 6000;
export const DRAFT_PREFIX = "[WIP] ";

interface GateOutcome {
  name: string;
  command: string;
  passed: boolean;
  timedOut: boolean;
  ms: number;
  output: string;
  rewrote?: string[] | undefined;
}

export interface GateReport {
  gates: GateOutcome[];
  redOnBase: GateOutcome[];
  compared?: Comparison[] | undefined;
  notChecked?: NotChecked[] | undefined;
  isUnchecked?: boolean | undefined;
  proofs?: Proof[] | undefined;
}

/** It becomes the subject of a squash commit, so it may mention nobody and close nothing. */
export function pullRequestTitle(worded: string): string {
  const whole = defuseCommitMessage(
    worded
      .replace(/\s+/g, " ")
      .trim()
      .replace(/^(\[WIP\]\s*|#\d+:\s*)+/i, ""),
  );
  return whole.length > TITLE_LIMIT ? `${cut(whole, TITLE_LIMIT - 1)}…` : whole;
}

export function describeChanges(changes: Change[]): string {
  const lines = changes.slice(0, FILES_LISTED).map(({ path, from, status, additions, deletions }) => {
    const what = from ? `${inlineCode(from)} → ${inlineCode(path)}` : inlineCode(path);
    return `${what}: ${status}, +${additions} −${deletions}`;
  });
  return bullets([
    ...lines,
    changes.length > FILES_LISTED && `and ${count(changes.length - FILES_LISTED, "more file")}`,
  ]);
}

/** A script on one line, as bash would take it. */
function oneLine(script: string): string {
  const lines = script.split("\n").map((line) => line.trim());
  return lines
    .filter((line) => line && !line.startsWith("#"))
    .map((line) =>
      /((^|; ?)(then|else|do)|^case .* in|[{(|&;\\])$/.test(line) ? line.replace(/ ?\\$/, "") : `${line};`,
    )
    .join(" ")
    .replace(/;$/, "");
}

/** `report` is undefined when the profile runs no gates. */
export function describeGates(report: GateReport | undefined): string {
  if (!report) return "Gates were not run.";
  const none = report.isUnchecked
    ? `⚠️ ${uncheckedWords.nothing} ${uncheckedWords.advice}`
    : report.gates.length === 0 && uncheckedWords.noneApply;
  const lines = report.gates.map(({ name, command, passed, timedOut, ms }) => {
    const isOld = isCleared(report.compared, name);
    const isRedOnBase = report.redOnBase.some((gate) => gate.name === name);
    const onBase = isOld ? ", only where the base fails too" : isRedOnBase ? ", and fails on the base too" : "";
    const result = passed ? "passed" : timedOut ? "timed out" : "failed";
    return `${passed ? "✅" : isOld ? "⚠️" : "❌"} **${name}** ${result} in ${duration(ms)}${onBase}: ${inlineCode(cut(oneLine(command), COMMAND_LIMIT))}`;
  });
  const rewrites = report.gates.map(
    ({ name, rewrote = [] }) =>
      rewrote.length > 0 &&
      `⚠️ **${name}** rewrote tracked files, which may be stale as committed: ${listPaths(rewrote)}`,
  );
  return sections(
    none,
    uncheckedWords.list(report.notChecked),
    lines.length > 0 && report.notChecked?.length && "**Checked:**",
    bullets([...lines, ...rewrites]),
    ...(report.compared ?? []).filter(({ verdict }) => verdict === "old").map(baselineWords.oldFailures),
    proofWords.tests(report.proofs),
  );
}

function listPaths(paths: string[]): string {
  return paths.slice(0, 20).map(inlineCode).join(", ") + (paths.length > 20 ? ` and ${paths.length - 20} more` : "");
}

export function describeFailures(report: GateReport | undefined): string {
  const failed = report?.gates.filter((gate) => !gate.passed) ?? [];
  const share = Math.floor(FAILURE_OUTPUT_LIMIT / Math.max(1, failed.length));
  return sections(
    ...failed.map(({ name, output }) => collapsed(`Output of ${name}`, fenced(output.slice(-share) || "(no output)"))),
  );
}

/** Green gates prove less when the change also touched what they run, so a reviewer is told. */
export function describeRisks(
  changes: Change[],
  tests: TestChange[],
  steersGates: (path: string) => boolean,
  scratch: string[] = [],
): string {
  const list = (found: Change[]) => listPaths(found.map(({ from, path }) => from ?? path));
  const marks = { changed: "", lost: " (tests are gone)", skipped: " (tests are skipped)" };
  const testFiles = tests.slice(0, 20).map(({ path, how }) => inlineCode(path) + marks[how]);
  const more = tests.length > 20 ? ` and ${tests.length - 20} more` : "";
  const scripts = changes.filter(({ path, from }) => steersGates(path) || (from !== undefined && steersGates(from)));
  // Not as a list, which Markdown would join to the one before it.
  return sections(
    tests.length > 0 && `⚠️ Changes existing tests: ${testFiles.join(", ")}${more}`,
    scripts.length > 0 && `⚠️ Changes the gates' own scripts or settings: ${list(scripts)}`,
    scratch.length > 0 && proofWords.scratch(scratch),
  );
}

export function describeHeldBack(heldBack: { path: string; reason: string }[]): string {
  const lines = heldBack.slice(0, FILES_LISTED).map(({ path, reason }) => `${inlineCode(path)}: ${reason}`);
  const workflows =
    heldBack.some(({ path }) => path.startsWith(".github/workflows/")) &&
    "To let Kody push workflows, give the App the `workflows` permission and list them under `allowPaths` in kody.config.json.";
  return sections("These changes were held back and not pushed:", bullets(lines), workflows);
}

/** Why the checks do not pass, as one sentence of Markdown. Undefined if they do. */
export function shortfall(
  checks: (GateReport & { conflicted: string[]; stale: string[]; missingTests: { expected: string }[] }) | undefined,
) {
  if (!checks) return undefined;
  const { gates, compared = [], missingTests, conflicted, stale } = checks;
  const names = (some: GateOutcome[]) => listNames(some.map(({ name }) => name));
  const failed = gates.filter(({ name, passed }) => !passed && !isCleared(compared, name));
  const redOnBase = checks.redOnBase.filter(({ name }) => !isCleared(compared, name));
  const reasons = [
    conflicted.length > 0 && `Conflicts remain in ${listNames(conflicted)}.`,
    missingTests.length > 0 &&
      `Required tests are missing: ${listNames(missingTests.map(({ expected }) => expected))}.`,
    stale.length > 0 && `Generated files are stale: ${listNames(stale)}.`,
    failed.length > 0 && `Gates failed: ${names(failed)}.`,
    redOnBase.length > 0 && `The base is red too: it fails ${names(redOnBase)} without this change.`,
    ...compared.map(baselineWords.whyNotCleared),
  ];
  return reasons.filter(Boolean).join(" ") || undefined;
}

/** Why the work is not ready. Work that no gate could judge is pushed like green work, but never passes for it. */
export function whyNotReady(checks: Parameters<typeof shortfall>[0]): string | undefined {
  return shortfall(checks) ?? (checks?.isUnchecked ? uncheckedWords.nothing : undefined);
}
