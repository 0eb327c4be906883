import type { Logger } from "pino";
import type { Settings } from "../config/settings.ts";
import { createGitHubApp } from "../github/app.ts";
import { createRedactor } from "../github/safe-text.ts";
import { createModelCatalog } from "../models/index.ts";
import { openQueues, type Queues } from "../queue/queues.ts";
import type { Services } from "../services/services.ts";
import { sharedCooldowns } from "../store/cooldowns.ts";
import { openStore } from "../store/index.ts";
import type { OnStop } from "./parts.ts";

export interface Wiring {
  services: Services;
  queues: Queues;
  onStop: OnStop;
}

/** What both the web side and the worker have, each its own. */
export function wire(settings: Settings, redisUrl: string, log: Logger, onStop: OnStop, now = Date.now): Wiring {
  const store = openStore(redisUrl, settings, log);
  onStop(() => store.close());
  const queues = openQueues(store, log, now);
  onStop(() => queues.close());

  const { environment, serverConfig } = settings;
  const models = createModelCatalog({ environment, serverConfig, cooldowns: sharedCooldowns(store), log });
  const redact = createRedactor([...models.secrets, ...secretsIn(settings)]);
  const github = createGitHubApp({ settings, pacer: store.writeBudget, log, redact });
  return {
    services: { settings, log, store, scheduler: queues.scheduler, github, models, redact, now },
    queues,
    onStop,
  };
}

export function secretsIn({ app, adminToken, redisUrl, serverConfig }: Settings): string[] {
  const granted = Object.values(serverConfig.repositories).flatMap(({ secrets, registries }) => [
    ...Object.values(secrets),
    ...Object.values(registries).map(({ token, password }) => token ?? password),
  ]);
  return [
    app.privateKey,
    app.webhookSecret,
    app.clientSecret,
    adminToken,
    redisUrl && new URL(redisUrl).password,
    ...granted,
  ].flatMap((secret) => secret || []);
}
