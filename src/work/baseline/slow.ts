import { filesAt } from "../../environment/files.ts";
import type { Gate } from "../../environment/types.ts";
import type { Work } from "../work.ts";
import { chainOf, commandsOf } from "./commands.ts";
import { narrow } from "./narrow.ts";
import { knownBaseline } from "./overview.ts";
import { keptBaseline } from "./store.ts";

/** By name, narrower gates for the suites that are known to run out of time without the change too. */
export async function narrowSlowGates(
  work: Work,
  gates: Gate[],
  change: { tree: string; base: string; changedPaths: string[] },
) {
  const [store, kept, overview] = await Promise.all([
    work.store(),
    keptBaseline(work, change.base),
    knownBaseline(work),
  ]);
  const narrower = new Map<string, Gate>();
  for (const gate of gates.filter(({ kind }) => kind === "test")) {
    const isSlow =
      (await kept.get(gate))?.timedOut ??
      overview?.gates.some(({ name, result }) => name === gate.name && result === "times out");
    if (!isSlow) continue;
    const files = await filesAt(store, change.tree);
    const narrowed = narrow(gate, await (/\btox\b/.test(gate.command) ? chainOf : commandsOf)(files, gate), {
      base: change.base,
      changed: change.changedPaths,
      paths: [...files.paths],
    });
    if (narrowed) narrower.set(gate.name, narrowed);
  }
  return narrower;
}
