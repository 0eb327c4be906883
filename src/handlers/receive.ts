import { z } from "zod";
import { describeIssues, KodyError } from "../errors.ts";
import { listMissedDeliveries, readDeliveryPayload } from "../github/deliveries.ts";
import type { Services } from "../services/services.ts";
import { DAY_MS, retention } from "../store/keys.ts";
import { concernsKody, translate, type Webhook } from "./translate.ts";

/** A delivery can show in GitHub's list minutes after its time. */
const LISTING_LAG_MS = 10 * 60_000;

const sweepKind = {
  name: "sweep",
  schema: z.object({ format: z.literal(1), redisBornAt: z.number(), sweptAt: z.number() }),
  keptMs: 0,
};
const sweptKind = { name: "swept", schema: z.literal(true), keptMs: retention.commandIdentity };

/** Resolves once all that the webhook asks of Kody is stored. It calls nothing but Redis. */
export async function receive({ settings, scheduler }: Services, webhook: Webhook): Promise<void> {
  try {
    for (const event of translate(webhook, settings.app.id)) await scheduler.accept(event);
  } catch (cause) {
    if (!(cause instanceof z.ZodError)) throw cause;
    throw new KodyError("input", `Not a ${webhook.name} payload: ${describeIssues(cause)[0]}`, { cause });
  }
}

/** A Redis that is new cannot tell which old commands were carried out, so its sweeps start at its first use. */
export function markFirstUse({ store }: Services) {
  const now = Math.floor(Date.now() / 1000) * 1000;
  return store
    .records(sweepKind)
    .update("deliveries", (known) => known ?? { format: 1, redisBornAt: now, sweptAt: now });
}

/** GitHub never resends a webhook, so Kody fetches those that did not arrive. */
export async function receiveMissed(services: Services): Promise<void> {
  const { github, store, settings, log } = services;
  const startedAt = Date.now();
  const sweep = await markFirstUse(services);
  const since = Math.max(sweep.redisBornAt, sweep.sweptAt - LISTING_LAG_MS, startedAt - 6 * DAY_MS);
  const swept = store.records(sweptKind);

  for (const delivery of await listMissedDeliveries(github, since, Boolean(settings.webhookProxyUrl))) {
    if (!concernsKody(delivery.event, delivery.action) || (await swept.get(delivery.guid))) continue;
    const payload = await readDeliveryPayload(github, delivery);
    await receive(services, { name: delivery.event, id: delivery.guid, payload }).catch((err) => {
      if (!(err instanceof KodyError && err.code === "input")) throw err;
      log.warn({ err, delivery: delivery.guid }, "skipped a missed delivery");
    });
    await swept.set(delivery.guid, true);
  }
  await store.records(sweepKind).set("deliveries", { ...sweep, sweptAt: startedAt });
}
