import type { Redis } from "ioredis";
import { key, retention } from "./keys.ts";

/** Repositories that Kody has lost access to. Each worker has a data folder of its own to clear of them. */
export class Removals {
  constructor(private readonly redis: Redis) {}

  async add(repoId: number): Promise<void> {
    await this.redis.zremrangebyscore(key("removals"), 0, Date.now() - retention.run);
    await this.redis.zadd(key("removals"), Date.now(), repoId);
    await this.redis.publish(key("removed"), "");
  }

  /** For a repository that is in use again. */
  async cancel(repoId: number): Promise<void> {
    await this.redis.zrem(key("removals"), repoId);
  }

  async since(time: number): Promise<number[]> {
    return (await this.redis.zrangebyscore(key("removals"), time, "+inf")).map(Number);
  }
}
