import { join } from "node:path";
import type { Logger } from "pino";
import { createProvisioner } from "../environment/provision/index.ts";
import type { Provision } from "../environment/provision/types.ts";
import { needsOf } from "../environment/toolchains.ts";
import type { Project } from "../environment/types.ts";
import { openingName, repositoryFolders } from "../git/folders.ts";
import type { SandboxHost } from "../sandbox/types.ts";
import { Clones } from "./clones.ts";
import { createHousekeeping } from "./housekeeping.ts";
import { createInstallCaches } from "./install-cache/index.ts";
import { Lanes } from "./lanes.ts";
import type { Repository, RunOptions } from "./types.ts";

export { detectProject } from "../environment/detect.ts";
export { missingTests } from "./test-requirements.ts";
export type { Workspace } from "./workspace.ts";
export type { Clones };

/** One worker's clones and install caches. */
export interface Workspaces {
  /** Installs the toolchains and services that the project needs, unless they are there. */
  provide(project: Project, onActivity?: (activity: string) => void): Promise<Provision>;
  /** A run that has asked for its provision gives it, so that its clones get what it was told of. */
  open(options: RunOptions, provision?: Promise<Provision>): Clones;
  /** Fetches new tags, and builds the install cache if there is none. A failure is logged, and the next run reports it. */
  warm(repository: Repository): Promise<void>;
  /** Changes when one of this machine's own toolchains does. */
  fingerprint(): Promise<string>;
  removeRepository(repoId: number): Promise<void>;
  /** Removes what dead runs and interrupted installs left behind. */
  sweep(isLive: (runId: string) => Promise<boolean>): Promise<void>;
  /** Removes mirrors, toolchains and install caches that no run uses, least recently used first, until the rest fit. */
  enforceQuota(megabytes: number): Promise<void>;
  /** Stops installs in progress and waits for folders that are still being removed. */
  close(): Promise<void>;
}

export function createWorkspaces({
  dataDir,
  sandboxHost: host,
  condaChannel,
  log,
}: {
  dataDir: string;
  sandboxHost: SandboxHost;
  condaChannel?: string | undefined;
  log: Logger;
}): Workspaces {
  const housekeeping = createHousekeeping(dataDir, host, log);
  const installCaches = createInstallCaches(dataDir, host);
  const lanes = new Lanes();
  const provisioner = createProvisioner({ dataDir, host, condaChannel });
  const provide: Workspaces["provide"] = (project, onActivity) => provisioner.provide(needsOf(project), onActivity);
  return {
    provide,

    open(options, provision = provide(options.project, options.onActivity)) {
      // Whoever makes the first clone is told.
      provision.catch(() => {});
      const folder = join(repositoryFolders(dataDir, options.repoId).runs, openingName(options.runId));
      return new Clones({ host, provision, installCaches, housekeeping, lanes }, options, folder);
    },

    async warm(repository) {
      const installed = provide(repository.project).then((provision) => installCaches.get(repository, provision));
      await Promise.all([installed, repository.mirror.fetchTags()]).catch((error) =>
        log.warn({ err: error, repoId: repository.repoId }, "Set-up failed"),
      );
    },

    async removeRepository(repoId) {
      await housekeeping.discard(repositoryFolders(dataDir, repoId).root);
      await housekeeping.idle();
    },

    fingerprint: host.toolchains.fingerprint,
    sweep: housekeeping.sweep,
    enforceQuota: housekeeping.enforceQuota,

    async close() {
      await Promise.all([provisioner.close(), installCaches.close()]);
      await housekeeping.idle();
    },
  };
}
