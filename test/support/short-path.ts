import { existsSync } from "node:fs";
import { join } from "node:path";

const needed = ["node", "npm", "git", "bash", "bwrap", "rg", "redis-server", "valkey-server", "setpriv"];

/** Kody asks each package manager that it finds for its settings, and the suite starts Kody over a hundred times. */
export const shortPath = process.env.PATH.split(":")
  .filter((folder) => needed.some((program) => existsSync(join(folder, program))))
  .join(":");
