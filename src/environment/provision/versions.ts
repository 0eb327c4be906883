import semver from "semver";

/** How many versions are tried when the best one does not install. */
const MAX_TRIES = 3;

/** Releases only. Sources also write `11.0.9.1` and `1.10`, which `semver` would refuse. */
function parse(version: string): semver.SemVer | undefined {
  return (/^\d+(\.\d+)*$/.test(version) && semver.coerce(version, { loose: true })) || undefined;
}

export function fits(version: string, range: string): boolean {
  const parsed = parse(version);
  return parsed !== undefined && semver.satisfies(parsed, range, { loose: true });
}

function newestFirst(versions: readonly string[]): string[] {
  return versions
    .flatMap((version) => {
      const parsed = parse(version);
      return parsed ? [{ version, parsed }] : [];
    })
    .sort((a, b) => b.parsed.compare(a.parsed) || b.version.localeCompare(a.version, "en", { numeric: true }))
    .map(({ version }) => version);
}

/**
 * The versions to try for a range, newest first. Those within `settled` are preferred, since a project that says
 * `>=3.9` has seldom met the release of last month.
 */
export function candidates(versions: readonly string[], range: string, settled = "*"): string[] {
  const fitting = newestFirst(versions).filter((version) => fits(version, range));
  const usual = fitting.filter((version) => fits(version, settled));
  return (usual.length > 0 ? usual : fitting).slice(0, MAX_TRIES);
}

/** Ever wider ranges around one that nothing fits, nearest first. */
export function widenings(range: string, versions: readonly string[]): string[] {
  const least = semver.validRange(range, { loose: true }) && semver.minVersion(range, { loose: true });
  if (!least) return ["*"];
  const next = parse(newestFirst(versions).findLast((version) => fits(version, `>=${least.version}`)) ?? "");
  return [`${least.major}.${least.minor}`, ...(next ? [`${next.major}.${next.minor}`] : []), `${least.major}`, "*"];
}
