import { z } from "zod";
import { affectedGates, isProse } from "../environment/affected.ts";
import { describeOrigin } from "../environment/describe.ts";
import { baselineWords, comparisonSchema, isCleared } from "../thread/wording/baseline.ts";
import { proofSchema } from "../thread/wording/proof.ts";
import { notCheckedSchema } from "../thread/wording/unchecked.ts";
import { missingTests } from "../workspace/index.ts";
import { type Candidate, type GateResult, gateResultSchema } from "../workspace/types.ts";
import { judgeByBase } from "./baseline/judge.ts";
import { resultOf } from "./baseline/observe.ts";
import { narrowSlowGates } from "./baseline/slow.ts";
import { checkedOutBranch } from "./branch.ts";
import { omittedFor, setAside } from "./unchecked.ts";
import type { Work } from "./work.ts";

const failed = (gates: GateResult[]) => gates.filter((gate) => !gate.passed);
const rewritten = (gates: GateResult[]) => [...new Set(gates.flatMap(({ rewrote = [] }) => rewrote))];

/** The gates that the work since `base` can affect. */
export async function gatesFor(work: Work, { tree }: Candidate, base: string) {
  const [project, store] = await Promise.all([work.project(), work.store()]);
  const changes = await store.changes(base, tree);
  const changed = changes.flatMap(({ path, from }) => (from ? [from, path] : [path]));
  return {
    project,
    changes,
    changed,
    wanted: changed.length > 0 ? affectedGates(project.gates, changed) : project.gates,
  };
}

/** The same, with the suites that are too slow narrowed. `narrower` has those by their own names. */
async function planChecks(work: Work, candidate: Candidate, base: string) {
  const { wanted, changed, ...rest } = await gatesFor(work, candidate, base);
  const change = { tree: candidate.tree, parents: candidate.parents, base, changedPaths: changed };
  const narrower = await narrowSlowGates(work, wanted, change);
  return { ...rest, ...change, narrower, gates: wanted.map((gate) => narrower.get(gate.name) ?? gate) };
}

/** A hint that the work will be checked. What fails here is reported when it is. */
export function expectChecks(work: Work): void {
  work
    .clones()
    .then((clones) => {
      clones.prepareGates();
      const base = checkedOutBranch(work)?.baseCommit;
      return base === undefined ? undefined : work.listings.startOnBase(base);
    })
    .catch(() => {});
}

/** Starts the gates that `checkCandidate` would run on the files as they are. Resolves once those have been read. */
export async function startChecks(work: Work): Promise<void> {
  const base = checkedOutBranch(work)?.baseCommit;
  if (!base) return;
  const candidate = await work.checkout.candidate();
  if (candidate.changes.length === 0 || candidate.conflicted.length > 0) return;
  const plan = await planChecks(work, candidate, base);
  await work.listings.startOnChange(plan);
  work.gates.startEarly(plan, plan.gates);
}

async function runAndJudge(work: Work, plan: Awaited<ReturnType<typeof planChecks>>) {
  await work.listings.startOnChange(plan);
  try {
    const results = await work.gates.run(plan, plan.gates);
    return { ...plan, results, ...(await judgeByBase(work, plan, results)) };
  } finally {
    work.listings.stop();
  }
}

/** Everything that stands between a candidate and a pull request that is ready. */
export async function checkCandidate(work: Work, candidate: Candidate, baseCommit: string): Promise<Checks> {
  const { tree, parents, conflicted } = candidate;
  if (conflicted.length > 0) return { tree, conflicted, gates: [], redOnBase: [], stale: [], missingTests: [] };
  const rules = work.attempt.catalog.config.testRequirements;
  let judged = await runAndJudge(work, await planChecks(work, candidate, baseCommit));
  if (judged.onBase.some(({ timedOut }) => timedOut)) {
    const plan = await planChecks(work, candidate, baseCommit);
    if (plan.narrower.size > judged.narrower.size) judged = await runAndJudge(work, plan);
  }
  const { project, changes, changedPaths: changed, gates: wanted, results } = judged;
  const narrowed = [...judged.narrower].map(([name, { origin }]) => ({
    text: baselineWords.narrowed(name),
    source: describeOrigin(origin),
  }));
  const onBase = judged.onBase.map(resultOf);
  const { ran: gates, notChecked } = setAside(wanted, results.map(resultOf), onBase);
  work.attempt.progress.current.gates = gates;
  const hasChecked = wanted.some(({ name, kind }) => kind !== "prepare" && gates.some((gate) => gate.name === name));
  const rewrittenOnBase = new Set(rewritten(onBase));
  return {
    tree,
    parents,
    conflicted,
    gates,
    redOnBase: failed(onBase).filter(({ name }) => failed(gates).some((gate) => gate.name === name)),
    compared: judged.compared.filter(({ gate }) => gates.some(({ name }) => name === gate)),
    stale: rewritten(gates).filter((path) => !rewrittenOnBase.has(path)),
    missingTests: missingTests(changes, rules),
    notChecked: [...narrowed, ...notChecked, ...omittedFor((await work.provided()).project, changed)],
    isUnchecked: !hasChecked && failed(gates).length === 0 && !project.gatesAreOff && !changed.every(isProse),
  };
}

