import type { FastifyInstance, FastifyRequest } from "fastify";
import { serverConfigSchema } from "../../config/server-config.ts";
import { wake } from "../../runner/start.ts";
import type { Services } from "../../services/services.ts";
import { sharedCooldowns } from "../../store/cooldowns.ts";
import { readLiveRuns } from "../../store/history/live-runs.ts";
import { requireAdmin } from "../auth/guard.ts";
import { refusal } from "../http.ts";
import type { Edit } from "./edit.ts";
import { editGrants, showGrants } from "./grants.ts";
import { editModels, showModels } from "./models.ts";
import type { SavedSettings, SettingsView } from "./types.ts";

const LOG = { entries: 200, lines: 20, lineLength: 300 };
/** Of the stored file, well under the most that Kody reads. */
const MAX_LENGTH = 600_000;

export function settingsRoutes(server: FastifyInstance, services: Services): void {
  const { settings, liveSettings, store, log } = services;
  const forOperator = { onRequest: requireAdmin };

  const view = (): SettingsView => ({
    models: showModels(settings),
    saved: showGrants(settings.changes.serverConfig),
    fixed: showGrants(settings.fixed.serverConfig),
    defaultInstallationCap: serverConfigSchema.parse({}).budgets.installation,
    log: settings.changes.log,
  });

  async function save({ viewer, ip }: FastifyRequest, edit: Edit): Promise<string[]> {
    let changes: string[] = [];
    await liveSettings.change((current) => {
      const { lines, ...next } = edit.apply(current);
      changes = lines;
      if (lines.length === 0) return current;
      const kept = lines.slice(0, LOG.lines).map((line) => line.slice(0, LOG.lineLength));
      if (lines.length > kept.length) kept.push(`and ${lines.length - kept.length} more`);
      const entries = [{ at: Date.now(), by: viewer.login, address: ip, changes: kept }, ...current.log];
      const result = { ...current, ...next, log: entries.slice(0, LOG.entries) };
      const isTooLong = () => JSON.stringify(result, undefined, 2).length > MAX_LENGTH;
      while (result.log.length > 1 && isTooLong()) result.log.splice(Math.ceil(result.log.length / 2));
      if (isTooLong())
        throw refusal(400, "The settings would be over 600 kB. Put some in the file of KODY_SERVER_CONFIG.");
      return result;
    });
    if (changes.length > 0) log.info({ by: viewer.login, address: ip, changes }, "settings were changed");
    return changes;
  }

  server.get("/api/settings", forOperator, async () => view());

  server.post("/api/settings/grants", forOperator, async (request): Promise<SavedSettings> => {
    const changes = await save(request, await editGrants(services, request.body));
    return { changes, tested: [], settings: view() };
  });

  server.post("/api/settings/models", forOperator, async (request): Promise<SavedSettings> => {
    const edit = await editModels({ ...settings }, request.body);
    const changes = await save(request, edit);
    await Promise.all(edit.tested.map((model) => sharedCooldowns(store).noteAnswer(model, undefined)));
    // Runs that wait for a model may now have one.
    for (const run of await readLiveRuns(store.redis))
      if (run.wait?.kind === "cooldown") await wake(services, run.id, run.epoch);
    return { changes, tested: edit.tested, settings: view() };
  });
}
