import { existsSync, type FSWatcher, statSync, watch } from "node:fs";
import { dirname } from "node:path";
import { contains } from "./folders.ts";
import type { Mount } from "./types.ts";

/**
 * A hidden file is covered as a sandbox starts. One that appears later has no cover, and one that is replaced, as
 * editors and `npm login` do, loses it. This tells of either, so that the sandbox can be started again.
 */
export function watchHidden(hidden: readonly string[], mounts: readonly Mount[]) {
  const paths = hidden.filter((path) => mounts.some(({ source }) => contains(source, path)));
  const before = paths.map(identityOf);
  const watchers = new Map<string, FSWatcher>();
  const changed = new Promise<void>((resolve) => {
    const look = () => {
      for (const folder of paths.map(nearestFolder)) {
        if (watchers.has(folder)) continue;
        try {
          watchers.set(folder, watch(folder, { persistent: false }, look).on("error", look));
        } catch {
          // Kody may not read the folder, and then neither may its sandboxes.
        }
      }
      if (paths.map(identityOf).some((now, index) => now !== undefined && now !== before[index])) resolve();
    };
    look();
  });
  const close = () => {
    for (const watcher of watchers.values()) watcher.close();
  };
  return { changed, close };
}

function identityOf(path: string): number | undefined {
  return existsSync(path) ? statSync(path, { throwIfNoEntry: false })?.ino : undefined;
}

function nearestFolder(path: string): string {
  return existsSync(dirname(path)) ? dirname(path) : nearestFolder(dirname(path));
}
