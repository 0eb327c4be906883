import { hash, timingSafeEqual } from "node:crypto";
import type { FastifyInstance } from "fastify";

/** Every route of this scope needs the admin token. With none set, nobody gets in. */
export function requireAdmin(scope: FastifyInstance, adminToken: string | undefined): void {
  const digest = (text: string) => hash("sha256", text, "buffer");
  scope.addHook("onRequest", async (request, reply) => {
    const given = request.headers.authorization?.match(/^Bearer (.+)$/i)?.[1];
    if (given && adminToken && timingSafeEqual(digest(given), digest(adminToken))) return;
    await reply
      .code(401)
      .send({ error: "Send the admin token (KODY_ADMIN_TOKEN) as `Authorization: Bearer <token>`." });
  });
}
