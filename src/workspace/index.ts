import { join } from "node:path";
import type { Logger } from "pino";
import { openingName, repositoryFolders } from "../git/folders.ts";
import type { SandboxHost } from "../sandbox/types.ts";
import { createHousekeeping } from "./housekeeping.ts";
import { createSnapshots } from "./snapshots.ts";
import type { Workshops } from "./types.ts";
import { openWorkshop } from "./workshop.ts";

export { detectProject } from "./project/detect.ts";
export { missingToolchains } from "./project/toolchains.ts";
export { missingTests } from "./test-requirements.ts";
export type { Workshops };

export function createWorkshops({
  dataDir,
  sandboxHost: host,
  log,
}: {
  dataDir: string;
  sandboxHost: SandboxHost;
  log: Logger;
}): Workshops {
  const housekeeping = createHousekeeping(dataDir, host, log);
  const snapshots = createSnapshots(dataDir, host);
  return {
    open(options) {
      const folder = join(repositoryFolders(dataDir, options.repoId).runs, openingName(options.runId));
      return openWorkshop({ host, snapshots, housekeeping }, options, folder);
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
