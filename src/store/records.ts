import type { Redis } from "ioredis";
import type { z } from "zod";
import { evaluate } from "./evaluate.ts";
import { key, parseStored } from "./keys.ts";

const replaceIfUnchanged = `
  if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
  if ARGV[3] == '0' then redis.call('SET', KEYS[1], ARGV[2]) else redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
  return 1`;

/** Small JSON records of one kind, each changed by compare-and-swap. A `keptMs` of 0 keeps them for ever. */
export class Records<T> {
  constructor(
    private readonly redis: Redis,
    private readonly kind: string,
    private readonly schema: z.ZodType<T>,
    private readonly keptMs: number,
  ) {}

  async get(id: string | number): Promise<T | undefined> {
    return this.parse(await this.redis.get(key(this.kind, id)));
  }

  async set(id: string | number, value: T, keptMs = this.keptMs): Promise<void> {
    const write = [key(this.kind, id), JSON.stringify(value)] as const;
    await (keptMs > 0 ? this.redis.set(...write, "PX", Math.ceil(keptMs)) : this.redis.set(...write));
  }

  /** `change` runs again if the record changed meanwhile, so it must have no effects of its own. Undefined writes nothing. */
  async update<Next extends T | undefined>(
    id: string | number,
    change: (current: T | undefined) => Next,
  ): Promise<Next> {
    for (;;) {
      const before = await this.redis.get(key(this.kind, id));
      const next = change(this.parse(before));
      const after = JSON.stringify(next);
      if (next === undefined || after === before) return next;
      if (await evaluate(this.redis, replaceIfUnchanged, 1, key(this.kind, id), before ?? "", after, this.keptMs))
        return next;
    }
  }

  async delete(id: string | number): Promise<void> {
    await this.redis.del(key(this.kind, id));
  }

  private parse(text: string | null): T | undefined {
    return text === null ? undefined : parseStored(this.schema, JSON.parse(text), this.kind);
  }
}
