import { createBullBoard } from "@bull-board/api";
import { BullMQAdapter } from "@bull-board/api/bullMQAdapter";
import { FastifyAdapter } from "@bull-board/fastify";
import Fastify, { type FastifyBaseLogger, type FastifyInstance } from "fastify";
import { within } from "../deadline.ts";
import type { Queues } from "../queue/queues.ts";
import type { Services } from "../runner/services.ts";
import { requireAdmin } from "./admin.ts";
import { assetRoutes } from "./assets.ts";
import { runsApi } from "./runs-api.ts";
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
  const server = Fastify({ loggerInstance, disableRequestLogging: true, forceCloseConnections: true });

  server.get("/healthz", async () => ({ ok: true }));
  server.get("/readyz", async (_request, reply) => {
    const { redis } = services.store;
    const ready =
      isUp() &&
      redis.status === "ready" &&
      (await within(READY_DEADLINE_MS, redis.ping()).catch(() => "late")) !== "late";
    return reply.code(ready ? 200 : 503).send({ ready });
  });
  if (!servesWeb) return server;

  server.register(assetRoutes);
  server.register((scope) => webhookRoute(scope, services));
  server.register(async (scope) => {
    requireAdmin(scope, services.settings.adminToken);
    await runsApi(scope, services);
    const board = new FastifyAdapter().setBasePath("/queues");
    createBullBoard({
      queues: [queues.intake, queues.runs].map((queue) => new BullMQAdapter(queue)),
      serverAdapter: board,
    });
    await scope.register(board.registerPlugin(), { prefix: "/queues" });
  });
  return server;
}
