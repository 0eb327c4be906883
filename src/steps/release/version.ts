import semver from "semver";

export const bumps = ["patch", "minor", "major"] as const;
export type Bump = (typeof bumps)[number];

/** Wide enough for npm, Cargo and Python. No character of it means anything to a shell or to git. */
const versionPattern = /^(\d{1,15})(?:\.(\d{1,15}))?(?:\.(\d{1,15}))?(?:(?:[+-]|\.?[a-z])[a-z\d.+-]*)?$/i;

export function isVersion(text: string): boolean {
  return text.length <= 100 && versionPattern.test(text);
}

/** The three numbers, without any suffix. */
export function coreOf(version: string): string {
  const [, major = 0, minor = 0, patch = 0] = versionPattern.exec(version) ?? [];
  return [major, minor, patch].map(Number).join(".");
}

export function isPrerelease(version: string): boolean {
  return !/^[\d.]+(\.?post\d+)?(\+.*)?$/.test(version);
}

export function nextVersion(current: string, bump: Bump): string {
  return new semver.SemVer(coreOf(current)).inc(bump).version;
}

/** Of these tags, the final releases before `version`, newest first. */
export function releasesBefore(tags: string[], version: string): string[] {
  return tags
    .filter((tag) => semver.valid(tag) && !semver.prerelease(tag) && semver.lt(tag, coreOf(version)))
    .sort(semver.rcompare);
}

export const tagOf = (version: string) => `v${version}`;
export const releaseBranchOf = (version: string) => `release/${tagOf(version)}`;
export const releaseTitleOf = (version: string) => `chore: release ${tagOf(version)}`;
