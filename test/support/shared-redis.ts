import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { startRedis } from "../../sim/redis-process.ts";

/** A Redis that outlives Kody's processes. Call it before `useWorld`. */
export function useRedis() {
  const redis = {} as Awaited<ReturnType<typeof startRedis>>;
  let folder = "";
  beforeAll(async () => {
    folder = await mkdtemp(join(tmpdir(), "kody-redis-"));
    Object.assign(redis, await startRedis(folder));
  });
  afterAll(async () => {
    await redis.kill();
    await rm(folder, { recursive: true });
  });
  return redis;
}
