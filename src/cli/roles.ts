import { mkdir } from "node:fs/promises";
import type { FastifyInstance } from "fastify";
import type { BaseSettings } from "../config/settings.ts";
import { KodyError } from "../errors.ts";

export type Role = "all" | "web" | "worker";

export function checkRole({ redisUrl }: BaseSettings, role: Role): void {
  if (role === "all" || redisUrl) return;
  throw new KodyError(
    "settings",
    `REDIS_URL: is not set, and \`--role ${role}\` shares its Redis with other processes.`,
  );
}

export async function makeDataFolder({ dataDir }: BaseSettings): Promise<void> {
  await mkdir(dataDir, { recursive: true, mode: 0o700 }).catch((cause: Error) => {
    throw new KodyError("settings", `KODY_DATA_DIR: cannot be made (${cause.message}).`, { cause });
  });
}

/** Several workers on one machine share their settings, the port included, and have nothing to serve but their health. */
export function listen(server: FastifyInstance, { host, port }: BaseSettings, role: Role): Promise<string | undefined> {
  return server.listen({ host, port }).catch((cause: NodeJS.ErrnoException) => {
    if (role === "worker" && cause.code === "EADDRINUSE") return undefined;
    throw new KodyError("settings", `HOST and PORT: cannot listen on ${host}:${port} (${cause.message}).`, { cause });
  });
}
