import fastifyStatic from "@fastify/static";
import type { FastifyInstance } from "fastify";
import { packagePath } from "../paths.ts";

/** The built styles and scripts, under /assets/. They hold no data, so they need no sign-in. */
export async function assetRoutes(server: FastifyInstance, { maxAge = 0 }: { maxAge?: number }): Promise<void> {
  await server.register(fastifyStatic, {
    root: packagePath("dist/web"),
    prefix: "/assets/",
    decorateReply: false,
    maxAge,
  });
}
