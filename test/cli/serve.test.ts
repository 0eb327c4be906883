import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { person } from "../../sim/github/person.ts";
import { freePort } from "../../sim/redis-process.ts";
import { project } from "../support/project.ts";
import { useRedis } from "../support/shared-redis.ts";
import { eventually, kody, outsideWorld, tempFolder } from "./support.ts";

const redis = useRedis();

function commandOf(pid) {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, "utf8");
  } catch {
    return "";
  }
}

async function issueIn(github) {
  const repo = await person(github, "ada").createRepo({ name: "shop", files: project });
  await repo.openIssue({ title: "Totals" });
  const replies = async () => (await repo.comments(1)).filter(({ user }) => user.type === "Bot").length;
  return { repo, replies };
}

/** As smee.io does, it answers every webhook with 200 and passes it, parsed, to whoever is listening then. */
async function startChannel() {
  const listeners = new Set();
  const channel = { url: "", isDown: false, refused: 0, listeners };
  const server = createServer(async (request, response) => {
    if (request.method === "POST") {
      const message = JSON.stringify({ ...request.headers, body: await json(request), query: {}, timestamp: 1 });
      for (const listener of listeners) listener.write(`data: ${message}\n\n`);
      response.end();
    } else if (channel.isDown) {
      channel.refused++;
      response.writeHead(502).end();
    } else {
      response.writeHead(200, { "content-type": "text/event-stream" }).write("event: ready\ndata: {}\n\n");
      listeners.add(response.on("close", () => listeners.delete(response)));
    }
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  channel.url = `http://127.0.0.1:${server.address().port}/channel-secret`;
  return channel;
}

test("kody sim --write-env is all that kody serve needs, empty variables or not, and its processes end together", async () => {
  const cwd = await tempFolder();
  const PORT = String(await freePort());
  const hook = `http://127.0.0.1:${PORT}/api/github/webhooks`;
  const sim = kody(["sim", "--webhook-url", hook, "--write-env", ".env"], { cwd });
  const url = await sim.prints(/listening at (\S+)\s/);
  const service = kody(["serve"], { cwd, env: { PORT, WEBHOOK_SECRET: "" } });
  await service.ready();

  const { repo, replies } = await issueIn({ url });
  await repo.comment(1, "@kody help");
  await eventually(replies).toBe(1);
  expect(existsSync(join(cwd, ".kody-data/settings"))).toBe(false);

  // Without its web process it takes no webhooks, so it ends and lets whatever supervises it start it again.
  const { pid } = service.child;
  const children = (await readFile(`/proc/${pid}/task/${pid}/children`, "utf8")).match(/\d+/g);
  const web = children.find((child) => commandOf(child).includes("web-main"));
  process.kill(Number(web), "SIGKILL");
  const { exitCode, stderr } = await service.ended;
  expect([exitCode, stderr]).toEqual([1, expect.stringContaining("web process ended (SIGKILL)")]);
});

test("webhooks come through WEBHOOK_PROXY_URL, signed, and none is lost or doubled while the relay is down", async () => {
  const cwd = await tempFolder();
  const [{ github }, channel] = await Promise.all([outsideWorld(), startChannel()]);
  github.webhookUrl = channel.url;
  const env = { ...github.env, WEBHOOK_PROXY_URL: channel.url, KODY_SWEEP_MS: "200" };
  const sweeps = () => github.requests.filter(({ path }) => path === "/app/hook/deliveries").length;
  const noSweeps = github.faults.request({ effect: "forbidden", path: "/app/hook/deliveries", times: Infinity });
  const service = kody(["serve"], { cwd, env });
  await service.ready();
  await eventually(() => channel.listeners.size).toBe(1);

  const { repo, replies } = await issueIn(github);
  await repo.comment(1, "@kody help\n\n<b>é & 🙂</b>");
  await eventually(replies).toBe(1);
  const [delivered] = github.deliveries.filter(({ event }) => event === "issue_comment");
  await github.sendWebhook("issue_comment", JSON.parse(delivered.body), { secret: "wrong" });
  await service.prints(/"status":400.*a relayed webhook was not accepted/);

  channel.isDown = true;
  for (const listener of channel.listeners) listener.destroy();
  await eventually(() => channel.refused).toBeGreaterThan(0);
  await repo.comment(1, "@kody help");
  await github.delivered();
  noSweeps.remove();
  await eventually(replies).toBe(2);
  const sweepsSoFar = sweeps();
  channel.isDown = false;
  await eventually(() => channel.listeners.size === 1 && sweeps() > sweepsSoFar + 1).toBe(true);
  expect(await replies()).toBe(2);
  expect(service.output()).not.toContain("channel-secret");
});

test("a Redis that is away, has another password or is not durable is named, and its password is not", async () => {
  const cwd = await tempFolder();
  const { github } = await outsideWorld();
  const admin = new Redis(redis.url);
  onTestFinished(() => admin.disconnect());
  await admin.config("SET", "appendonly", "no");
  await admin.config("SET", "maxmemory-policy", "allkeys-lru");
  const serve = (REDIS_URL) => kody(["serve", "--role", "web"], { cwd, env: { ...github.env, REDIS_URL } });

  const lossy = serve(redis.url);
  await lossy.prints(/REDIS_URL is not durable.*appendonly is no, not yes; maxmemory-policy is allkeys-lru/);
  const locked = serve(redis.url.replace("//", "//nobody:hunter2hunter2@"));
  await locked.prints(/WRONGPASS.*REDIS_URL cannot be reached/);
  expect((await locked.stop("SIGKILL")).all).not.toContain("hunter2");
  const away = serve(`unix://${cwd}/none.sock`);
  await away.prints(/ENOENT.*REDIS_URL cannot be reached/);
  await away.stop("SIGKILL");
});

test("with some of the App's credentials, the missing one is named, and stored ones do not stand in", async () => {
  const cwd = await tempFolder();
  const { github } = await outsideWorld();
  const file = join(cwd, ".kody-data/settings/settings.json");
  const stored = JSON.stringify({ format: 1, app: github.env, installUrl: "", model: {} });
  await mkdir(join(file, ".."), { recursive: true });
  await writeFile(file, stored);
  const { exitCode, stderr } = await kody(["serve"], { cwd, env: { APP_ID: "7" } }).ended;
  expect([exitCode, stderr]).toEqual([1, expect.stringContaining("WEBHOOK_SECRET: is not set")]);
  expect(await readFile(file, "utf8")).toBe(stored);
});
