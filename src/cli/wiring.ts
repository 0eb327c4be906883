import type { Logger } from "pino";
import type { Settings } from "../config/settings.ts";
import { createGitHubApp } from "../github/app.ts";
import { openQueues, type Queues } from "../queue/queues.ts";
import { createLiveSettings } from "../services/live-settings.ts";
import type { Services } from "../services/services.ts";
import { openStore } from "../store/index.ts";
import type { OnStop } from "./parts.ts";

export interface Wiring {
  services: Services;
  queues: Queues;
  onStop: OnStop;
}

/** What both the web side and the worker have, each its own. */
export function wire(given: Settings, redisUrl: string, log: Logger, onStop: OnStop, now = Date.now): Wiring {
  const store = openStore(redisUrl, given, log);
  onStop(() => store.close());
  const queues = openQueues(store, log, now);
  onStop(() => queues.close());

  const { settings, models, redact, live } = createLiveSettings(given, store, log);
  const github = createGitHubApp({ settings, pacer: store.writeBudget, log, redact });
  return {
    services: { settings, liveSettings: live, log, store, scheduler: queues.scheduler, github, models, redact, now },
    queues,
    onStop,
  };
}
