import type { Redis } from "ioredis";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { key, parseStored } from "./keys.ts";
import { today } from "./run-index.ts";
import type { liveStatuses } from "./run-record.ts";
import { DAILY, DAYS_KEPT, TOTALS, VERSION } from "./tally-scripts.ts";

const ended = z.number().optional();

/** One repository's day. */
const figuresSchema = z.object({
  repoId: z.number(),
  succeeded: ended,
  failed: ended,
  cancelled: ended,
  superseded: ended,
  /** For each pull request that was opened, the time since its command. */
  msToPull: z.array(z.number()).optional(),
  /** `usd` is absent where the price is unknown, and `at` is the time of the last reply. */
  models: z.record(z.string(), z.object({ tokens: z.number(), usd: z.number().optional(), at: z.number() })).optional(),
});

/** Compiled, since a month of a hundred repositories is 3,000 of them. */
const daySchema = z.compile(z.array(figuresSchema));

export type Figures = z.infer<typeof figuresSchema>;

export interface Total {
  name: string;
  labels: string[];
  value: number;
}

/** What all of Kody's processes have counted. The scripts in tally-scripts.ts write it. */
export class Statistics {
  /** A day is read again only once it has changed. */
  private readonly days = new LRUCache<number, { version: string; repos: Figures[] }>({ max: DAYS_KEPT + 1 });

  constructor(private readonly redis: Redis) {}

  /** The last days, oldest first, with the figures of these repositories or of all. */
  async daily(count: number, repoIds: ReadonlySet<number> | undefined): Promise<{ day: number; repos: Figures[] }[]> {
    const first = today() - count + 1;
    const days = Array.from({ length: count }, (_, index) => first + index);
    const versions = await this.redis.mget(days.map((day) => `${DAILY}:${day}${VERSION}`));
    return Promise.all(
      days.map(async (day, at) => {
        const repos = await this.readDay(day, versions[at]);
        return { day, repos: repoIds ? repos.filter(({ repoId }) => repoIds.has(repoId)) : repos };
      }),
    );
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

  private async readDay(day: number, version: string | null | undefined): Promise<Figures[]> {
    if (!version) return [];
    const known = this.days.get(day);
    if (known?.version === version) return known.repos;
    const records = await this.redis.hvals(`${DAILY}:${day}`);
    const repos = parseStored(daySchema, JSON.parse(`[${records.join()}]`), "daily figures");
    this.days.set(day, { version, repos });
    return repos;
  }
}
