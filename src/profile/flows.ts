import { InvalidFile } from "../config/jsonc.ts";
import { type Catalog, profileFrom } from "./catalog.ts";
import type { Contents } from "./contents.ts";
import { hasTrait } from "./plan.ts";
import { namedBy, queuedBy, reachedBy } from "./reach.ts";
import type { Profile, Trait } from "./types.ts";

/** A profile alone cannot tell whether the commands that it names fit. These checks see a repository's whole set. */

/** A command and all that it runs as a container, at any depth. */
function contained(profile: Profile, { profiles }: Contents): Set<Profile> {
  const found = new Set([profile]);
  for (const { children } of found) {
    for (const child of children.flatMap(({ exec }) => profiles.get(exec) ?? [])) found.add(child);
  }
  return found;
}

export function canMerge(profile: Profile, contents: Contents): boolean {
  return canReach(profile, contents, "merges");
}

/** Whether a command can come to a step with this trait. */
export function canReach(profile: Profile, { profiles }: Contents, trait: Trait): boolean {
  return reachedBy(profile, profiles).some((one) => hasTrait(one, trait));
}

export function noCommand(name: string): string {
  return `there is no command "${name}"; add a profile of that name, or use one that \`@kody help\` lists`;
}

/** What is wrong, in this profile's own file, with the commands that it runs or queues. */
export function flowProblems(profile: Profile, contents: Contents): string[] {
  const unknown = (key: string, name: string) =>
    contents.profiles.has(name) || contents.broken.has(name) ? [] : [`${key}: ${noCommand(name)}`];

  const ofChildren = profile.children.flatMap(({ exec, target, with: args = {} }, index) => {
    const key = `children[${index}]`;
    const child = contents.profiles.get(exec);
    if (!child) return unknown(`${key}.exec`, exec);
    const problems = Object.keys(args)
      .filter((name) => !child.inputs.some((input) => input.name === name))
      .map((name) => `${key}.with.${name}: "${exec}" has no such argument; remove it`);
    if (target === "pr" && !child.targets.includes(target))
      problems.push(`${key}.target: "${exec}" works on an issue; write "issue"`);
    if (contained(child, contents).has(profile))
      problems.push(`${key}.exec: "${exec}" and "${profile.name}" contain each other; take one out of the other`);
    return problems;
  });
  return [...ofChildren, ...queuedBy(profile).flatMap(({ key, name }) => unknown(key, name))];
}

/** A command and all that it runs as a container. Throws if that would break half-way, so that nothing is spent on it. */
export function commandsWithin(profile: Profile, catalog: Catalog): Profile[] {
  const all = [...contained(profile, catalog)];
  for (const one of all) {
    const problems = flowProblems(one, catalog);
    if (problems.length > 0) throw new InvalidFile({ file: `${one.name}/profile.json`, code: "profile" }, problems);
    for (const name of namedBy(one)) profileFrom(catalog, name);
  }
  return all;
}
