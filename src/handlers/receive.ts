import { z } from "zod";
import { describeIssues, hasCode, KodyError, toFailure } from "../errors.ts";
import { listMissedDeliveries, readDeliveryPayload } from "../github/deliveries.ts";
import type { Services } from "../services/services.ts";
import { noticeSharedChange } from "../services/shared-source.ts";
import { DAY_MS, retention } from "../store/keys.ts";
import { concernsKody, translate, type Webhook } from "./translate.ts";

/** A delivery can show in GitHub's list minutes after its time. */
const LISTING_LAG_MS = 10 * 60_000;

/** As long as any GitHub keeps one. */
const DELIVERY_KEPT_MS = 6 * DAY_MS;
const FETCHED_AT_ONCE = 8;
/** A busy repository has thousands of these, and a command must not wait behind them. A run that awaits CI also looks for itself. */
const CI_EVENTS = ["check_run", "check_suite", "status"];
const CI_EVENTS_PER_SWEEP = 40;
const MOST_CI_EVENTS_OWED = 2000;

const owedSchema = z.object({ id: z.string(), guid: z.string(), event: z.string(), delivered_at: z.number() });
type Owed = z.infer<typeof owedSchema>;

const sweepKind = {
  name: "sweep",
  schema: z.object({
    format: z.literal(1),
    redisBornAt: z.number(),
    sweptAt: z.number(),
    /** Deliveries from before `sweptAt` that are still to be fetched. */
    owed: z.array(owedSchema).optional(),
  }),
  keptMs: 0,
};
const sweptKind = { name: "swept", schema: z.literal(true), keptMs: retention.commandIdentity };

/** Resolves once all that the webhook asks of Kody is stored. It calls nothing but Redis. */
export async function receive(services: Services, webhook: Webhook): Promise<void> {
  try {
    for (const event of translate(webhook, services.settings.app.id)) {
      await noticeSharedChange(services, event);
      await services.scheduler.accept(event);
    }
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
  const { github, store, settings } = services;
  const startedAt = Date.now();
  const sweep = await markFirstUse(services);
  const since = Math.max(sweep.redisBornAt, sweep.sweptAt - LISTING_LAG_MS, startedAt - DELIVERY_KEPT_MS);
  const listed = await listMissedDeliveries(github, since, Boolean(settings.webhookProxyUrl));
  const known = [
    ...(sweep.owed ?? []).filter(({ delivered_at }) => delivered_at > startedAt - DELIVERY_KEPT_MS),
    ...listed.filter(({ event, action }) => concernsKody(event, action)).map((delivery) => owedSchema.parse(delivery)),
  ];
  const unique = [...new Map(known.map((delivery) => [delivery.guid, delivery])).values()];
  const wasSwept = await Promise.all(unique.map(({ guid }) => store.records(sweptKind).get(guid)));
  const due = unique.filter((_delivery, index) => !wasSwept[index]);

  const ofCi = due.filter(({ event }) => CI_EVENTS.includes(event));
  const others = due.filter(({ event }) => !CI_EVENTS.includes(event));
  const unread = await fetchInTurn(services, [...others, ...ofCi.splice(0, CI_EVENTS_PER_SWEEP)]);
  const owed = [...unread, ...ofCi.slice(-MOST_CI_EVENTS_OWED)];
  await store.records(sweepKind).set("deliveries", { ...sweep, sweptAt: startedAt, owed });
}

/** Takes the deliveries in, in their order. Gives those that GitHub would not hand over, which hold up no other. */
async function fetchInTurn(services: Services, deliveries: Owed[]): Promise<Owed[]> {
  const { github, store, log } = services;
  const unread: Owed[] = [];
  for (let start = 0; start < deliveries.length; start += FETCHED_AT_ONCE) {
    const batch = deliveries.slice(start, start + FETCHED_AT_ONCE);
    const payloads = await Promise.all(batch.map((delivery) => readDeliveryPayload(github, delivery).catch(toFailure)));
    for (const [index, delivery] of batch.entries()) {
      const [payload, { event: name, guid: id }] = [payloads[index], delivery];
      if (payload instanceof KodyError) {
        log.warn({ err: payload, delivery: id }, "could not fetch a missed delivery");
        // One that is listed may not be readable yet. If it stays so, it never will be.
        if (payload.retryable || delivery.delivered_at > Date.now() - LISTING_LAG_MS) unread.push(delivery);
        continue;
      }
      await receive(services, { name, id, payload }).catch((err) => {
        if (!hasCode(err, "input")) throw err;
        log.warn({ err, delivery: id }, "skipped a missed delivery");
      });
      await store.records(sweptKind).set(id, true);
    }
    if (payloads.some((payload) => payload instanceof KodyError && payload.retryAfterMs))
      return [...unread, ...deliveries.slice(start + FETCHED_AT_ONCE)];
  }
  return unread;
}
