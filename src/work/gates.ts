import { z } from "zod";
import type { Attempt } from "../runner/attempt.ts";
import type { Checks } from "../steps/facts.ts";
import { missingTests } from "../workspace/index.ts";
import { type Candidate, type GateResult, gateResultSchema } from "../workspace/types.ts";

/** Gate results belong to a tree, not to the step that asked for them. */
const BY_TREE = { scope: "", step: "gates" };

const failed = (gates: GateResult[]) => gates.filter((gate) => !gate.passed);

/** Runs the gates in a fresh view of exactly this tree. A tree that has passed in this run is not checked twice. */
export async function runGates(
  { journal, checkout, progress }: Attempt,
  { tree, parents }: Candidate,
): Promise<GateResult[]> {
  const at = { ...BY_TREE, key: `passed ${tree}` };
  const passed = journal.memo(at);
  const [parent = tree] = parents;
  const gates = passed
    ? z.array(gateResultSchema).parse(passed.value)
    : await (await checkout.sandboxes()).runGates({ tree, parent });
  if (!passed && failed(gates).length === 0) journal.append({ type: "memo", ...at, value: gates });
  progress.current.gates = gates;
  progress.changed();
  return gates;
}

/** Everything that stands between a candidate and a pull request that is ready. */
export async function checkCandidate(attempt: Attempt, candidate: Candidate, baseCommit: string): Promise<Checks> {
  const { tree, conflicted } = candidate;
  if (conflicted.length > 0) return { tree, conflicted, gates: [], redOnBase: [], missingTests: [] };
  const rules = attempt.catalog.config.testRequirements;
  const changes = rules.length > 0 ? await (await attempt.checkout.store()).changes(baseCommit, tree) : [];
  const gates = await runGates(attempt, candidate);
  return {
    tree,
    conflicted,
    gates,
    redOnBase: await redOnBase(attempt, failed(gates), baseCommit),
    missingTests: missingTests(changes, rules),
  };
}

async function redOnBase(
  { journal, checkout, progress }: Attempt,
  red: GateResult[],
  base: string,
): Promise<GateResult[]> {
  if (red.length === 0) return [];
  const names = red.map(({ name }) => name);
  const results = await journal.once(
    { ...BY_TREE, key: `base ${base} ${names}` },
    z.array(gateResultSchema),
    async () => {
      progress.activity("Checking whether the base fails too");
      const gates = (await checkout.project()).gates.filter(({ name }) => names.includes(name));
      return (await checkout.sandboxes()).runGates({ tree: await checkout.mirror.treeOf(base), parent: base }, gates);
    },
  );
  return failed(results).filter(({ name }) => names.includes(name));
}

/** Why the checks do not pass, as one sentence of Markdown. Undefined if they do. */
export function shortfall({ gates, redOnBase, missingTests, conflicted }: Checks): string | undefined {
  const names = (list: string[]) =>
    list
      .slice(0, 10)
      .map((name) => `\`${name.replaceAll("`", "'")}\``)
      .join(", ");
  const reasons = [
    conflicted.length > 0 && `Conflicts remain in ${names(conflicted)}.`,
    missingTests.length > 0 && `Required tests are missing: ${names(missingTests.map(({ expected }) => expected))}.`,
    failed(gates).length > 0 && `Gates failed: ${names(failed(gates).map(({ name }) => name))}.`,
    redOnBase.length > 0 &&
      `The base is red too: it fails ${names(redOnBase.map(({ name }) => name))} without this change.`,
  ];
  return reasons.filter(Boolean).join(" ") || undefined;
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
