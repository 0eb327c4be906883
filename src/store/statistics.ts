import type { Redis } from "ioredis";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { key, parseStored } from "./keys.ts";
import { today } from "./run-index.ts";
import type { liveStatuses } from "./run-record.ts";
import { DAILY, DAYS_KEPT, TOTALS } from "./tally-scripts.ts";

/** Not for ever, since Redis can be restored from a backup, and its clock can be behind this one. */
const PAST_DAY_KEPT_MS = 10 * 60_000;

const ended = z.number().optional();

/** One repository's day. */
const figuresSchema = z.object({
  succeeded: ended,
  failed: ended,
  cancelled: ended,
  superseded: ended,
  /** For each pull request that was opened, the time since its command. */
  msToPull: z.array(z.number()).optional(),
  /** `usd` is absent where the price is unknown, and `at` is the time of the last reply. */
  models: z.record(z.string(), z.object({ tokens: z.number(), usd: z.number().optional(), at: z.number() })).optional(),
});

export type Figures = z.infer<typeof figuresSchema> & { repoId: number };

export interface Total {
  name: string;
  labels: string[];
  value: number;
}

/** What all of Kody's processes have counted. The scripts in tally-scripts.ts write it. */
export class Statistics {
  /** A day that is over no longer changes. */
  private readonly pastDays = new LRUCache<number, Figures[]>({
    max: DAYS_KEPT,
    ttl: PAST_DAY_KEPT_MS,
    ignoreFetchAbort: true,
    fetchMethod: (day) => this.readDay(day),
  });

  constructor(private readonly redis: Redis) {}

  /** The last days, oldest first, with the figures of these repositories or of all. */
  daily(days: number, repoIds: ReadonlySet<number> | undefined): Promise<{ day: number; repos: Figures[] }[]> {
    const read = async (day: number) => {
      const repos = await (day < today() ? this.pastDays.forceFetch(day) : this.readDay(day));
      return { day, repos: repoIds ? repos.filter(({ repoId }) => repoIds.has(repoId)) : repos };
    };
    const first = today() - days + 1;
    return Promise.all(Array.from({ length: days }, (_, index) => read(first + index)));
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

  private async readDay(day: number): Promise<Figures[]> {
    return Object.entries(await this.redis.hgetall(`${DAILY}:${day}`)).map(([id, text]) =>
      Object.assign(parseStored(figuresSchema, JSON.parse(text), "daily figures"), { repoId: Number(id) }),
    );
  }
}
