import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { applyChanges, type Changes, storeChanges } from "../config/changes.ts";
import type { Settings } from "../config/settings.ts";
import { unlessAborted } from "../deadline.ts";
import { createRedactor, type Redact } from "../github/safe-text.ts";
import { createModelCatalog, type ModelCatalog } from "../models/index.ts";
import { sharedCooldowns } from "../store/cooldowns.ts";
import type { Store } from "../store/index.ts";
import { sealedChanges } from "../store/sealed-changes.ts";

export type LiveSettings = ReturnType<typeof createLiveSettings>["live"];

/**
 * Settings, models and a redactor that follow what the operator changes at /settings. The settings folder keeps the
 * changes for good, and Redis carries them to the other processes.
 */
export function createLiveSettings(atStart: Settings, store: Store, log: Logger) {
  const shared = sealedChanges(store.redis, atStart.app.privateKey);
  const cooldowns = sharedCooldowns(store);
  const catalogFor = ({ environment, serverConfig }: Settings) =>
    createModelCatalog({ environment, serverConfig, cooldowns, noteAnswer: cooldowns.noteAnswer, log });

  const settings = { ...atStart };
  let catalog = catalogFor(settings);
  /** Former ones too, which a run under way may still hold. */
  const secrets = new Set([...catalog.secrets, ...secretsIn(settings)]);
  let redactor = createRedactor(secrets);

  function adopt(changes: Changes): void {
    if (changes.revision <= settings.changes.revision) return;
    const next = { ...settings, ...applyChanges(settings, changes), changes };
    if (!isDeepStrictEqual(next.environment, settings.environment)) catalog = catalogFor(next);
    for (const secret of [...catalog.secrets, ...secretsIn(next)]) secrets.add(secret);
    redactor = createRedactor(secrets);
    Object.assign(settings, next);
  }

  /** Takes in what another process has changed, or gives Redis back the copy that it has lost. */
  async function refresh(): Promise<void> {
    const revision = await shared.revision();
    if (revision < settings.changes.revision) await shared.put(settings.changes);
    else if (revision > settings.changes.revision) adopt((await shared.get()) ?? settings.changes);
  }

  /** `edit` gets the latest changes, and no other process edits them meanwhile. */
  function change(edit: (current: Changes) => Changes): Promise<void> {
    return store.locks.with("settings", async () => {
      await refresh();
      const edited = edit(settings.changes);
      if (edited === settings.changes) return;
      const next = { ...edited, revision: Math.max(Date.now(), edited.revision + 1) };
      await storeChanges(settings.settingsDir, next);
      adopt(next);
      await shared.put(next);
    });
  }

  const refreshSoon = () => void refresh().catch((err) => log.warn({ err }, "could not read the latest settings"));
  store.redis.on("ready", refreshSoon);
  store.notifications.on("settings", "", refreshSoon);

  const models: ModelCatalog = {
    get operatorModels() {
      return catalog.operatorModels;
    },
    get secrets() {
      return catalog.secrets;
    },
    probe: (...args) => catalog.probe(...args),
    trial: (...args) => catalog.trial(...args),
    select(selection) {
      let chosen = { from: catalog, models: catalog.select(selection) };
      return {
        contextWindow: () => chosen.models.contextWindow(),
        async complete(...args) {
          await unlessAborted(refresh(), args[1]);
          if (chosen.from !== catalog) chosen = { from: catalog, models: catalog.select(selection) };
          return chosen.models.complete(...args);
        },
      };
    },
  };
  const redact: Redact = (...args) => redactor(...args);
  return { settings, models, redact, live: { refresh, change } };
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
