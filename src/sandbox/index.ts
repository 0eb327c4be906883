import { KodyError } from "../errors.ts";
import type { SandboxHost, SandboxHostOptions } from "./types.ts";

export async function createSandboxHost(_options: SandboxHostOptions): Promise<SandboxHost> {
  throw new KodyError("sandbox", "This build cannot start a sandbox.");
}
