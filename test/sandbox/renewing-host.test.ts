import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { serverConfigSchema } from "../../src/config/server-config.ts";
import { createRenewingHost } from "../../src/sandbox/renewing-host.ts";

test("sandboxes start again after their folder was deleted", async () => {
  const dataDir = await mkdtemp(join(tmpdir(), "kody-host-"));
  const limits = serverConfigSchema.parse({}).sandbox;
  const host = await createRenewingHost({ environment: process.env, dataDir, limits, log: pino({ level: "silent" }) });
  onTestFinished(() => host.close().then(() => host.remove(dataDir)));
  async function greet() {
    const network = await host.openNetwork({ hosts: [], allowPublic: false });
    const sandbox = await host.open({ mounts: [], network });
    return (await sandbox.exec("echo hello", { timeoutMs: 60_000 }).finally(() => sandbox.close())).output;
  }

  expect(await greet()).toBe("hello\n");
  await host.remove(join(dataDir, "sandboxes"));
  expect(await Promise.all([greet(), greet()])).toEqual(["hello\n", "hello\n"]);
});
