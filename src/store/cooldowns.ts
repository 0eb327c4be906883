import { z } from "zod";
import type { Store } from "./index.ts";
import { DAY_MS, key, parseStored } from "./keys.ts";

const ALL = key("cooldowns");
const cooldownSchema = z.looseObject({ until: z.number(), reason: z.string() });
const REFUSALS = key("model-refusals", 1);
const REFUSAL_KEPT_MS = 7 * DAY_MS;
const refusalSchema = z.object({ at: z.number(), reason: z.string() });
type Cooldown = z.infer<typeof cooldownSchema>;

/** Models that every run should leave alone for now. A record expires when its cool-down does. */
export function sharedCooldowns(store: Store) {
  const records = store.records({ name: "cooldown", schema: cooldownSchema, keptMs: 0 });
  return {
    async get(models: string[]): Promise<Record<string, Cooldown>> {
      const found = await Promise.all(models.map(async (model) => [model, await records.get(model)] as const));
      return Object.fromEntries(found.flatMap(([model, cooldown]) => (cooldown ? [[model, cooldown]] : [])));
    },
    async set(model: string, cooldown: { until: number; reason: string }): Promise<void> {
      await Promise.all([
        records.set(model, cooldown, Math.max(1, cooldown.until - Date.now())),
        store.redis.multi().zremrangebyscore(ALL, 0, Date.now()).zadd(ALL, cooldown.until, model).exec(),
      ]);
    },
    /** A model's latest answer: a refusal that only a person can mend, or else a reply, which ends one. */
    async noteAnswer(model: string, reason: string | undefined): Promise<void> {
      const { redis } = store;
      if (reason) return void (await redis.hset(REFUSALS, model, JSON.stringify({ at: Date.now(), reason })));
      if ((await redis.hdel(REFUSALS, model)) === 0) return;
      for (const name of await redis.zrange(ALL, "0", "-1"))
        if (name.startsWith(`${model}#`)) await records.delete(name);
    },
    /** By `provider/model`, each model whose latest answer was such a refusal. */
    async refusals(): Promise<Map<string, z.infer<typeof refusalSchema>>> {
      const found = new Map();
      for (const [model, text] of Object.entries(await store.redis.hgetall(REFUSALS))) {
        const refusal = parseStored(refusalSchema, JSON.parse(text), "refusal");
        if (refusal.at > Date.now() - REFUSAL_KEPT_MS) found.set(model, refusal);
        else await store.redis.hdel(REFUSALS, model);
      }
      return found;
    },
    /** Every cool-down in force, by `provider/model`. What follows `#` in a record's name tells accounts apart. */
    async all(): Promise<Map<string, Cooldown>> {
      const found = await this.get(await store.redis.zrangebyscore(ALL, Date.now(), "+inf"));
      return new Map(Object.entries(found).map(([name, cooldown]) => [name.replace(/#\w+$/, ""), cooldown]));
    },
  };
}
