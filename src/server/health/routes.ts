import type { FastifyInstance } from "fastify";
import type { Services } from "../../services/services.ts";
import { requireAdmin } from "../auth/guard.ts";
import type { Health, Installation } from "./types.ts";

const INSTALLED_FOR_MS = 10 * 60_000;

export function healthRoutes(server: FastifyInstance, services: Services): void {
  const { store, settings } = services;
  let checking: Promise<Health> | undefined;

  // A POST, since it has each model make a paid request. Those who ask meanwhile share the answer.
  server.post("/api/health", { onRequest: requireAdmin }, async () => {
    const { checkService } = await import("./service.ts");
    checking ??= checkService(store.redis, settings.redisUrl ? "REDIS_URL" : "Kody's own Redis").finally(() => {
      checking = undefined;
    });
    return checking;
  });

  /** So that opening the overview seldom asks GitHub. */
  let installedUntil = 0;
  server.get("/api/installation", { onRequest: requireAdmin }, async (): Promise<Installation> => {
    if (Date.now() < installedUntil) return { installUrl: undefined };
    const found = await (await import("./app.ts")).findInstallation(services);
    if (!found.installUrl) installedUntil = Date.now() + INSTALLED_FOR_MS;
    return found;
  });
}
