import { mkdtemp, readFile, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parse } from "dotenv";
import { afterAll, expect, test } from "vitest";
import { startGitHub } from "../../sim/github/index.ts";
import { runSim, writeSettings } from "../../src/cli/sim.ts";

const folder = await mkdtemp(join(tmpdir(), "kody-sim-"));
const github = await startGitHub();
afterAll(() => Promise.all([github.close(), rm(folder, { recursive: true })]));

test("settings are written for the owner alone, replace an earlier simulator's and keep all others", async () => {
  const path = join(folder, "kept.env");
  await writeFile(path, "# Mine\r\nKODY_MODEL=local/small");
  await writeSettings(path, { ...github.env, WEBHOOK_SECRET: "earlier" });
  await writeSettings(path, github.env);
  const text = await readFile(path, "utf8");
  expect(parse(text)).toEqual({ ...github.env, PRIVATE_KEY: btoa(github.env.PRIVATE_KEY), KODY_MODEL: "local/small" });
  expect([text.startsWith("# Mine"), text.includes("earlier"), (await stat(path)).mode & 0o777]).toEqual([
    true,
    false,
    0o600,
  ]);
});

test("a real App's settings are never overwritten", async () => {
  const path = join(folder, "real.env");
  await writeFile(path, "APP_ID=7\n");
  await expect(runSim({ writeEnv: path })).rejects.toThrow("it already sets APP_ID");
  expect(await readFile(path, "utf8")).toBe("APP_ID=7\n");
});

test("a taken port, a wrong webhook URL and a path that cannot be written are each named", async () => {
  await expect(runSim({ port: Number(new URL(github.url).port) })).rejects.toThrow("address already in use");
  await expect(runSim({ webhookUrl: "localhost:3000" })).rejects.toThrow("--webhook-url is not an HTTP URL");
  await expect(runSim({ writeEnv: folder })).rejects.toThrow("it is not a file");
  await expect(runSim({ writeEnv: join(folder, "missing", ".env") })).rejects.toThrow("Could not write");
});
