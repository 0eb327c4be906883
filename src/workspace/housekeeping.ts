import { readFile, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { execa } from "execa";
import type { Logger } from "pino";
import { readManifest } from "../environment/provision/store.ts";
import {
  ignoring,
  moveToTrash,
  namesIn,
  repositoriesFolder,
  repositoryFolders,
  runIdOf,
  toolchainsFolder,
  trashFolder,
} from "../git/folders.ts";
import type { SandboxHost } from "../sandbox/types.ts";
import { readInstallCache } from "./install-cache/index.ts";

/** A file in a run's folder that names the install cache under its clones. */
export const USES_INSTALL_CACHE = "install-cache";

/** A run touches a mirror or an install cache a moment before it leaves its mark, so what was just used counts as in use. */
const JUST_USED_MS = 10 * 60_000;
/** Longer than any set-up may take. */
const ABANDONED_AFTER_MS = 2 * 60 * 60_000;

export type Housekeeping = ReturnType<typeof createHousekeeping>;

export function createHousekeeping(dataDir: string, host: SandboxHost, log: Logger) {
  // One removal at a time, so that they take little from the runs.
  let removals = Promise.resolve();

  function removeLater(path: string): void {
    removals = removals
      .then(() => host.remove(path))
      .catch((error) => log.warn({ err: error, path }, "Could not remove a folder; the next sweep tries again"));
  }

  /** The folder is out of the way when this resolves, and its files go in the background. */
  async function discard(folder: string): Promise<void> {
    // On a full disk even the trash folder cannot be made.
    const moved = await moveToTrash(dataDir, folder).catch(() => folder);
    if (moved) removeLater(moved);
  }

  const repositories = async () =>
    (await namesIn(repositoriesFolder(dataDir))).map((id) => repositoryFolders(dataDir, id));
  const pathsIn = async (folder: string) => (await namesIn(folder)).map((name) => join(folder, name));
  /** Drafts and locks have a dot in their names. */
  const isFinished = (path: string) => !basename(path).includes(".");

  async function sweep(isLive: (runId: string) => Promise<boolean>): Promise<void> {
    for (const path of await pathsIn(trashFolder(dataDir))) removeLater(path);
    for (const folders of await repositories()) {
      const { root, runs, stores, installs } = folders;
      for (const path of [...(await pathsIn(runs)), ...(await pathsIn(stores))]) {
        if (!(await isLive(runIdOf(basename(path))))) await discard(path);
      }
      const known = new Set(Object.values(folders));
      for (const path of (await pathsIn(root)).filter((path) => !known.has(path))) {
        if ((await idleMs(path)) > ABANDONED_AFTER_MS) await discard(path);
      }
      for (const path of await pathsIn(installs)) {
        const isOfNoUse = isFinished(path)
          ? !(await readInstallCache(path)) && !(await isBorrowed(folders, path))
          : (await idleMs(path)) > ABANDONED_AFTER_MS;
        if (isOfNoUse) await discard(path);
      }
    }
    for (const path of await pathsIn(toolchainsFolder(dataDir))) {
      if (!isFinished(path) && (await idleMs(path)) > ABANDONED_AFTER_MS) await discard(path);
    }
    await removals;
  }

  async function enforceQuota(megabytes: number): Promise<void> {
    const items = [];
    // A sandbox touches its toolchains every minute, so those in use count as just used.
    for (const path of (await pathsIn(toolchainsFolder(dataDir))).filter(isFinished)) {
      items.push({ path, kilobytes: (await readManifest(path))?.kilobytes ?? 0, idle: await idleMs(path) });
    }
    for (const folders of await repositories()) {
      for (const path of [folders.mirror, ...(await pathsIn(folders.installs)).filter(isFinished)]) {
        const kilobytes =
          path === folders.mirror ? await measure(path) : ((await readInstallCache(path))?.kilobytes ?? 0);
        items.push({ folders, path, kilobytes, idle: await idleMs(path) });
      }
    }
    let excess = items.reduce((sum, { kilobytes }) => sum + kilobytes, 0) - megabytes * 1024;
    for (const { folders, path, kilobytes } of items.sort((a, b) => b.idle - a.idle)) {
      if (excess <= 0) break;
      if ((folders && (await isBorrowed(folders, path))) || (await idleMs(path)) < JUST_USED_MS) continue;
      await discard(path);
      excess -= kilobytes;
    }
    await removals;
  }

  async function isBorrowed(folders: ReturnType<typeof repositoryFolders>, path: string): Promise<boolean> {
    const runs = await pathsIn(folders.runs);
    if (path === folders.mirror) {
      const isBuilding = !(await namesIn(folders.installs)).every(isFinished);
      return isBuilding || runs.length > 0 || (await namesIn(folders.stores)).length > 0;
    }
    const used = runs.map((run) => readFile(join(run, USES_INSTALL_CACHE), "utf8").catch(ignoring("ENOENT")));
    return (await Promise.all(used)).includes(basename(path));
  }

  return { discard, sweep, enforceQuota, idle: () => removals };
}

async function idleMs(path: string): Promise<number> {
  const stats = await stat(path).catch(ignoring("ENOENT"));
  return stats ? Date.now() - stats.mtimeMs : 0;
}

async function measure(path: string): Promise<number> {
  const { stdout } = await execa("du", ["-sk", "--", path], { reject: false });
  return Number.parseInt(stdout, 10) || 0;
}
