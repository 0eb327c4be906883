import { EventEmitter } from "node:events";
import { mkdir, readFile, rename, rm, utimes, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { z } from "zod";
import { withBuildLock } from "../../environment/build-lock.ts";
import { parseOrNothing } from "../../environment/files.ts";
import type { Provision } from "../../environment/provision/types.ts";
import { scriptOf } from "../../environment/script.ts";
import { ignoring, namesIn, repositoryFolders, uniqueName } from "../../git/folders.ts";
import type { SandboxHost } from "../../sandbox/types.ts";
import type { Repository, Watcher } from "../types.ts";
import { buildInstallCache, installSchema, layerPath } from "./build.ts";
import { installKey } from "./key.ts";
import { isDerivedFrom } from "./sources.ts";

const MANIFEST = "manifest.json";
/** A submodule's server may have been down, so an install without it is not kept for long. */
const INCOMPLETE_FOR_MS = 60 * 60_000;

/** Handed on for longer, downloads would pile up with every version that the repository ever had. */
const DOWNLOADS_KEPT_MS = 30 * 24 * 60 * 60_000;

const manifestSchema = installSchema.extend({
  builtAt: z.number(),
  /** When the oldest of its downloads was made, if an earlier install made it. */
  downloadedAt: z.number().optional(),
  files: z.number(),
  bytes: z.number(),
  kilobytes: z.number(),
});

/** What the install left on the default branch, kept for every clone that would install the same. */
export interface InstallCache extends z.infer<typeof manifestSchema> {
  folder: string;
}

export interface InstallCaches {
  /** The cache for the default branch, built if there is none or it is damaged. Undefined with no install. */
  get(repository: Repository, provision: Provision, onBuild?: () => Watcher): Promise<InstallCache | undefined>;
  close(): Promise<void>;
}

/** A build belongs to no run: one that is cancelled leaves it to finish for the others. */
export function createInstallCaches(dataDir: string, host: SandboxHost): InstallCaches {
  const pending = new Map<string, Promise<InstallCache>>();
  /** Each build's output, by its id, for all the runs that wait for it. */
  const tails = new EventEmitter().setMaxListeners(0);
  const closing = new AbortController();
  const { signal } = closing;

  async function build(
    folder: string,
    repository: Repository,
    provision: Provision,
    command: string,
    id: string,
  ): Promise<InstallCache> {
    const onTail = (tail: string) => void tails.emit(id, tail);
    const draft = `${folder}.draft`;
    try {
      const earlier = await latestWithDownloads(dirname(folder));
      const install = await buildInstallCache(host, layerPath(draft, ""), repository, {
        command,
        provision,
        signal,
        onTail,
        earlier: earlier?.folder,
      });
      const manifest = {
        ...install,
        builtAt: Date.now(),
        downloadedAt: earlier && oldestDownload(earlier),
        ...(await measure(draft)),
      };
      await writeFile(join(draft, MANIFEST), JSON.stringify(manifest), { flush: true });
      await rename(draft, folder);
      return { ...manifest, folder };
    } finally {
      await host.remove(draft);
    }
  }

  return {
    async get(repository, provision, onBuild) {
      const { mirror, trustedCommit, project, repoId, hosts } = repository;
      const command = project.setup;
      if (command === undefined) return undefined;
      const [entries, toolchains] = await Promise.all([mirror.entries(trustedCommit), host.toolchains.fingerprint()]);
      const { installs } = repositoryFolders(dataDir, repoId);
      const granted = Object.keys((await repository.submodules?.())?.objects ?? {}).map((name) => `submodule ${name}`);
      const key = installKey(entries, command, [
        toolchains + provision.key,
        JSON.stringify(project.env),
        ...project.warmUp.map(scriptOf),
        ...hosts,
        ...granted,
      ]);

      async function find(): Promise<InstallCache | undefined> {
        for (const name of await namesIn(installs)) {
          const cache = name.startsWith(key) && !name.includes(".") && (await readInstallCache(join(installs, name)));
          if (cache && isDerivedFrom(cache.sources, entries) && (await use(cache))) return cache;
        }
        return undefined;
      }

      const ready = await find();
      if (ready) return ready;
      await mkdir(installs, { recursive: true });
      const id = `${repoId} ${key} ${trustedCommit}`;
      const built =
        pending.get(id) ??
        withBuildLock(
          join(installs, `${key}.lock`),
          signal,
          async () =>
            (await find()) ?? build(join(installs, `${key}-${uniqueName()}`), repository, provision, command, id),
        ).finally(() => pending.delete(id));
      pending.set(id, built);
      const watcher = onBuild?.();
      if (!watcher) return built;
      tails.on(id, watcher.print);
      const [{ status }] = await Promise.allSettled([built]);
      tails.off(id, watcher.print);
      watcher.end(status === "fulfilled");
      return built;
    },

    async close() {
      closing.abort();
      await Promise.allSettled(pending.values());
    },
  };
}

/** Undefined for one that is damaged or was given up. */
export async function readInstallCache(folder: string): Promise<InstallCache | undefined> {
  const text = await readFile(join(folder, MANIFEST), "utf8").catch(ignoring("ENOENT", "ENOTDIR"));
  const manifest = manifestSchema.safeParse(parseOrNothing(JSON.parse, text ?? "")).data;
  return manifest && { ...manifest, folder };
}

const oldestDownload = ({ downloadedAt, builtAt }: InstallCache) => downloadedAt ?? builtAt;

async function latestWithDownloads(installs: string): Promise<InstallCache | undefined> {
  const names = (await namesIn(installs)).filter((name) => !name.includes("."));
  const caches = await Promise.all(names.map((name) => readInstallCache(join(installs, name))));
  const [latest] = caches.filter((cache) => cache !== undefined).sort((a, b) => b.builtAt - a.builtAt);
  return latest && Date.now() - oldestDownload(latest) < DOWNLOADS_KEPT_MS && (await use(latest)) ? latest : undefined;
}

/** Counts in progress, by folder. Runs that start together share one. */
const counts = new Map<string, ReturnType<typeof measure>>();

/** Marks a cache as used, which keeps the quota from taking it. One that is no longer whole is given up instead. */
async function use({ folder, files, bytes, builtAt, emptySubmodules }: InstallCache): Promise<boolean> {
  await utimes(folder, new Date(), new Date()).catch(ignoring("ENOENT"));
  const counting = counts.get(folder) ?? measure(folder).finally(() => counts.delete(folder));
  counts.set(folder, counting);
  const found = await counting;
  const hasExpired = emptySubmodules.length > 0 && Date.now() - builtAt > INCOMPLETE_FOR_MS;
  if (found.files === files && found.bytes === bytes && !hasExpired) return true;
  await rm(join(folder, MANIFEST), { force: true });
  return false;
}

/** `bytes` is the files' length, and `kilobytes` their room on the disk. It opens no file and follows no link. */
async function measure(folder: string): Promise<{ files: number; bytes: number; kilobytes: number }> {
  const sizes = ["-type", "f", "-printf", "%s %k\\n", "-o", "-printf", "0 %k\\n"];
  const { stdout } = await execa("find", [layerPath(folder, ""), ...sizes], { reject: false });
  const total = { files: 0, bytes: 0, kilobytes: 0 };
  for (const [, bytes, kilobytes] of stdout.matchAll(/(\d+) (\d+)/g)) {
    total.files++;
    total.bytes += Number(bytes);
    total.kilobytes += Number(kilobytes);
  }
  return total;
}
