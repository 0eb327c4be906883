import { once } from "node:events";
import { adminTokenPath } from "../config/admin-token.ts";
import type { Environment } from "../config/environment.ts";
import { readBaseSettings, readSettings } from "../config/settings.ts";
import { startLog } from "./log.ts";
import { startParts } from "./parts.ts";
import type { Role } from "./roles.ts";
import { startService } from "./service.ts";

/** `kody serve`: runs until SIGINT or SIGTERM, then hands its runs back. */
export async function serve(environment: Environment, role: Role): Promise<void> {
  const base = await readBaseSettings(environment);
  const log = startLog(base);
  const stopping = new AbortController();
  const { signal } = stopping;
  const stopped = Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]).then(() => stopping.abort());

  const setup = base.isSetUp
    ? undefined
    : await (await import("./first-start.ts")).awaitSetup({ settings: base, environment, role, log, signal });
  if (signal.aborted) return;

  const settings = { ...(await readSettings(environment)), port: setup?.port ?? base.port, setupToken: setup?.token };
  const service = await startParts(log, (onStop) => startService(settings, role, log, onStop, setup?.freePort));
  log.info({ url: service.value.url, role }, "Kody is listening");
  if (role !== "worker" && !environment.KODY_ADMIN_TOKEN?.trim()) {
    console.error(`The admin token, which signs you in, is in ${adminTokenPath(settings.settingsDir)}`);
  }
  try {
    await Promise.race([stopped, service.value.failed]);
  } finally {
    log.info("stopping");
    await service.stop();
  }
}
