import { join } from "node:path";
import type { Logger } from "pino";
import { openingName, repositoryFolders } from "../git/folders.ts";
import type { SandboxHost } from "../sandbox/types.ts";
import { createHousekeeping } from "./housekeeping.ts";
import { openRunSandboxes } from "./run-sandboxes.ts";
import { createSnapshots } from "./snapshots.ts";
import type { WorkspaceManager } from "./types.ts";

export { detectProject } from "../environment/detect.ts";
export { missingToolchains } from "../environment/toolchains.ts";
export { missingTests } from "./test-requirements.ts";
export type { WorkspaceManager };

export function createWorkspaceManager({
  dataDir,
  sandboxHost: host,
  log,
}: {
  dataDir: string;
  sandboxHost: SandboxHost;
  log: Logger;
}): WorkspaceManager {
  const housekeeping = createHousekeeping(dataDir, host, log);
  const snapshots = createSnapshots(dataDir, host);
  return {
    open(options) {
      const folder = join(repositoryFolders(dataDir, options.repoId).runs, openingName(options.runId));
      return openRunSandboxes({ host, snapshots, housekeeping }, options, folder);
    },

    async warm(source) {
      await Promise.all([snapshots.get(source), source.mirror.fetchTags()]).catch((error) =>
        log.warn({ err: error, repoId: source.repoId }, "Set-up failed"),
      );
    },

    async removeRepository(repoId) {
      await housekeeping.discard(repositoryFolders(dataDir, repoId).root);
      await housekeeping.idle();
    },

    sweep: housekeeping.sweep,
    enforceQuota: housekeeping.enforceQuota,

    async close() {
      await snapshots.close();
      await housekeeping.idle();
    },
  };
}
