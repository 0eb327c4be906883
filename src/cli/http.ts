import { createServer } from "../server/index.ts";
import { WEBHOOK_PATH } from "../server/webhooks.ts";
import { listen, type Role } from "./roles.ts";
import type { Wiring } from "./wiring.ts";

/** Serves webhooks and the dashboard, or for a worker its health alone. Gives the address. */
export async function startHttp(
  { services, queues, onStop }: Wiring,
  role: Role,
  isUp: () => boolean,
): Promise<string | undefined> {
  const { settings, log } = services;
  const server = createServer({ services, queues, servesWeb: role !== "worker", isUp });
  const url = await listen(server, settings, role);
  onStop(() => server.close());
  if (settings.webhookProxyUrl && role !== "worker") {
    const relay = (await import("../server/relay.ts")).startRelay(settings.webhookProxyUrl, url + WEBHOOK_PATH, log);
    onStop(() => relay.stop());
  }
  return url;
}
