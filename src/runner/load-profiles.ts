import { InvalidFile } from "../config/jsonc.ts";
import { packagePath } from "../paths.ts";
import { readProfileFolders } from "../profile/folders.ts";
import { parseProfile } from "../profile/parse-profile.ts";
import { planSteps } from "../profile/plan.ts";
import type { Profile, ProfileFiles } from "../profile/types.ts";
import { steps } from "../steps/index.ts";

/** A profile whose steps exist and fit together. Throws an `InvalidFile` that lists what is wrong. */
export function loadProfile(name: string, files: ProfileFiles): { profile: Profile; ignoredKeys: string[] } {
  const loaded = parseProfile({ name, files });
  planSteps(loaded.profile, steps);
  return loaded;
}

export async function loadBuiltIns(): Promise<Map<string, Profile>> {
  const builtIns = new Map<string, Profile>();
  for (const [name, files] of await readProfileFolders(packagePath("profiles"))) {
    if (files instanceof InvalidFile) throw files;
    builtIns.set(name, loadProfile(name, files).profile);
  }
  return builtIns;
}
