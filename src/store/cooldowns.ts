import { z } from "zod";
import type { Store } from "./index.ts";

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
    set: (model: string, cooldown: { until: number; reason: string }) =>
      records.set(model, cooldown, Math.max(1, cooldown.until - Date.now())),
  };
}
