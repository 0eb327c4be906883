import type { Redis } from "ioredis";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { parseStored } from "../keys.ts";
import { today } from "./run-index.ts";

const MOST_DAYS = 100;

/**
 * Lua that needs nothing. A day's hash has a counter of its changes beside it. That starts from the clock, so that a
 * Redis which has been emptied never gives a count that a reader has seen.
 */
export const savingDays = `
  local function saveInDay(day, field, record, keptMs)
    redis.call('HSET', day, field, cjson.encode(record))
    local time = redis.call('TIME')
    redis.call('SET', day .. ':version', time[1] .. string.format('%06d', time[2]), 'NX')
    redis.call('INCR', day .. ':version')
    if redis.call('PTTL', day) > 0 then return end
    for _, key in ipairs({ day, day .. ':version' }) do redis.call('PEXPIRE', key, keptMs) end
  end
`;

/** JSON records that belong to repositories, in a hash for each day. A day is read again only once it has changed. */
export class DailyRecords<T extends { repoId: number }> {
  private readonly known = new LRUCache<number, { version: string; records: T[] }>({ max: MOST_DAYS });
  private readonly schema: z.ZodType<T[]>;

  constructor(
    private readonly redis: Redis,
    private readonly prefix: string,
    schema: z.ZodType<T>,
  ) {
    // Compiled, since a month of 500 repositories is 15,000 records.
    this.schema = z.compile(z.array(schema));
  }

  /** The last days, oldest first, with the records of these repositories or of all. */
  read(count: number, repoIds: ReadonlySet<number> | undefined): Promise<{ day: number; records: T[] }[]> {
    const first = today() - count + 1;
    const days = Array.from({ length: count }, (_, index) => first + index);
    return this.readDays(days, repoIds);
  }

  async readDays(days: number[], repoIds: ReadonlySet<number> | undefined): Promise<{ day: number; records: T[] }[]> {
    const versions = await this.redis.mget(days.map((day) => `${this.prefix}:${day}:version`));
    return Promise.all(
      days.map(async (day, at) => {
        const records = await this.readDay(day, versions[at]);
        return { day, records: repoIds ? records.filter(({ repoId }) => repoIds.has(repoId)) : records };
      }),
    );
  }

  private async readDay(day: number, version: string | null | undefined): Promise<T[]> {
    if (!version) return [];
    const known = this.known.get(day);
    if (known?.version === version) return known.records;
    const texts = await this.redis.hvals(`${this.prefix}:${day}`);
    const records = parseStored(this.schema, JSON.parse(`[${texts.join()}]`), `records of ${this.prefix}`);
    this.known.set(day, { version, records });
    return records;
  }
}
