import type { Environment } from "../config/environment.ts";
import { createCache } from "./cache.ts";
import { moveToTrash, removeFolder, repositoryFolders } from "./folders.ts";
import { openMirror } from "./mirror.ts";
import type { Mirrors } from "./types.ts";

export { isRefName } from "./names.ts";

export function createMirrors({ dataDir, environment }: { dataDir: string; environment: Environment }): Mirrors {
  const remember = createCache();
  return {
    open: (repoId, remote) =>
      openMirror({
        dataDir,
        repoId,
        remote,
        environment,
        // Knowing an object's id must not open it to another repository.
        remember: (key, load, bytesOf) => remember(`${repoId} ${key}`, load, bytesOf),
      }),

    async remove(repoId) {
      const moved = await moveToTrash(dataDir, repositoryFolders(dataDir, repoId).mirror);
      if (moved) await removeFolder(moved);
    },
  };
}
