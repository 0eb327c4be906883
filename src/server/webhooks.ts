import type { FastifyInstance } from "fastify";
import { Probot } from "probot";
import { within } from "../deadline.ts";
import { hasCode } from "../errors.ts";
import { receive } from "../handlers/receive.ts";
import { webhookNames } from "../handlers/translate.ts";
import type { Services } from "../services/services.ts";

export const WEBHOOK_PATH = "/api/github/webhooks";
/** GitHub's own cap on a payload. */
const BODY_LIMIT = 25 * 1024 * 1024;
/** While Redis is down a write waits for ever, and after 9 s Probot would answer 202 for what was never stored. */
const STORE_DEADLINE_MS = 2500;

/** Probot answers with the `status` of what a handler throws. */
const refusal = (status: number, message: string) => Object.assign(new Error(message), { status });

export async function webhookRoute(server: FastifyInstance, services: Services): Promise<void> {
  const { app, apiUrl } = services.settings;
  const probot = new Probot({
    appId: app.id,
    privateKey: app.privateKey,
    secret: app.webhookSecret,
    baseUrl: apiUrl,
    // Probot logs a failure with the whole payload, which holds what people wrote in private repositories.
    log: services.log.child({}, { redact: { paths: ["event", "err.event", "err.aggregateErrors"], remove: true } }),
  });
  probot.on(webhookNames, async ({ name, id, payload }) => {
    const outcome = await within(STORE_DEADLINE_MS, receive(services, { name, id, payload })).catch((error) => {
      throw hasCode(error, "input") ? refusal(400, error.message) : error;
    });
    if (outcome === "late") throw refusal(503, "Redis cannot be reached, so this delivery was not stored.");
  });
  const middleware = await probot.getNodeMiddleware({ path: WEBHOOK_PATH });

  // The signature covers the exact text, so Fastify must not parse it.
  server.removeAllContentTypeParsers();
  server.addContentTypeParser("*", { parseAs: "string" }, (_request, body, done) => done(null, body));
  server.post(WEBHOOK_PATH, { bodyLimit: BODY_LIMIT }, async (request, reply) => {
    reply.hijack();
    await middleware(Object.assign(request.raw, { body: request.body ?? "" }), reply.raw);
  });
}
