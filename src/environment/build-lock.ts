import { mkdir, rmdir, stat, utimes } from "node:fs/promises";
import { setTimeout as delay } from "node:timers/promises";
import { ignoring } from "../git/folders.ts";

const HEARTBEAT_MS = 2000;
const STALE_MS = 15_000;
const POLL_MS = 100;

/**
 * Runs `work` while no other process on this data folder does. A holder that died stops touching its lock and loses
 * it. The lock only saves effort: should two hold it, each works in a folder of its own.
 */
export async function withBuildLock<T>(path: string, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  while (!(await mkdir(path).then(() => true, ignoring("EEXIST")))) {
    const lock = await stat(path).catch(ignoring("ENOENT"));
    if (lock && Date.now() - lock.mtimeMs > STALE_MS) await rmdir(path).catch(ignoring("ENOENT"));
    else await delay(POLL_MS, undefined, { signal });
  }
  const heartbeat = setInterval(() => utimes(path, new Date(), new Date()).catch(() => {}), HEARTBEAT_MS);
  try {
    return await work();
  } finally {
    clearInterval(heartbeat);
    await rmdir(path).catch(ignoring("ENOENT"));
  }
}
