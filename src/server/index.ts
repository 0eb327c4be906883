import Fastify, { type FastifyBaseLogger, type FastifyInstance, LogController } from "fastify";
import { within } from "../deadline.ts";
import type { Queues } from "../queue/queues.ts";
import type { Services } from "../services/services.ts";
import { tryStoring } from "../store/refusals.ts";
import { assetRoutes } from "./assets.ts";
import { protect, requireSignIn } from "./auth/guard.ts";
import { sendPage } from "./auth/page.ts";
import { sessionRoutes, signInRoutes } from "./auth/sign-in.ts";
import { createViewers } from "./auth/viewers.ts";
import { dashboardRoutes } from "./dashboard/index.ts";
import { healthRoutes } from "./health/routes.ts";
import { answerFailures, wantsPage } from "./http.ts";
import { metricsRoute } from "./metrics.ts";
import { queueBoard } from "./queue-board.ts";
import { settingsRoutes } from "./settings/routes.ts";
import { welcomeRoutes } from "./setup/welcome.ts";
import { webhookRoute } from "./webhooks.ts";

const READY_DEADLINE_MS = 1000;

interface Options {
  services: Services;
  queues: Queues;
  /** A worker serves only its health. */
  servesWeb: boolean;
  isUp(): boolean;
}

export function createServer({ services, queues, servesWeb, isUp }: Options): FastifyInstance {
  const loggerInstance: FastifyBaseLogger = services.log;
  const server = Fastify({
    loggerInstance,
    logController: new LogController({ disableRequestLogging: true }),
    forceCloseConnections: true,
  });

  server.get("/healthz", async () => ({ ok: true }));
  server.get("/readyz", async (_request, reply) => {
    const { redis } = services.store;
    const ready =
      isUp() &&
      redis.status === "ready" &&
      (await within(READY_DEADLINE_MS, tryStoring(redis)).catch(() => "late")) !== "late";
    return reply.code(ready ? 200 : 503).send({ ready });
  });
  if (!servesWeb) return server;

  server.register(assetRoutes);
  server.register((scope) => webhookRoute(scope, services));
  server.register((scope) => signedInRoutes(scope, services, queues));
  return server;
}

/** Sign-in, and all that lies behind it. */
async function signedInRoutes(server: FastifyInstance, services: Services, queues: Queues): Promise<void> {
  const viewers = createViewers(services);
  answerFailures(server, services);
  await protect(server, services, viewers);
  server.register((open) => signInRoutes(open, services, viewers));
  server.register(async (open) => welcomeRoutes(open, services, viewers));

  server.register(async (closed) => {
    requireSignIn(closed, viewers);
    closed.addHook("onRequest", () => services.liveSettings.refresh());
    closed.setNotFoundHandler((request, reply) => {
      reply.code(404);
      // A missing asset ends up here too, without having passed the hooks.
      if (request.viewer && wantsPage(request)) return sendPage(reply, services.settings, viewers, request.viewer);
      return reply.send({ error: "There is nothing at this address." });
    });
    sessionRoutes(closed, services, viewers);
    metricsRoute(closed, services, queues);
    healthRoutes(closed, services);
    settingsRoutes(closed, services);
    closed.register((scope) => dashboardRoutes(scope, services, queues, viewers));
    closed.register((scope) => queueBoard(scope, services, queues, viewers));
  });
}
