import { fileURLToPath } from "node:url";

/** A file that ships with Kody. This module lies one level below the package, in `src/` and in `dist/` alike. */
export function packagePath(relative: string): string {
  return fileURLToPath(new URL(`../${relative}`, import.meta.url));
}

/**
 * Where Node 22.8 and later keep compiled code from one start to the next. Whoever can write there can run code as
 * Kody, so it lies among the libraries and not in the shared temp folder. If that is read-only, Node does without.
 */
export const COMPILE_CACHE = packagePath("node_modules/.cache/kody");
