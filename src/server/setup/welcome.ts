import type { FastifyInstance } from "fastify";
import { z } from "zod";
import type { Services } from "../../services/services.ts";
import { ADMIN_SESSION_MS } from "../auth/sign-in.ts";
import { isSameSecret } from "../auth/token-check.ts";
import type { Viewers } from "../auth/viewers.ts";

const LINK_LIFE_MS = 15 * 60_000;

/** Set-up's addresses, once Kody is live. The link that has just finished it signs its browser in, once. */
export function welcomeRoutes(server: FastifyInstance, { settings }: Services, viewers: Viewers): void {
  let { setupToken } = settings;
  const until = Date.now() + LINK_LIFE_MS;
  const tokenOf = (query: unknown) => z.object({ token: z.string().catch("") }).parse(query).token;

  server.get("/setup", { exposeHeadRoute: false }, async (request, reply) => {
    if (setupToken && Date.now() < until && isSameSecret(tokenOf(request.query), setupToken)) {
      setupToken = undefined;
      await viewers.signIn(reply, { role: "admin" }, ADMIN_SESSION_MS);
    }
    return reply.redirect("/");
  });

  // A form that is sent again. Its fields no longer matter.
  server.addContentTypeParser("application/x-www-form-urlencoded", (_request, _body, done) => done(null));
  server.post("/setup/:step", (request, reply) =>
    reply.redirect(`/setup?${new URLSearchParams({ token: tokenOf(request.query) })}`, 303),
  );
}
