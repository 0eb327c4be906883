import { controlNamed } from "../command/controls.ts";
import { canonicalCommand, classifiedFlows } from "../config/repo-config.ts";
import { isShareable, type Setting } from "../config/shared-config.ts";
import { givesFact, hasTrait } from "./plan.ts";
import { reachedBy } from "./reach.ts";
import type { Profile } from "./types.ts";

// What the owner's `.github` repository may not do in the others. Those who can write there may have no right here.

type Profiles = ReadonlyMap<string, Profile>;

const OWN_ONLY = "only a repository's own files can ask for that";

/** Completes "It …", if a command or one that it leads to gets secrets or changes the default branch. */
function privilegeOf(profile: Profile, profiles: Profiles): string | undefined {
  const reached = reachedBy(profile, profiles);
  const classifies = reached.some(({ steps }) => steps.some(({ step }) => givesFact(step, "choice")));
  const flows = classifies ? classifiedFlows.flatMap((name) => profiles.get(name) ?? []) : [];
  for (const one of [...reached, ...flows.flatMap((flow) => reachedBy(flow, profiles))]) {
    const what =
      (one.steps.some(({ options }) => options.trusted) && "has a trusted step") ||
      (one.steps.some(({ step }) => givesFact(step, "release")) && "releases") ||
      (hasTrait(one, "merges") && "merges");
    if (what) return one === profile ? what : `leads to "${one.name}", which ${what}`;
  }
  return undefined;
}

export function refuseSharedProfile(profile: Profile, profiles: Profiles): string | undefined {
  const privilege = profile.schedule ? "has a schedule" : privilegeOf(profile, profiles);
  return privilege && `it ${privilege}, and ${OWN_ONLY}`;
}

export function refuseSharedSetting(setting: Setting, profiles: Profiles): string | undefined {
  const { key, path, value } = setting;
  if (!isShareable(setting))
    return `${key}: a shared config cannot set this, so it is left out; set it in each repository`;
  const namesCommand = ["aliases", "defaultImplementation", "defaultPrImplementation", "onPullRequest"];
  const named =
    key === "classify.labelMap" ? Object.values(value ?? {}) : namesCommand.includes(path[0] ?? "") ? [value] : [];
  for (const name of named.filter((each) => typeof each === "string").map(canonicalCommand)) {
    const profile = profiles.get(name);
    const privilege = controlNamed(name) ? "acts on a run" : profile && privilegeOf(profile, profiles);
    if (privilege) return `${key}: "${name}" ${privilege}, and ${OWN_ONLY}, so it is left out`;
  }
  return undefined;
}
