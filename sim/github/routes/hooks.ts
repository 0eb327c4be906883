import { z } from "zod";
import { found, Reply } from "../reply.ts";
import { appRoute, type Call, input, link, pageSize, param, query } from "../route.ts";
import { type Delivery, headersOf } from "../webhooks.ts";

const retentionMs = 3 * 24 * 3_600_000;

function deliveryView(delivery: Delivery) {
  const { id, guid, event, action, redelivery, status } = delivery;
  return {
    ...{ id, guid, event, action, redelivery, status, status_code: delivery.statusCode, throttled_at: null },
    delivered_at: delivery.deliveredAt,
    duration: Number(delivery.seconds.toFixed(2)),
    installation_id: delivery.installationId,
    repository_id: delivery.repositoryId,
  };
}

function retained({ hub }: Call): Delivery[] {
  return hub.webhooks.deliveries.filter(({ deliveredAt }) => Date.parse(deliveredAt) > hub.nowMs() - retentionMs);
}

const deliveryOf = (call: Call) => found(retained(call).find(({ id }) => id === BigInt(param(call, "delivery_id"))));

const configView = ({ hub }: Call) => ({
  url: hub.webhooks.url,
  content_type: "json",
  secret: "********",
  insecure_ssl: "0",
});

/** The `failure` filter leaves out a delivery that got no answer. */
function hasOutcome({ statusCode }: Delivery, outcome: string | undefined): boolean {
  if (outcome === "success") return statusCode >= 200 && statusCode < 400;
  return outcome === undefined || statusCode >= 400;
}

export const hookRoutes = [
  appRoute("GET /app/hook/config", configView),
  appRoute("PATCH /app/hook/config", (call) => {
    call.hub.webhooks.url = input(call, z.object({ url: z.url() })).url;
    return configView(call);
  }),
  appRoute("GET /app/hook/deliveries", (call) => {
    const cursor = /^v1_(\d+)$/.exec(query(call, "cursor") ?? "")?.[1];
    const older = retained(call).filter(
      (it) => (!cursor || it.id < BigInt(cursor)) && hasOutcome(it, query(call, "status")),
    );
    const page = older.slice(-pageSize(call)).reverse();
    const next = older.length > page.length && { link: link(call, "next", "cursor", `v1_${page.at(-1)?.id}`) };
    return new Reply(200, page.map(deliveryView), { ...next });
  }),
  appRoute("GET /app/hook/deliveries/{delivery_id}", (call) => {
    const delivery = deliveryOf(call);
    return {
      ...deliveryView(delivery),
      url: call.hub.webhooks.url,
      request: { headers: headersOf(delivery), payload: JSON.parse(delivery.body) },
      response: { headers: {}, payload: "" },
    };
  }),
  appRoute("POST /app/hook/deliveries/{delivery_id}/attempts", (call) => {
    void call.hub.webhooks.redeliver(deliveryOf(call));
    return new Reply(202, {});
  }),
];
