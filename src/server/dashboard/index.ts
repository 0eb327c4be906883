import type { FastifyInstance } from "fastify";
import type { Services } from "../../services/services.ts";
import { sendPage } from "../auth/page.ts";
import type { Viewers } from "../auth/viewers.ts";
import { overviewRoutes } from "./overview.ts";
import { presentable } from "./presentable.ts";
import { runActionRoutes } from "./run-actions.ts";
import { runEventRoutes } from "./run-events.ts";
import { runRoutes } from "./runs.ts";

/** The pages and their API, for someone who is signed in. */
export async function dashboardRoutes(server: FastifyInstance, services: Services, viewers: Viewers): Promise<void> {
  server.setReplySerializer((payload) => presentable(payload, services.redact));
  for (const path of ["/", "/runs", "/runs/:id"])
    server.get(path, (request, reply) => sendPage(reply, services.settings, viewers, request.viewer));
  overviewRoutes(server, services);
  runRoutes(server, services);
  runEventRoutes(server, services, viewers);
  runActionRoutes(server, services);
}
