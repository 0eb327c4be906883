import { createHash } from "node:crypto";
import type { TreeEntry } from "../../git/types.ts";
import { pathsNamedIn } from "../shell.ts";

/** Raised when a cache's layout changes, so that older ones are never read. */
const FORMAT = 2;

/** Lockfiles, manifests, package-manager config, patches and version pins, at any depth. */
const setupFile = new RegExp(
  `(^|/)(${[
    String.raw`package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-(lock|workspace)\.yaml|yarn\.lock|bun\.lockb?`,
    String.raw`\.npmrc|\.yarnrc(\.yml)?|\.?pnpmfile\.[cm]?js|bunfig\.toml|\.yarn/(releases|plugins)/.*|patches/.*`,
    // Prisma's install step generates its client into node_modules, also from a schema that it did not find before.
    String.raw`[^/]*\.prisma`,
    String.raw`pyproject\.toml|setup\.(py|cfg)|(uv|poetry)\.(lock|toml)|Pipfile(\.lock)?|pip\.conf`,
    String.raw`[^/]*(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]*`,
    String.raw`go\.(mod|sum|work|work\.sum)|Cargo\.(toml|lock)|\.cargo/config(\.toml)?|rust-toolchain(\.toml)?`,
    String.raw`pom\.xml|\.mvn/.*|[^/]*\.gradle(\.kts)?|gradle(-wrapper)?\.properties|gradle\.lockfile|[^/]*\.versions\.toml`,
    String.raw`Gemfile(\.lock)?|composer\.(json|lock)|\.gitmodules|\.(nvmrc|node-version|python-version|tool-versions)`,
  ].join("|")})$`,
);

/**
 * The files that decide what an install gives, with the submodules' commits and what the command names: a file by its
 * path, and a folder as `path/**`.
 */
export function installInputs(entries: ReadonlyMap<string, TreeEntry>, setup = ""): Map<string, string> {
  const named = new Set(pathsNamedIn(setup));
  const folders = [...named].filter((word) => word.endsWith("/**")).map((word) => word.slice(0, -"**".length));
  const isNamed = (path: string) => named.has(path) || folders.some((folder) => path.startsWith(folder));
  const inputs = new Map<string, string>();
  for (const [path, { mode, id }] of entries) {
    if (mode === "160000" || isNamed(path) || setupFile.test(path)) inputs.set(path, id);
  }
  return inputs;
}

/** `machine` is whatever else the install depends on, such as the toolchains' versions. */
export function installKey(
  entries: ReadonlyMap<string, TreeEntry>,
  setup: string | undefined,
  machine: string[] = [],
): string {
  const parts = [FORMAT, setup, machine, [...installInputs(entries, setup)]];
  return createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 32);
}
