import { constants, getPriority, setPriority } from "node:os";
import { resolve } from "node:path";
import { allMounts } from "../config/server-config.ts";
import { createMirrors } from "../git/index.ts";
import { receiveMissed } from "../handlers/receive.ts";
import { createCatalogs, loadBuiltIns } from "../profile/catalog.ts";
import { startJanitor } from "../queue/janitor.ts";
import { startWorkers } from "../queue/workers.ts";
import { createRenewingHost } from "../sandbox/renewing-host.ts";
import { answerRollCalls } from "../server/health/roll-call.ts";
import type { WorkerServices } from "../services/services.ts";
import { steps } from "../steps/index.ts";
import { createWorkspaces } from "../workspace/index.ts";
import type { Wiring } from "./wiring.ts";

const NICER_BY = 5;

/** Fails, with the fix, if this machine cannot do a worker's job. Gives the function that starts taking jobs. */
export async function prepareWorker(wiring: Wiring, { fetchesDeliveries = true } = {}): Promise<() => Promise<void>> {
  const { queues, onStop } = wiring;
  const worker = await equip(wiring);
  return async () => {
    // With the git processes that it starts, a worker gives way to Redis and to whatever answers webhooks.
    setPriority(Math.min(getPriority() + NICER_BY, constants.priority.PRIORITY_LOW));
    const workers = await startWorkers(worker, queues, async () =>
      fetchesDeliveries ? receiveMissed(worker) : undefined,
    );
    onStop(() => workers.stop());
    onStop(worker.store.workers.announce(worker.settings.concurrency));
    const check = async () => (await import("../server/health/own-checks.ts")).checkWorker(worker);
    onStop(answerRollCalls(worker, "worker", check));
  };
}

export async function equip({ services, onStop }: Wiring): Promise<WorkerServices> {
  const { settings, log } = services;
  const { dataDir, environment } = settings;
  const hide = [resolve(".env"), settings.settingsDir, settings.app.privateKeyPath, settings.serverConfigPath].filter(
    (path) => path !== undefined,
  );
  const sandboxHost = await createRenewingHost({
    environment,
    dataDir,
    limits: settings.serverConfig.sandbox,
    log,
    hide,
    mounts: allMounts(settings.serverConfig),
  });
  onStop(() => sandboxHost.close());
  const worker = {
    ...services,
    sandboxHost,
    mirrors: createMirrors({ dataDir, environment }),
    workspaces: createWorkspaces({ dataDir, sandboxHost, condaChannel: settings.serverConfig.condaChannel, log }),
    catalogs: createCatalogs({ builtIns: await loadBuiltIns(steps), steps }),
  };
  onStop(() => worker.workspaces.close());
  const janitor = startJanitor(worker);
  onStop(() => janitor.stop());
  services.github
    .identity()
    .catch((err) => log.error({ err }, "GitHub does not accept APP_ID and PRIVATE_KEY, or cannot be reached"));
  return worker;
}
