export { pathsNamedIn, quote } from "../shell.ts";

/** Paths as `git -z` and `xargs -0` read them. */
export function joinPaths(paths: readonly string[]): string {
  return paths.map((path) => `${path}\0`).join("");
}

export function splitPaths(output: Buffer): string[] {
  return output.toString().split("\0").slice(0, -1);
}
