import { once } from "node:events";
import { pino } from "pino";
import { adminTokenPath } from "../config/admin-token.ts";
import type { Environment } from "../config/environment.ts";
import { readSettings } from "../config/settings.ts";
import { type Role, startService } from "./service.ts";

/** `kody serve`: runs until SIGINT or SIGTERM, then hands its runs back. */
export async function serve(environment: Environment, role: Role): Promise<void> {
  const settings = await readSettings(environment);
  const log = pino({ level: settings.logLevel });
  process.on("unhandledRejection", (err) => log.error({ err }, "a failure was not handled"));
  const stopped = Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
  const service = await startService(settings, role, log);
  log.info({ url: service.url, role }, "Kody is listening");
  if (role !== "worker" && !environment.KODY_ADMIN_TOKEN?.trim()) {
    console.error(`The admin token, which signs you in, is in ${adminTokenPath(settings.settingsDir)}`);
  }
  await stopped;
  log.info("stopping");
  await service.stop();
}
