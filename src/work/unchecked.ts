import { stripVTControlCharacters } from "node:util";
import { repoConfigFile } from "../config/repo-config.ts";
import { touches } from "../environment/affected.ts";
import { describeOrigin } from "../environment/describe.ts";
import type { Gate } from "../environment/types.ts";
import { type NotChecked, uncheckedWords } from "../thread/wording/unchecked.ts";
import type { GateResult, Project } from "../workspace/types.ts";

/** How programs say that another is missing, or that the sandbox turned them away from a host. */
const cannotRun =
  /: (command )?not found$|No such file or directory \(os error 2\)|^make.*: \S+: No such file or directory$|no such command: |sandbox may not reach|could not resolve host|ENOTFOUND|EAI_AGAIN|name or service not known|failure in name resolution|no such host|dns error|UnknownHostException|tunnel.*\b(403|502)\b|\b(403|502)\b.*(tunnel|proxy|CONNECT)|proxy.*\b(403|502)\b|Get "https:.*(Forbidden|Bad Gateway)/i;

export function obstacleIn(result: GateResult | undefined): string | undefined {
  if (!result || result.passed || result.timedOut) return undefined;
  const lines = stripVTControlCharacters(result.output).split("\n").slice(-60);
  return lines
    .map((line) => line.trim().slice(0, 400))
    .find((line) => cannotRun.test(line))
    ?.replaceAll("`", "'")
    .slice(0, 160);
}

/** What the repository checks for a change like this one, and Kody does not reproduce. */
export function omittedFor({ unchecked }: Project, changed: readonly string[]): NotChecked[] {
  return unchecked
    .filter((omission) => touches(omission, changed))
    .map(({ what, reason, origin }) => ({ text: `${what} ${reason}`, source: describeOrigin(origin) }));
}

/**
 * Takes out the gates that could not run, on the change or on its base, and so say nothing of the change. Tests and the
 * config's own gates stay failures: without them there is too little to call a change ready.
 */
export function setAside(gates: Gate[], results: GateResult[], onBase: GateResult[]) {
  const resultOf = (some: GateResult[], gate: Gate) => some.find(({ name }) => name === gate.name);
  const notChecked: NotChecked[] = [];
  const names = gates.flatMap((gate, index) => {
    const obstacle = obstacleIn(resultOf(results, gate)) && obstacleIn(resultOf(onBase, gate));
    const waiting = gates.slice(index + 1).filter((later) => later.job === gate.job && !resultOf(results, later));
    const isEssential = ({ kind, origin }: Gate) => kind === "test" || origin?.file === repoConfigFile;
    if (!obstacle || [gate, ...waiting].some(isEssential)) return [];
    const note = (text: string, { origin }: Gate) => notChecked.push({ text, source: describeOrigin(origin) });
    note(uncheckedWords.cannotRun(gate.name, obstacle), gate);
    for (const later of waiting) note(uncheckedWords.waitsFor(later.name, gate.name), later);
    return [gate.name];
  });
  return { ran: results.filter(({ name }) => !names.includes(name)), notChecked };
}
