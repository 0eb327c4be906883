import { join } from "node:path";
import type { Logger } from "pino";
import { openingName, repositoryFolders } from "../git/folders.ts";
import type { SandboxHost } from "../sandbox/types.ts";
import { Clones } from "./clones.ts";
import { createHousekeeping } from "./housekeeping.ts";
import { createInstallCaches } from "./install-cache/index.ts";
import type { Repository, RunOptions } from "./types.ts";

export { detectProject } from "../environment/detect.ts";
export { missingToolchains } from "../environment/toolchains.ts";
export { missingTests } from "./test-requirements.ts";
export type { Workspace } from "./workspace.ts";
export type { Clones };

/** One worker's clones and install caches. */
export interface Workspaces {
  open(options: RunOptions): Clones;
  /** Fetches new tags, and builds the install cache if there is none. A failure is logged, and the next run reports it. */
  warm(repository: Repository): Promise<void>;
  removeRepository(repoId: number): Promise<void>;
  /** Removes what dead runs and interrupted installs left behind. */
  sweep(isLive: (runId: string) => Promise<boolean>): Promise<void>;
  /** Removes mirrors and install caches that no run uses, least recently used first, until the rest fit. */
  enforceQuota(megabytes: number): Promise<void>;
  /** Stops installs in progress and waits for folders that are still being removed. */
  close(): Promise<void>;
}

export function createWorkspaces({
  dataDir,
  sandboxHost: host,
  log,
}: {
  dataDir: string;
  sandboxHost: SandboxHost;
  log: Logger;
}): Workspaces {
  const housekeeping = createHousekeeping(dataDir, host, log);
  const installCaches = createInstallCaches(dataDir, host);
  return {
    open(options) {
      const folder = join(repositoryFolders(dataDir, options.repoId).runs, openingName(options.runId));
      return new Clones({ host, installCaches, housekeeping }, options, folder);
    },

    async warm(repository) {
      await Promise.all([installCaches.get(repository), repository.mirror.fetchTags()]).catch((error) =>
        log.warn({ err: error, repoId: repository.repoId }, "Set-up failed"),
      );
    },

    async removeRepository(repoId) {
      await housekeeping.discard(repositoryFolders(dataDir, repoId).root);
      await housekeeping.idle();
    },

    sweep: housekeeping.sweep,
    enforceQuota: housekeeping.enforceQuota,

    async close() {
      await installCaches.close();
      await housekeeping.idle();
    },
  };
}
