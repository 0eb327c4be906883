import type { RunStore } from "../git/types.ts";
import type { Gate, Revision } from "./types.ts";

/** The gates that share a clone, in their order. With no gate there is still one job, which installs and builds. */
export function byJob(gates: Gate[]): Gate[][] {
  const jobs = new Map<string | undefined, Gate[]>();
  for (const gate of gates) jobs.set(gate.job, [...(jobs.get(gate.job) ?? []), gate]);
  return jobs.size > 0 ? [...jobs.values()] : [[]];
}

/** Tests usually take longest, so that a slip in the style or the types is known first. */
export function quickestFirst(jobs: Gate[][]): Gate[][] {
  const weights = { format: 1, lint: 2, typecheck: 3, prepare: 3, build: 5, check: 5, test: 10 };
  const weightOf = (job: Gate[]) => job.reduce((sum, { kind = "check" }) => sum + weights[kind], 0);
  return jobs.toSorted((a, b) => weightOf(a) - weightOf(b));
}

/** The gates' HEAD. It has the tree and the parents of the commit that is pushed, whose message is not known yet. */
export async function commitToCheck(store: RunStore, work: Revision): Promise<string> {
  const [parent = "", merged] = work.parents;
  if (!merged && (await store.treeOf(parent)) === work.tree) return parent;
  return store.commit({
    tree: work.tree,
    parents: work.parents,
    message: "chore: check the change",
    author: { name: "Kody", email: "kody@localhost" },
    date: new Date().toISOString(),
  });
}
