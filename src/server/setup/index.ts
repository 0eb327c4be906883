import Fastify, { type FastifyInstance } from "fastify";
import { type SetupOptions, setupRoutes } from "./routes.ts";

/** Holds Kody's port until it has an App: healthy but not ready, and with the set-up pages unless it is a worker. */
export function createWaitingServer(setup: SetupOptions | undefined): FastifyInstance {
  // It has no logger, since its addresses hold the link's secret.
  const server = Fastify({ forceCloseConnections: true });
  server.get("/healthz", async () => ({ ok: true }));
  server.get("/readyz", async (_request, reply) => reply.code(503).send({ ready: false }));
  if (setup) server.register((scope) => setupRoutes(scope, setup));
  return server;
}
