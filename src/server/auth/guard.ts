import cookie from "@fastify/cookie";
import csrfProtection from "@fastify/csrf-protection";
import helmet from "@fastify/helmet";
import type { FastifyInstance, FastifyRequest } from "fastify";
import { within } from "../../deadline.ts";
import type { Services } from "../../services/services.ts";
import { refusal, wantsPage } from "../http.ts";
import { bearerToken, type Viewer, type Viewers } from "./viewers.ts";

declare module "fastify" {
  interface FastifyRequest {
    /** Set on every route behind `requireSignIn`. */
    viewer: Viewer;
  }
}

const REDIS_DEADLINE_MS = 4000;
const UNTIL_REDIS_IS_BACK = "All commands and runs wait until it is back. Kody keeps trying.";

export const strictPolicy = {
  defaultSrc: ["'none'"],
  scriptSrc: ["'self'"],
  styleSrc: ["'self'"],
  imgSrc: ["'self'"],
  connectSrc: ["'self'"],
  formAction: ["'self'"],
  baseUri: ["'none'"],
  frameAncestors: ["'none'"],
};

/** What holds for every page and API route, signed in or not. */
export async function protect(server: FastifyInstance, { store }: Services, viewers: Viewers): Promise<void> {
  // Kody speaks plain HTTP. Whether its host must always use HTTPS is for the proxy in front to say.
  await server.register(helmet, {
    hsts: false,
    contentSecurityPolicy: { useDefaults: false, directives: strictPolicy },
  });
  await server.register(cookie, { secret: viewers.sessions.cookieKey });
  await server.register(csrfProtection, { cookieKey: "kody_csrf", cookieOpts: { signed: true } });

  server.addHook("onRequest", async (_request, reply) => {
    reply.header("cache-control", "no-store");
  });
  server.addHook("onRequest", async (request) => {
    if (!request.headers.cookie && !bearerToken(request)) return;
    // A command to Redis would wait for as long as it is away or frozen.
    if (store.redis.status !== "ready") throw refusal(503, `Redis cannot be reached. ${UNTIL_REDIS_IS_BACK}`);
    if ((await within(REDIS_DEADLINE_MS, store.redis.ping())) === "late")
      throw refusal(503, `Redis does not answer. ${UNTIL_REDIS_IS_BACK}`);
  });
}

/** Closes every route of this scope, and with its not-found handler every path that has no route. */
export function requireSignIn(server: FastifyInstance, viewers: Viewers): void {
  server.decorateRequest("viewer");
  server.addHook("onRequest", async (request, reply) => {
    const viewer = await viewers.identify(request);
    if (viewer) {
      request.viewer = viewer;
      return;
    }
    if (wantsPage(request)) return reply.redirect(`/sign-in?${new URLSearchParams({ next: request.url })}`);
    reply.header("www-authenticate", "Bearer");
    throw refusal(401, "Sign in, or send the admin token as `Authorization: Bearer <token>`.");
  });
  // A browser sends its cookies unasked, and a bearer token never.
  server.addHook("onRequest", (request, reply, done) => {
    if (request.method === "GET" || request.method === "HEAD" || bearerToken(request)) done();
    else server.csrfProtection(request, reply, done);
  });
}

export async function requireAdmin(request: FastifyRequest): Promise<void> {
  if (!request.viewer.isAdmin) throw refusal(403, "This is for Kody's operator, who signs in with the admin token.");
}