export function describeForAgent(gates: GateResult[]): string {
  const lines = gates.map(({ name, command, passed, timedOut, output, rewrote = [] }) => {
    const verdict = passed
      ? `${name} passed: ${command}`
      : `${name} ${timedOut ? "timed out" : "failed"}: ${command}\n<output>\n${output}\n</output>`;
    if (rewrote.length === 0) return verdict;
    return `${verdict}\nIt rewrote tracked files, which no other gate saw: ${rewrote.slice(0, 50).join(", ")}. If they are stale generated files, run it yourself and keep what it writes.`;
  });
  return lines.join("\n");
}

/** The base's output is mostly the change's again. */
const withTailOfOutput = (gate: GateResult) => ({ ...gate, output: gate.output.slice(-3000).toWellFormed() });

/** What the agent is told when its work does not pass. */
export function repairRequest(checks: Checks, heldBack: Candidate["heldBack"]): string {
  const { gates, compared = [], missingTests, conflicted } = checks;
  const isOpen = ({ name, passed }: GateResult) => !passed && !isCleared(compared, name);
  const redOnBase = checks.redOnBase.filter(isOpen);
  return [
    "Your work does not pass yet. It was checked in a clean copy that has only what will be committed: no ignored files, and no changes outside the repository.",
    redOnBase.length > 0 &&
      `Without your change, the base fails too: ${redOnBase.map(({ name }) => name).join(", ")}. If that has nothing to do with the task, leave it and say so.`,
    conflicted.length > 0 &&
      `These files still hold conflicts. Settle each so that both sides' intent survives:\n${conflicted.join("\n")}`,
    ...missingTests.map(({ path, expected }) => `${path} needs a test, in a new file ${expected}.`),
    describeForAgent(gates.filter((gate) => isOpen(gate) || gate.rewrote?.length)),
    ...compared.map(baselineWords.whyNotCleared),
    redOnBase.length > 0 && `On the base:\n${describeForAgent(redOnBase.map(withTailOfOutput))}`,
    heldBack.length > 0 &&
      `Left out of the commit: ${heldBack
        .slice(0, 50)
        .map(({ path, reason }) => `${path} (${reason})`)
        .join(", ")}.`,
    "Fix what your change causes; do not weaken a test or a gate. Then submit again, with a summary of the whole change.",
  ]
    .filter(Boolean)
    .join("\n\n");
}

export const checksSchema = z.object({
  /** The very tree that the gates ran on, and its parents. */
  tree: z.string(),
  parents: z.array(z.string()).optional(),
  /** Empty when the project has none. */
  gates: z.array(gateResultSchema),
  /** Of the gates that failed, those that fail on the base as well, with their output there. */
  redOnBase: z.array(gateResultSchema),
  /** Those gates test by test, and any that only flaked. */
  compared: z.array(comparisonSchema).optional(),
  /** Tracked files that an install, a build or a gate rewrites here, and leaves alone on the base. */
  stale: z.array(z.string()).default([]),
  missingTests: z.array(z.object({ path: z.string(), expected: z.string() })),
  conflicted: z.array(z.string()),
  notChecked: z.array(notCheckedSchema).optional(),
  /** No gate ran, though the change needs one. */
  isUnchecked: z.boolean().optional(),
  /** The new and changed tests, as they do on the base. */
  proofs: z.array(proofSchema).optional(),
});

export type Checks = z.infer<typeof checksSchema>;
