import { hash, randomBytes } from "node:crypto";
import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import type { Environment } from "../../config/environment.ts";
import { githubUrls } from "../../config/github-urls.ts";
import type { BaseSettings } from "../../config/settings.ts";
import { readStoredSettings, storeSettings, writePrivately } from "../../config/stored-settings.ts";
import { KodyError, toFailure } from "../../errors.ts";
import { DAY_MS, parseStored } from "../../store/keys.ts";
import { convertCode, installationUrl, NOWHERE, type Placement, placementSchema, webhookUrlFor } from "./manifest.ts";

/** Where no webhook can arrive, the sweep's period is the time that a command takes to be seen. */
const FETCHING_SWEEP_MS = 10_000;

const pendingSchema = z.object({ format: z.literal(1), until: z.number(), placement: placementSchema });

/**
 * An App on its way from GitHub's form to the stored settings. GitHub hands out its keys only once, so they must
 * outlast a restart while the person is on that form, a return that comes twice, and a disk that is full for a while.
 */
export function createRegistrations({ settingsDir, apiUrl }: BaseSettings, given: Environment) {
  const folder = join(settingsDir, "registrations");
  const pathOf = (state: string) => join(folder, `${hash("sha256", state)}.json`);
  /** By code. */
  const conversions = new Map<string, ReturnType<typeof convert>>();

  async function convert(placement: Placement, code: string) {
    const urls = githubUrls({ serverUrl: placement.serverUrl, apiUrl: given.GITHUB_API_URL && apiUrl });
    const created = await convertCode(urls.apiUrl, code).catch((cause) => {
      conversions.delete(code);
      const hint = "If it keeps failing, delete the new App in GitHub's developer settings, and start over.";
      throw new KodyError("github", toFailure(cause).message, { hint, cause });
    });
    const app = {
      APP_ID: String(created.id),
      PRIVATE_KEY: created.pem,
      // Without one, no webhook is accepted: the sweep fetches them, and `kody doctor` says what to set.
      WEBHOOK_SECRET: created.webhook_secret ?? randomBytes(20).toString("hex"),
      GITHUB_CLIENT_ID: created.client_id,
      GITHUB_CLIENT_SECRET: created.client_secret,
      GITHUB_SERVER_URL: urls.serverUrl,
      GITHUB_API_URL: urls.apiUrl,
      KODY_PUBLIC_URL: placement.publicUrl,
      ...(placement.proxyUrl && { WEBHOOK_PROXY_URL: placement.proxyUrl }),
      ...(webhookUrlFor(placement) === NOWHERE && { KODY_SWEEP_MS: String(FETCHING_SWEEP_MS) }),
    };
    return { app, installUrl: installationUrl(urls.serverUrl, created) };
  }

  return {
    /** Gives the `state` that GitHub will send back. */
    async begin(placement: Placement): Promise<string> {
      const state = randomBytes(24).toString("hex");
      await writePrivately(pathOf(state), { format: 1, until: Date.now() + DAY_MS, placement });
      return state;
    },

    async find(state: string): Promise<Placement | undefined> {
      const text = await readFile(pathOf(state), "utf8").catch(() => undefined);
      const pending = text && parseStored(pendingSchema, JSON.parse(text), "registration");
      return pending && pending.until > Date.now() ? pending.placement : undefined;
    },

    /** Stores the App's keys, unless an App is stored already. After that no `state` counts. */
    async complete(placement: Placement, code: string): Promise<void> {
      if (!(await readStoredSettings(settingsDir))) {
        const conversion = conversions.get(code) ?? convert(placement, code);
        conversions.set(code, conversion);
        await storeSettings(settingsDir, await conversion).catch((cause: Error) => {
          const hint = "Kody holds the App's keys until it stops, so leave it running while you mend that.";
          throw new KodyError("storage", cause.message, { hint, cause });
        });
      }
      await rm(folder, { recursive: true, force: true });
    },
  };
}
