import { canonicalCommand } from "../config/repo-config.ts";
import type { Profile } from "./types.ts";

export function queuedBy({ steps }: Profile): { key: string; name: string }[] {
  return steps.flatMap(({ step: { queues }, key, options }) =>
    queues ? { key: `${key}.with.${queues}`, name: canonicalCommand(String(options[queues])) } : [],
  );
}

export function namedBy(profile: Profile): string[] {
  return [...profile.children.map(({ exec }) => exec), ...queuedBy(profile).map(({ name }) => name)];
}

/** A command, and all that it can come to through what it contains or queues. */
export function reachedBy(profile: Profile, profiles: ReadonlyMap<string, Profile>): Profile[] {
  const reached = new Set([profile]);
  for (const one of reached) {
    for (const next of namedBy(one).flatMap((name) => profiles.get(name) ?? [])) reached.add(next);
  }
  return [...reached];
}
