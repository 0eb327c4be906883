import { once } from "node:events";
import { mkdir, readdir, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { person } from "../../sim/github/person.ts";
import { readBaseSettings } from "../../src/config/settings.ts";
import { checkApp } from "../../src/server/health/app.ts";
import { NOWHERE } from "../../src/server/setup/manifest.ts";
import { useRedis } from "../support/shared-redis.ts";
import { kody, MODEL, outsideWorld, tempFolder } from "./support.ts";

const redis = useRedis();

async function doctor(cwd, env) {
  const { exitCode, all } = await kody(["doctor"], { cwd, env }).ended;
  return { exitCode, text: all.replace(/\s+/g, " ") };
}

/** The App is installed for Ada, and its latest delivery got this answer. */
async function installed(status) {
  const world = await outsideWorld();
  const hook = createServer((_request, response) => response.writeHead(status).end()).listen(0, "127.0.0.1");
  await once(hook, "listening");
  onTestFinished(() => hook.close().closeAllConnections());
  world.github.webhookUrl = `http://127.0.0.1:${hook.address().port}`;
  await person(world.github, "ada").createRepo({ name: "shop" });
  await world.github.delivered();
  return { ...world, cwd: await tempFolder(), env: { ...world.github.env, ...world.modelEnv, REDIS_URL: redis.url } };
}

test("a sound installation fails only for not running, and nothing is left on the disk", async () => {
  const { cwd, env } = await installed(200);
  const { exitCode, text } = await doctor(cwd, env);
  expect(exitCode, text).toBe(1);
  expect(text).toMatch(/✗ Service Kody is not running.* 1 check failed/);
  for (const name of ["Node", "git", "Redis", "App", "Permissions", "Events", "Installations", "Deliveries", "Model"])
    expect(text).toContain(`✓ ${name} `);
  expect(text).toMatch(/Sandbox starts/);
  expect(await readdir(cwd)).toEqual([]);
});

test("where Kody fetches its events, it says so if GitHub lists none", async () => {
  const { cwd, env, github } = await installed(200);
  github.webhookUrl = NOWHERE;
  github.deliveries.length = 0;
  const checks = await checkApp(await readBaseSettings({ ...env, KODY_DATA_DIR: cwd }));
  expect(checks.at(-1)).toMatchObject({ name: "Deliveries", level: "note", fix: expect.stringContaining("smee.io") });
});

test("each fault of Redis, the App and a model is named with its fix", async () => {
  const { cwd, env, github } = await installed(400);
  const admin = new Redis(redis.url);
  await admin.config("SET", "appendfsync", "everysec").finally(() => admin.disconnect());
  const ada = person(github, "ada");
  const manifest = {
    ...{ url: github.url, redirect_url: github.url, hook_attributes: { url: github.webhookUrl } },
    default_permissions: { contents: "read", issues: "write" },
    default_events: ["issues"],
  };
  const body = new URLSearchParams({ name: "Kody", manifest: JSON.stringify(manifest) });
  const made = await fetch(`${github.url}/settings/apps/new`, { method: "POST", body, redirect: "manual" });
  await ada.request(
    "POST",
    `/app-manifests/${new URL(made.headers.get("location")).searchParams.get("code")}/conversions`,
  );
  github.installation("ada").permissions.issues = "read";

  const { exitCode, text } = await doctor(cwd, {
    ...env,
    KODY_MODEL: `${MODEL},acme/big`,
    GROQ_API_KEY: "wrong",
    GITHUB_CLIENT_SECRET: "wrong",
  });
  expect(exitCode).toBe(1);
  for (const fault of [
    /✗ Redis [^✗]*appendfsync is everysec[^✗]*Fix: Start Redis with/,
    /✗ Permissions [^✗]*contents: write[^✗]*Fix: Add that/,
    /✗ Events [^✗]*issue_comment[^✗]*Fix: Subscribe/,
    /✗ Installations ada has not accepted issues: write. Fix: Accept/,
    /✗ Deliveries [^✗]*400[^✗]*Fix: [^✗]*WEBHOOK_SECRET/,
    /✗ Model [^✗]*Fix: Set GROQ_API_KEY/,
    /✗ Model acme\/big: ACME_BASE_URL is not set/,
    /✗ Sign-in GitHub refuses the client id or its secret/,
    /9 checks failed/,
  ])
    expect(text).toMatch(fault);
});

test("each fault of the machine and the credentials is named with its fix", async () => {
  const { cwd, env } = await installed(200);
  const program = (name, script) => writeFile(join(cwd, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  await program("git", "echo git version 2.30.1");
  await program("bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1");
  await mkdir(join(cwd, ".env"));
  const faults = {
    PATH: `${cwd}:${process.env.PATH}`,
    REDIS_URL: `unix://${cwd}/none.sock`,
    APP_ID: "1",
    KODY_MODEL: "",
  };

  const { exitCode, text } = await doctor(cwd, { ...env, ...faults });
  expect(exitCode).toBe(1);
  for (const fault of [
    /✗ git Version 2.30.1 is too old. Fix: Install git 2.38/,
    /✗ Redis REDIS_URL cannot be reached/,
    /✗ Sandbox [^✗]*Fix: [^✗]*AppArmor[^✗]*Docker/,
    /✗ App [^✗]*404[^✗]*Fix: Check that APP_ID/,
    /✗ Model KODY_MODEL is not set/,
  ])
    expect(text).toMatch(fault);
});
