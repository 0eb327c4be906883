import { z } from "zod";
import type { Store } from "./index.ts";
import { key } from "./keys.ts";

const ALL = key("cooldowns");
const cooldownSchema = z.looseObject({ until: z.number(), reason: z.string() });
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
    /** Every cool-down in force, by `provider/model`. What follows `#` in a record's name tells accounts apart. */
    async all(): Promise<Map<string, Cooldown>> {
      const found = await this.get(await store.redis.zrangebyscore(ALL, Date.now(), "+inf"));
      return new Map(Object.entries(found).map(([name, cooldown]) => [name.replace(/#\w+$/, ""), cooldown]));
    },
  };
}
