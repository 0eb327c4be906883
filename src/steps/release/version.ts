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

/** A tag as what stands before its version, and the version. */
const splitTag = (tag: string) =>
  /^(|.*?[^\d.])(\d+\.\d+(?:\.\d+)?(?:[+-][\w.+-]+)?)$/.exec(tag.slice(0, 200))?.slice(1);

/**
 * What the repository puts before a version in its tags: "v", nothing, or the likes of "shop@". The current version's
 * tag decides, else the highest. Where packages share a repository, the shortest is taken for the root's.
 */
export function tagPrefixOf(tags: string[], current: string): string {
  const known = tags.flatMap((tag) => {
    const [prefix, version] = splitTag(tag) ?? [];
    return prefix === undefined || !version || semver.gt(coreOf(version), coreOf(current))
      ? []
      : { prefix, version: coreOf(version) };
  });
  // Of "v" and nothing, which some repositories have both of, "v" is the usual one.
  const oddness = (prefix: string) => (prefix === "v" ? -1 : prefix.length);
  return (
    known.sort((a, b) => semver.rcompare(a.version, b.version) || oddness(a.prefix) - oddness(b.prefix))[0]?.prefix ??
    "v"
  );
}

/** Of these tags, the final releases before `version`, newest first. A repository may have added or dropped its "v". */
export function releasesBefore(tags: string[], { version, tagPrefix }: Tagged): string[] {
  return tags
    .flatMap((tag) => {
      const [prefix, number = ""] = splitTag(tag) ?? [];
      const isOurs = prefix === tagPrefix || prefix === "v" || prefix === "";
      return isOurs && !isPrerelease(number) && semver.lt(coreOf(number), coreOf(version))
        ? { tag, core: coreOf(number) }
        : [];
    })
    .sort((a, b) => semver.rcompare(a.core, b.core))
    .map(({ tag }) => tag);
}

export interface Tagged {
  version: string;
  tagPrefix: string;
}

export const tagOf = ({ tagPrefix, version }: Tagged) => `${tagPrefix}${version}`;
export const releaseBranchOf = (version: string) => `release/v${version}`;
export const releaseTitleOf = (release: Tagged) => `chore: release ${tagOf(release)}`;
