import { InvalidFile } from "../config/jsonc.ts";
import { canonicalCommand } from "../config/repo-config.ts";
import { KodyError } from "../errors.ts";
import type { Profile } from "../profile/types.ts";

/** The steps that queue another command, and the key of `with` that names it. */
const queueing: Record<string, string> = { startFlow: "entry", dispatch: "next" };

/**
 * A command and all that it runs as a container, at any depth. A profile alone cannot tell whether the commands that
 * it names exist, so this refuses a flow that would break half-way. `find` throws for a command that cannot be loaded.
 */
export function commandsWithin(profile: Profile, find: (name: string) => Profile): Profile[] {
  const checked = new Set<Profile>();

  function visit(parent: Profile, path: string[]): void {
    const refuse = (key: string, problem: string) =>
      new InvalidFile({ file: `${parent.name}/profile.json`, code: "profile" }, [`${key}: ${problem}`]);
    const named = (key: string, name: string) => {
      try {
        return find(name);
      } catch (error) {
        throw error instanceof KodyError ? refuse(key, error.message) : error;
      }
    };

    for (const [index, { exec, target, with: args = {} }] of parent.children.entries()) {
      const key = `children[${index}]`;
      if (path.includes(exec)) {
        throw refuse(`${key}.exec`, `these containers contain each other: ${[...path, exec].join(" → ")}`);
      }
      const child = named(`${key}.exec`, exec);
      if (target === "pr" && !child.targets.includes(target)) {
        throw refuse(`${key}.target`, `\`${exec}\` works on an issue; write "issue"`);
      }
      const stray = Object.keys(args).find((name) => !child.inputs.some((input) => input.name === name));
      if (stray) throw refuse(`${key}.with.${stray}`, `\`${exec}\` has no such argument; remove it`);
      if (!checked.has(child)) visit(child, [...path, exec]);
    }
    for (const phase of ["preflight", "postflight"] as const) {
      for (const [index, { script = "", with: options }] of parent[phase].entries()) {
        const key = queueing[script];
        if (key) named(`scripts.${phase}[${index}].with.${key}`, canonicalCommand(String(options[key])));
      }
    }
    checked.add(parent);
  }

  visit(profile, [profile.name]);
  return [...checked];
}
