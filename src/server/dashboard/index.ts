import type { FastifyInstance } from "fastify";
import type { Queues } from "../../queue/queues.ts";
import type { Services } from "../../services/services.ts";
import { sendPage } from "../auth/page.ts";
import type { Viewers } from "../auth/viewers.ts";
import { pagePaths } from "../page-paths.ts";
import { overviewRoutes } from "./overview.ts";
import { presentable } from "./presentable.ts";
import { repositoryRoutes } from "./repositories.ts";
import { resultRoutes } from "./results.ts";
import { runActionRoutes } from "./run-actions.ts";
import { runEventRoutes } from "./run-events.ts";
import { runRoutes } from "./runs.ts";
import { spendRoutes } from "./spend.ts";

/** The pages and their API, for someone who is signed in. */
export async function dashboardRoutes(server: FastifyInstance, services: Services, queues: Queues, viewers: Viewers) {
  server.setReplySerializer((payload) => presentable(payload, services.redact));
  for (const path of pagePaths)
    server.get(path, (request, reply) => sendPage(reply, services.settings, viewers, request.viewer));
  overviewRoutes(server, services, queues);
  runRoutes(server, services, queues);
  repositoryRoutes(server, services, queues);
  resultRoutes(server, services);
  spendRoutes(server, services);
  runEventRoutes(server, services, queues, viewers);
  runActionRoutes(server, services);
}
