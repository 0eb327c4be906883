import type { Redis } from "ioredis";
import { key, retention } from "./keys.ts";

/** Days are UTC. */
function dayKey(repoId: number): string {
  return key("spend", new Date().toISOString().slice(0, 10), repoId);
}

/** Dollars that each repository has spent on models today. */
export class Spend {
  constructor(private readonly redis: Redis) {}

  async today(repoId: number): Promise<number> {
    return Number(await this.redis.get(dayKey(repoId)));
  }

  /** Gives the day's new total, which includes what other runs have spent. */
  async add(repoId: number, usd: number): Promise<number> {
    const day = dayKey(repoId);
    const answers = await this.redis.multi().incrbyfloat(day, usd).pexpire(day, retention.run).exec();
    return Number(answers?.[0]?.[1]);
  }
}
