import { mkdir, readFile, rename, utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { ignoring, repositoryFolders, uniqueName } from "../git/folders.ts";
import type { SandboxHost } from "../sandbox/types.ts";
import { withBuildLock } from "./build-lock.ts";
import { setupKey } from "./setup-key.ts";
import { buildSnapshot, layerPath, type Manifest, manifestSchema } from "./snapshot-build.ts";
import type { SetupSource } from "./types.ts";

export interface Snapshot extends Manifest {
  folder: string;
}

export interface Snapshots {
  /** The snapshot for the source's key, built if there is none. Undefined for a project with no set-up. */
  get(source: SetupSource, onBuild?: () => void): Promise<Snapshot | undefined>;
  close(): Promise<void>;
}

/** A build belongs to no run: one that is cancelled leaves it to finish for the others. */
export function createSnapshots(dataDir: string, host: SandboxHost): Snapshots {
  const building = new Map<string, Promise<Snapshot>>();
  const closing = new AbortController();
  const { signal } = closing;

  async function build(folder: string, source: SetupSource, command: string): Promise<Snapshot> {
    await mkdir(join(folder, ".."), { recursive: true });
    return withBuildLock(`${folder}.lock`, signal, async () => {
      const finished = await load(folder);
      if (finished) return finished;
      const draft = `${folder}.${uniqueName()}.draft`;
      try {
        const manifest = await buildSnapshot(host, layerPath(draft, ""), { ...source, command, signal });
        await writeFile(join(draft, "manifest.json"), JSON.stringify(manifest), { flush: true });
        await rename(draft, folder).catch(ignoring("ENOTEMPTY", "EEXIST"));
        return (await load(folder)) ?? { ...manifest, folder };
      } finally {
        await host.remove(draft);
      }
    });
  }

  return {
    async get(source, onBuild) {
      const command = source.project.setup;
      if (command === undefined) return undefined;
      const [entries, toolchains] = await Promise.all([
        source.mirror.entries(source.trustedCommit),
        host.toolchains.fingerprint(),
      ]);
      const folder = join(repositoryFolders(dataDir, source.repoId).snapshots, setupKey(entries, command, toolchains));
      const ready = await load(folder);
      if (ready) return ready;
      onBuild?.();
      const pending = building.get(folder) ?? build(folder, source, command).finally(() => building.delete(folder));
      building.set(folder, pending);
      return pending;
    },

    async close() {
      closing.abort();
      await Promise.allSettled(building.values());
    },
  };
}

/** Also marks it as used, which keeps the quota from taking it. */
async function load(folder: string): Promise<Snapshot | undefined> {
  await utimes(folder, new Date(), new Date()).catch(ignoring("ENOENT"));
  const text = await readFile(join(folder, "manifest.json"), "utf8").catch(ignoring("ENOENT"));
  return text === undefined ? undefined : { ...manifestSchema.parse(JSON.parse(text)), folder };
}
