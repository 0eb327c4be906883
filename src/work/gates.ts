import { z } from "zod";
import { missingTests } from "../workspace/index.ts";
import { type Candidate, type GateResult, gateResultSchema } from "../workspace/types.ts";
import type { Work } from "./work.ts";

/** Gate results belong to a tree, not to the step that asked for them. */
const BY_TREE = { scope: "", step: "gates" };

const failed = (gates: GateResult[]) => gates.filter((gate) => !gate.passed);

/** Runs the gates in a fresh view of exactly this tree. A tree that has passed in this run is not checked twice. */
export async function runGates(work: Work, { tree, parents }: Candidate): Promise<GateResult[]> {
  const { journal, progress } = work.attempt;
  const at = { ...BY_TREE, key: `passed ${tree}` };
  const passed = journal.memo(at);
  const [parent = tree] = parents;
  const gates = passed
    ? z.array(gateResultSchema).parse(passed.value)
    : await (await work.sandboxes()).runGates({ tree, parent });
  if (!passed && failed(gates).length === 0) journal.append({ type: "memo", ...at, value: gates });
  progress.current.gates = gates;
  progress.changed();
  return gates;
}

/** Everything that stands between a candidate and a pull request that is ready. */
export async function checkCandidate(work: Work, candidate: Candidate, baseCommit: string): Promise<Checks> {
  const { tree, conflicted } = candidate;
  if (conflicted.length > 0) return { tree, conflicted, gates: [], redOnBase: [], missingTests: [] };
  const rules = work.attempt.catalog.config.testRequirements;
  const changes = rules.length > 0 ? await (await work.store()).changes(baseCommit, tree) : [];
  const gates = await runGates(work, candidate);
  return {
    tree,
    conflicted,
    gates,
    redOnBase: await redOnBase(work, failed(gates), baseCommit),
    missingTests: missingTests(changes, rules),
  };
}

async function redOnBase(work: Work, red: GateResult[], base: string): Promise<GateResult[]> {
  if (red.length === 0) return [];
  const { journal, progress } = work.attempt;
  const names = red.map(({ name }) => name);
  const results = await journal.once(
    { ...BY_TREE, key: `base ${base} ${names}` },
    z.array(gateResultSchema),
    async () => {
      progress.activity("Checking whether the base fails too");
      const gates = (await work.project()).gates.filter(({ name }) => names.includes(name));
      return (await work.sandboxes()).runGates({ tree: await work.mirror.treeOf(base), parent: base }, gates);
    },
  );
  return failed(results).filter(({ name }) => names.includes(name));
}

export function describeForAgent(gates: GateResult[]): string {
  const lines = gates.map(({ name, command, passed, timedOut, output }) =>
    passed
      ? `${name} passed: ${command}`
      : `${name} ${timedOut ? "timed out" : "failed"}: ${command}\n<output>\n${output}\n</output>`,
  );
  return lines.join("\n");
}

/** What the agent is told when its work does not pass. */
export function repairRequest(checks: Checks, heldBack: Candidate["heldBack"]): string {
  const { gates, redOnBase, missingTests, conflicted } = checks;
  return [
    "Your work does not pass yet. It was checked in a clean copy that has only what will be committed: no ignored files, and no changes outside the repository.",
    conflicted.length > 0 &&
      `These files still hold conflicts. Settle each so that both sides' intent survives:\n${conflicted.join("\n")}`,
    ...missingTests.map(({ path, expected }) => `${path} needs a test, in a new file ${expected}.`),
    describeForAgent(failed(gates)),
    redOnBase.length > 0 &&
      `Without your change, the base fails too. If that has nothing to do with the task, leave it and say so.\n${describeForAgent(redOnBase)}`,
    heldBack.length > 0 && `Left out of the commit: ${heldBack.map(({ path }) => path).join(", ")}.`,
    "Fix the cause; do not weaken a test or a gate. Then submit again, with a summary of the whole change.",
  ]
    .filter(Boolean)
    .join("\n\n");
}

export const checksSchema = z.object({
  /** The very tree that the gates ran on. */
  tree: z.string(),
  /** Empty when the project has none. */
  gates: z.array(gateResultSchema),
  /** Of the gates that failed, those that fail on the base as well, with their output there. */
  redOnBase: z.array(gateResultSchema),
  missingTests: z.array(z.object({ path: z.string(), expected: z.string() })),
  conflicted: z.array(z.string()),
});

export type Checks = z.infer<typeof checksSchema>;
