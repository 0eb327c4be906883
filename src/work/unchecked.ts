import { stripVTControlCharacters } from "node:util";
import { repoConfigFile } from "../config/repo-config.ts";
import { prepares, touches } from "../environment/affected.ts";
import { describeOrigin } from "../environment/describe.ts";
import { type Gate, isStaticCheck } from "../environment/types.ts";
import { type NotChecked, uncheckedWords } from "../thread/wording/unchecked.ts";
import type { GateResult, Project } from "../workspace/types.ts";
import { readReport } from "./baseline/reports/index.ts";

/** How programs say that another is missing, or that the sandbox turned them away from a host. */
const cannotRun =
  /: (command )?not found$|No such file or directory \(os error 2\)|^make.*: \S+: No such file or directory$|no such command: |connect to the Docker daemon|find a (working container runtime|valid Docker environment)|sandbox may not reach|could not resolve host|ENOTFOUND|EAI_AGAIN|name or service not known|failure in name resolution|no such host|dns error|UnknownHostException|tunnel.*\b(403|502)\b|\b(403|502)\b.*(tunnel|proxy|CONNECT)|proxy.*\b(403|502)\b|Get "https:.*(Forbidden|Bad Gateway)/i;

export function obstacleIn(result: GateResult | undefined): string | undefined {
  if (!result || result.passed || result.timedOut) return undefined;
  return lineOf(result, cannotRun);
}

function lineOf({ output }: GateResult, pattern: RegExp): string | undefined {
  const lines = stripVTControlCharacters(output).split("\n").slice(-60);
  return lines
    .map((line) => line.trim().slice(0, 400))
    .find((line) => pattern.test(line))
    ?.replaceAll("`", "'")
    .slice(0, 160);
}

const crash =
  /^(\w*(Error|Exception)\b.*: |Oops! |panic: |(error|fatal)\b.*\b(config\w*|unknown|unexpected argument|invalid)\b)/i;

/** What a linter says that dies before it has a finding, as one does whose config today's version refuses. */
function crashIn(result: GateResult | undefined): string | undefined {
  if (!result || result.passed || result.timedOut || readReport(result.output)) return undefined;
  return lineOf(result, crash);
}

/** What the repository checks for a change like this one, and Kody does not reproduce. */
export function omittedFor({ unchecked }: Project, changed: readonly string[]): NotChecked[] {
  return unchecked
    .filter((omission) => touches(omission, changed))
    .map(({ what, reason, origin }) => ({ text: `${what} ${reason}`, source: describeOrigin(origin) }));
}

/**
 * Takes out the gates that could not run, on the change or on its base, and so say nothing of the change. The config's own
 * gates stay failures, and so do a project's tests unless others of them pass: there would be too little to call a change ready.
 */
export function setAside(gates: Gate[], results: GateResult[], onBase: GateResult[]) {
  const resultOf = (some: GateResult[], gate: Gate) => some.find(({ name }) => name === gate.name);
  const isSpare = (test: Gate) =>
    !readReport(resultOf(results, test)?.output ?? "")?.passedCount &&
    gates.some((other) => other.kind === "test" && other.dir === test.dir && resultOf(results, other)?.passed);
  const isEssential = (gate: Gate) => (gate.kind === "test" && !isSpare(gate)) || gate.origin?.file === repoConfigFile;
  const notChecked: NotChecked[] = [];
  const note = (text: string, { origin }: Gate) => notChecked.push({ text, source: describeOrigin(origin) });
  const names = gates.flatMap((gate, index) => {
    const [own, base] = [resultOf(results, gate), resultOf(onBase, gate)];
    const diesAlike = isStaticCheck(gate.kind) && crashIn(own) === crashIn(base);
    const obstacle = (obstacleIn(own) && obstacleIn(base)) || (diesAlike && crashIn(base));
    const waiting = gates.slice(index + 1).filter((later) => later.job === gate.job && !resultOf(results, later));
    if (!obstacle || [gate, ...waiting].some(isEssential)) {
      const stopped = prepares(gate) && own?.passed === false ? waiting : [];
      for (const later of stopped) note(uncheckedWords.stoppedBy(later.name, gate.name), later);
      return [];
    }
    note(uncheckedWords.cannotRun(gate.name, obstacle), gate);
    for (const later of waiting) note(uncheckedWords.waitsFor(later.name, gate.name), later);
    return [gate.name];
  });
  return { ran: results.filter(({ name }) => !names.includes(name)), notChecked };
}
