import type { Environment } from "../config/environment.ts";
import type { ServerConfig } from "../config/server-config.ts";
import { createModelCatalog } from "./index.ts";

/** Tests models where there is no Redis. A probe neither reads nor sets a cool-down. */
export function createProber(environment: Environment, serverConfig: ServerConfig) {
  const cooldowns = { get: async () => ({}), set: async () => {} };
  const { operatorModels, probe, trial } = createModelCatalog({
    environment,
    serverConfig,
    cooldowns,
    log: { warn() {} },
  });
  return { models: operatorModels, probe, trial };
}
