import { type Input, isTarget } from "../command/inputs.ts";
import type { ProfileFile } from "./schema.ts";
import type { Findings, RunWhen } from "./types.ts";

const roots = ["args", "config", "data", "output", "skipAgent"];

/** A path that leads nowhere is always `undefined`, so a slip in one would silently skip a step, or never skip it. */
export function checkConditions(file: ProfileFile, inputs: Input[], findings: Findings): void {
  function check(key: string, condition: RunWhen | undefined, allowed: string[]): void {
    for (const path of Object.keys(condition ?? {})) {
      const [root = "", name = ""] = path.split(".");
      if (!allowed.includes(root)) {
        findings.problem(`${key}.${path}`, `leads nowhere; start the path with one of ${allowed.join(", ")}`);
      } else if (root === "args" && !isTarget(name) && !inputs.some((input) => input.name === name)) {
        findings.problem(`${key}.${path}`, "is no input of this profile; name one that is");
      }
    }
  }

  const { preflight = [], postflight = [] } = file.scripts;
  const lists = { "scripts.preflight": preflight, "scripts.postflight": postflight, children: file.children };
  for (const [key, entries] of Object.entries(lists)) {
    for (const [index, { runWhen }] of entries.entries()) check(`${key}[${index}].runWhen`, runWhen, roots);
  }
  check("scheduleWhen", file.scheduleWhen, ["config"]);
}
