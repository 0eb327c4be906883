import { mkdir } from "node:fs/promises";
import { resolve } from "node:path";
import type { FastifyInstance } from "fastify";
import type { Logger } from "pino";
import { z } from "zod";
import type { BaseSettings, Settings } from "../config/settings.ts";
import { within } from "../deadline.ts";
import { KodyError } from "../errors.ts";
import { createMirrors } from "../git/index.ts";
import { createGitHubApp } from "../github/app.ts";
import { createRedactor } from "../github/safe-text.ts";
import { markFirstUse, receiveMissed } from "../handlers/receive.ts";
import { createModelCatalog } from "../models/index.ts";
import { startJanitor } from "../queue/janitor.ts";
import { openQueues } from "../queue/queues.ts";
import { startWorkers } from "../queue/workers.ts";
import { createCatalogs } from "../runner/catalog.ts";
import { loadBuiltIns, loadProfile } from "../runner/load-profiles.ts";
import type { Services, WorkerServices } from "../runner/services.ts";
import { createSandboxHost } from "../sandbox/index.ts";
import { createServer } from "../server/index.ts";
import { WEBHOOK_PATH } from "../server/webhooks.ts";
import { sharedCooldowns } from "../store/cooldowns.ts";
import { checkDurability, DURABILITY_FIX } from "../store/durability.ts";
import { openStore, type Store } from "../store/index.ts";
import { startPrivateRedis } from "../store/private-redis.ts";
import { createWorkshops } from "../workspace/index.ts";

export const roleSchema = z.enum(["all", "web", "worker"]);
export type Role = z.infer<typeof roleSchema>;

/** For any one part to close. With Redis out of reach, some never would. */
const CLOSE_DEADLINE_MS = 7500;

/** Wires one Kody process together and starts it. */
export async function startService(settings: Settings, role: Role, log: Logger) {
  const closers: (() => unknown)[] = [];
  const stop = async () => {
    const until = Date.now() + CLOSE_DEADLINE_MS;
    for (const close of closers.splice(0).reverse()) {
      await within(Math.max(until - Date.now(), 300), (async () => close())()).catch((err) =>
        log.warn({ err }, "a part did not close"),
      );
    }
  };
  try {
    return { url: await start(settings, role, log, (close) => closers.push(close)), stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

type OnStop = (close: () => unknown) => void;

async function start(settings: Settings, role: Role, log: Logger, onStop: OnStop): Promise<string | undefined> {
  checkRole(settings, role);
  await makeDataFolder(settings);
  const ownRedis = settings.redisUrl ? undefined : await startPrivateRedis({ ...settings, log });
  onStop(() => ownRedis?.stop());
  const store = openStore(settings.redisUrl ?? ownRedis?.url ?? "", settings, log);
  onStop(() => store.close());
  if (settings.redisUrl) store.redis.once("ready", () => warnUnlessDurable(store, log));
  const queues = openQueues(store, log);
  onStop(() => queues.close());

  const { environment, serverConfig } = settings;
  const models = createModelCatalog({ environment, serverConfig, cooldowns: sharedCooldowns(store), log });
  const redact = createRedactor([...models.secrets, ...secretsIn(settings)]);
  const github = createGitHubApp({ settings, pacer: store.writeBudget, redact });
  const services: Services = { settings, log, store, scheduler: queues.scheduler, github, models, redact };
  const worker = role === "web" ? undefined : await equipWorker(services, onStop);

  let isUp = false;
  const server = createServer({ services, queues, servesWeb: role !== "worker", isUp: () => isUp });
  const url = await listen(server, settings, role);
  onStop(() => server.close());
  if (settings.webhookProxyUrl && role !== "worker") {
    const relay = (await import("../server/relay.ts")).startRelay(settings.webhookProxyUrl, url + WEBHOOK_PATH, log);
    onStop(() => relay.stop());
  }

  // This waits for Redis, however long that takes. Meanwhile webhooks get a 5xx and /readyz says no.
  const working = markFirstUse(services).then(async () => {
    const workers = worker && (await startWorkers(worker, queues, () => receiveMissed(services)));
    if (workers) onStop(store.workers.announce(settings.concurrency));
    isUp = true;
    return workers;
  });
  working.catch((err) => log.error({ err }, "the workers could not start"));
  onStop(async () => isUp && (await working)?.stop());
  if (worker)
    github
      .identity()
      .catch((err) => log.error({ err }, "GitHub does not accept APP_ID and PRIVATE_KEY, or cannot be reached"));
  return url;
}

export function checkRole({ redisUrl }: BaseSettings, role: Role): void {
  if (role === "all" || redisUrl) return;
  throw new KodyError(
    "settings",
    `REDIS_URL: is not set, and \`--role ${role}\` shares its Redis with other processes.`,
  );
}

export async function makeDataFolder({ dataDir }: BaseSettings): Promise<void> {
  await mkdir(dataDir, { recursive: true, mode: 0o700 }).catch((cause: Error) => {
    throw new KodyError("settings", `KODY_DATA_DIR: cannot be made (${cause.message}).`, { cause });
  });
}

/** Several workers on one machine share their settings, the port included, and have nothing to serve but their health. */
export function listen(server: FastifyInstance, { host, port }: BaseSettings, role: Role): Promise<string | undefined> {
  return server.listen({ host, port }).catch((cause: NodeJS.ErrnoException) => {
    if (role === "worker" && cause.code === "EADDRINUSE") return undefined;
    throw new KodyError("settings", `HOST and PORT: cannot listen on ${host}:${port} (${cause.message}).`, { cause });
  });
}

async function warnUnlessDurable({ redis }: Store, log: Logger): Promise<void> {
  const { faults } = await checkDurability(redis);
  if (faults.length > 0)
    log.warn(`The Redis of REDIS_URL is not durable, and can lose commands: ${faults.join("; ")}. ${DURABILITY_FIX}`);
}

async function equipWorker(services: Services, onStop: OnStop): Promise<WorkerServices> {
  const { settings, log } = services;
  const { dataDir, environment } = settings;
  const hide = [resolve(".env"), settings.settingsDir, settings.app.privateKeyPath, settings.serverConfigPath].filter(
    (path) => path !== undefined,
  );
  const sandboxHost = await createSandboxHost({
    environment,
    dataDir,
    limits: settings.serverConfig.sandbox,
    log,
    hide,
  });
  onStop(() => sandboxHost.close());
  const worker = {
    ...services,
    sandboxHost,
    mirrors: createMirrors({ dataDir, environment }),
    workshops: createWorkshops({ dataDir, sandboxHost, log }),
    catalogs: createCatalogs({ builtIns: await loadBuiltIns(), loadProfile }),
  };
  onStop(() => worker.workshops.close());
  const janitor = startJanitor(worker);
  onStop(() => janitor.stop());
  return worker;
}

function secretsIn({ app, adminToken, redisUrl, serverConfig }: Settings): string[] {
  const granted = Object.values(serverConfig.repositories).flatMap(({ secrets }) => Object.values(secrets));
  return [
    app.privateKey,
    app.webhookSecret,
    app.clientSecret,
    adminToken,
    redisUrl && new URL(redisUrl).password,
    ...granted,
  ].flatMap((secret) => secret || []);
}
