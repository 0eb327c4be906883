import { once } from "node:events";
import { pino } from "pino";
import { adminTokenPath } from "../config/admin-token.ts";
import type { Environment } from "../config/environment.ts";
import { readBaseSettings, readSettings } from "../config/settings.ts";
import { type Role, startService } from "./service.ts";

/** `kody serve`: runs until SIGINT or SIGTERM, then hands its runs back. */
export async function serve(environment: Environment, role: Role): Promise<void> {
  const base = await readBaseSettings(environment);
  // An error from Redis carries its command, which may be the one with the password.
  const log = pino({ level: base.logLevel, redact: ["err.command.args"] });
  process.on("unhandledRejection", (err) => log.error({ err }, "a failure was not handled"));
  const stopping = new AbortController();
  const { signal } = stopping;
  const stopped = Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]).then(() => stopping.abort());

  const port = base.isSetUp
    ? base.port
    : await (await import("./first-start.ts")).awaitSetup({ settings: base, environment, role, log, signal });
  if (signal.aborted) return;

  const settings = { ...(await readSettings(environment)), port };
  const service = await startService(settings, role, log);
  log.info({ url: service.url, role }, "Kody is listening");
  if (role !== "worker" && !environment.KODY_ADMIN_TOKEN?.trim()) {
    console.error(`The admin token, which signs you in, is in ${adminTokenPath(settings.settingsDir)}`);
  }
  await stopped;
  log.info("stopping");
  await service.stop();
}
