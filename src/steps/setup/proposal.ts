import { applyEdits, modify } from "jsonc-parser";
import type { Gate, Project } from "../../environment/types.ts";
import type { Observation } from "../../work/baseline/observe.ts";

/** All that the agent may set. Access, budgets, models and the network stay as the maintainers wrote them. */
const KEYS = ["tools", "packages", "services", "env", "setup", "build", "gates"];

/** The config with the agent's keys in it. Its other keys and its comments stay. */
export function withProposal(existing: string | undefined, reply: Record<string, unknown>): string {
  const before = existing?.trim() ? existing : "{}\n";
  const indent = /^[ \t]+(?=")/m.exec(before)?.[0] ?? "  ";
  const formattingOptions = { insertSpaces: !indent.includes("\t"), tabSize: indent.length };
  const [, bom = "", json = ""] = /^(\uFEFF?)(.*)$/s.exec(before) ?? [];
  const proposed = KEYS.filter((key) => reply[key] !== undefined && reply[key] !== null);
  return (
    bom + proposed.reduce((text, key) => applyEdits(text, modify(text, [key], reply[key], { formattingOptions })), json)
  );
}

/**
 * The default branch's install is cached and reaches every public host. A proposed one has earned neither, so it
 * becomes the first gate of each job, with the agent's own network.
 */
export function fromNothing(project: Project): Project {
  const { setup, build, gates } = project;
  const first = [...new Set(gates.map(({ job }) => job))].flatMap((job): Gate[] => [
    ...(setup ? [{ name: "setup", kind: "prepare" as const, command: setup, job, timeoutMinutes: 30 }] : []),
    ...(build ? [{ name: "build", kind: "prepare" as const, command: build, job }] : []),
  ]);
  return { ...project, setup: undefined, build: undefined, gates: [...first, ...gates] };
}

/** A gate that fails still works if it says what fails, and most of its tests pass. */
export function works({ passed, report }: Observation): boolean {
  if (passed) return true;
  if (!report?.isWhole || report.failed.length === 0) return false;
  return report.of === "findings" || report.failed.length < report.passedCount;
}
