import type { Logger } from "pino";
import type { Settings } from "../config/settings.ts";
import { markFirstUse } from "../handlers/receive.ts";
import { checkDurability, DURABILITY_FIX } from "../store/durability.ts";
import type { Store } from "../store/index.ts";
import { startPrivateRedis } from "../store/private-redis.ts";
import type { OnStop } from "./parts.ts";
import { checkRole, makeDataFolder, type Role } from "./roles.ts";
import { startWebProcess } from "./web-process.ts";

/** Wires one Kody process together and starts it. Each role loads only its own code. */
export async function startService(
  settings: Settings,
  role: Role,
  log: Logger,
  onStop: OnStop,
  freePort?: () => Promise<void>,
) {
  checkRole(settings, role);
  await makeDataFolder(settings);
  const redisUrl = settings.redisUrl ?? (await ownRedis(settings, log, onStop));
  const web = role === "all" ? startWebProcess(settings, onStop, freePort) : undefined;

  // Only now, so that the two processes load their libraries side by side.
  const { wire } = await import("./wiring.ts");
  const wiring = wire(settings, redisUrl, log, onStop);
  const { services } = wiring;
  if (settings.redisUrl) services.store.redis.once("ready", () => warnUnlessDurable(services.store, log));
  const takeJobs = role === "web" ? undefined : await (await import("./worker.ts")).prepareWorker(wiring);

  let isUp = false;
  const url = await (web?.url ?? (await import("./http.ts")).startHttp(wiring, role, () => isUp, freePort));
  // This waits for Redis, however long that takes. Meanwhile webhooks get a 5xx and /readyz says no.
  markFirstUse(services)
    .then(async () => {
      await takeJobs?.();
      isUp = true;
      web?.markUp();
    })
    .catch((err) => log.error({ err }, "the workers could not start"));
  return { url, failed: web?.ended ?? new Promise<never>(() => {}) };
}

async function ownRedis(settings: Settings, log: Logger, onStop: OnStop): Promise<string> {
  const redis = await startPrivateRedis({ ...settings, log });
  onStop(() => redis.stop());
  return redis.url;
}

async function warnUnlessDurable({ redis }: Store, log: Logger): Promise<void> {
  const { faults } = await checkDurability(redis);
  if (faults.length > 0)
    log.warn(`The Redis of REDIS_URL is not durable, and can lose commands: ${faults.join("; ")}. ${DURABILITY_FIX}`);
}
