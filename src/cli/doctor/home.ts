import { readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";

/** The nearest folder, from this one up, that Kody is run from: it has Kody's data folder or its `.env`. */
export function findHome(folder: string): string | undefined {
  // Anyone could put an `.env` in a shared folder such as /tmp.
  const own = (name: string) => {
    const found = statSync(join(folder, name), { throwIfNoEntry: false });
    return found?.uid === process.getuid?.() ? found : undefined;
  };
  const hasSettings = () => /^\s*(export +)?(APP_ID|KODY_\w+)\s*=/m.test(readFileSync(join(folder, ".env"), "utf8"));
  if (own(".kody-data") || (own(".env")?.isFile() && hasSettings())) return folder;
  return dirname(folder) === folder ? undefined : findHome(dirname(folder));
}
