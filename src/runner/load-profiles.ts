import { packagePath } from "../paths.ts";
import { readProfileFolders } from "../profile/files.ts";
import { parseProfile } from "../profile/parse-profile.ts";
import type { Profile, ProfileFiles } from "../profile/types.ts";
import { planSteps } from "./plan.ts";
import { steps } from "./steps/index.ts";

/** A profile whose steps exist and fit together. Throws a `KodyError` that lists what is wrong. */
export function loadProfile(name: string, files: ProfileFiles): { profile: Profile; ignoredKeys: string[] } {
  const loaded = parseProfile({ name, files });
  planSteps(loaded.profile, steps);
  return loaded;
}

export async function loadBuiltIns(): Promise<Map<string, Profile>> {
  const folders = await readProfileFolders(packagePath("profiles"));
  return new Map([...folders].map(([name, files]) => [name, loadProfile(name, files).profile]));
}
