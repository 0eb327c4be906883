import { posix } from "node:path";
import type { TreeEntry } from "../git/types.ts";

/** What installs and test runs leave in a checkout. It is never a change, even where no .gitignore says so. */
const byproducts = "node_modules .pnpm-store .venv __pycache__ .pytest_cache .mypy_cache .ruff_cache .gradle".split(
  " ",
);

const dependency =
  /(^|\/)(node_modules|\.pnpm-store|\.yarn|\.pnp\.[^/]*|\.?venv|\.tox|vendor|\.bundle|\.husky|[^/]*\.egg-info|_version\.py|[^/]*[.-]lock(\.\w+)?)(\/|$)/;

/** Ignore rules for the byproducts, but for a kind that the repository tracks. */
export function byproductRules(entries: ReadonlyMap<string, TreeEntry>): string[] {
  const listing = `/${[...entries.keys()].join("\n/")}`;
  return [...byproducts.filter((name) => !listing.includes(`/${name}/`)).map((name) => `${name}/`), "*.egg-info/"];
}

/** Whether a path lies in a byproduct, or in one of these outputs. */
export function isOutput(path: string, outputs: readonly string[]): boolean {
  const folders = path.split("/").slice(0, -1);
  return (
    folders.some((name) => byproducts.includes(name) || name.endsWith(".egg-info")) ||
    outputs.some((output) => (output.endsWith("/") ? path.startsWith(output) : path === output))
  );
}

/** An ignore rule for exactly this path. */
export function ruleFor(path: string): string {
  return `/${path.replace(/[\\*?[ ]/g, "\\$&").replace(/[\r\n]/g, "?")}`;
}

/**
 * What to do with something that set-up left in the checkout. A `dependency` holds for every tree with the same key,
 * a `built` file only for the sources that it came from, and the gates make a `disposable` one again by themselves.
 */
export function kindOfOutput(
  path: string,
  entries: ReadonlyMap<string, TreeEntry>,
): "dependency" | "built" | "disposable" {
  const name = posix.basename(path);
  const beside = (...manifests: string[]) =>
    manifests.some((file) => entries.has(posix.join(posix.dirname(path), file)));
  if (name === "__pycache__" || name === ".gradle" || name === ".kotlin") return "disposable";
  if (name === "target" && beside("pom.xml")) return "disposable";
  if (name === "build" && beside("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")) {
    return "disposable";
  }
  // Cargo builds a crate again when its files are newer, and every checkout is newer than the cache.
  if (name === "target" && beside("Cargo.toml")) return "dependency";
  return dependency.test(path) || entries.has(path) ? "dependency" : "built";
}
