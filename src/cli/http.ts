import { answerRollCalls } from "../server/health/roll-call.ts";
import { createServer } from "../server/index.ts";
import { WEBHOOK_PATH } from "../server/webhooks.ts";
import { listen, type Role } from "./roles.ts";
import type { Wiring } from "./wiring.ts";

/** Serves webhooks and the dashboard, or for a worker its health alone. Gives the address. */
export async function startHttp(
  { services, queues, onStop }: Wiring,
  role: Role,
  isUp: () => boolean,
  freePort?: () => Promise<void>,
): Promise<string | undefined> {
  const { settings, log } = services;
  const server = createServer({ services, queues, servesWeb: role !== "worker", isUp });
  await server.ready();
  await freePort?.();
  const url = await listen(server, settings, role);
  onStop(() => server.close());
  const check = async () => (await import("../server/health/own-checks.ts")).checkWeb(services, url);
  if (role !== "worker") onStop(answerRollCalls(services, "web", check));
  if (settings.webhookProxyUrl && role !== "worker") {
    const relay = (await import("../server/relay.ts")).startRelay(settings.webhookProxyUrl, url + WEBHOOK_PATH, log);
    onStop(() => relay.stop());
  }
  return url;
}
