import { fileURLToPath } from "node:url";

/** A file that ships with Kody. This module lies one level below the package, in `src/` and in `dist/` alike. */
export function packagePath(relative: string): string {
  return fileURLToPath(new URL(`../${relative}`, import.meta.url));
}
