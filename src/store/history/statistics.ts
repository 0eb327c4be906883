import type { Redis } from "ioredis";
import { z } from "zod";
import { key } from "../keys.ts";
import type { liveStatuses } from "../run-record.ts";
import { DailyRecords } from "./daily-records.ts";
import { DAILY, TOTALS } from "./tally-scripts.ts";

/** One repository's day. */
const figuresSchema = z.object({
  repoId: z.number(),
  /** For each pull request that was opened, the time since its command. */
  msToPull: z.array(z.number()).optional(),
  /** `usd` is absent where the price is unknown, and `at` is the time of the last reply. */
  models: z.record(z.string(), z.object({ tokens: z.number(), usd: z.number().optional(), at: z.number() })).optional(),
});

export type Figures = z.infer<typeof figuresSchema>;

export interface Total {
  name: string;
  labels: string[];
  value: number;
}

/** What all of Kody's processes have counted. The scripts in tally-scripts.ts write it. */
export class Statistics {
  readonly daily: DailyRecords<Figures>;

  constructor(private readonly redis: Redis) {
    this.daily = new DailyRecords(redis, DAILY, figuresSchema);
  }

  async totals(): Promise<Total[]> {
    return Object.entries(await this.redis.hgetall(TOTALS)).map(([field, value]) => {
      const [name = "", ...labels] = field.split("\t");
      return { name, labels, value: Number(value) };
    });
  }

  countLive(status: (typeof liveStatuses)[number]): Promise<number> {
    return this.redis.zcard(key("runs", "status", status));
  }

  async countFallback(from: string, to: string, reason: string): Promise<void> {
    await this.redis.hincrby(TOTALS, ["fallbacks", from, to, reason].join("\t"), 1);
  }
}
