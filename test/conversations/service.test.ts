import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { submit } from "../../sim/model/index.ts";
import { packagePath } from "../../src/paths.ts";
import { PATIENCE_MS } from "../support/patience.ts";
import { done, fixBug, held } from "../support/project.ts";
import { useWorld } from "../support/world.ts";

const owners = ["ana", "bo", "busy", "cy", "di", "quiet", "ed", "flo"];
const world = useWorld({
  directGate: true,
  env: { KODY_SWEEP_MS: "500", KODY_CONCURRENCY: "2", KODY_ALLOWED_OWNERS: owners.join(", ").toUpperCase() },
});
const turns = [fixBug, done];

test.each([
  [{ WEBHOOK_SECRET: "" }, "WEBHOOK_SECRET"],
  [{ APP_ID: "kody" }, "APP_ID"],
  [{ PRIVATE_KEY: "not a key" }, "PRIVATE_KEY"],
  [{ KODY_CONCURRENCY: "many" }, "KODY_CONCURRENCY"],
  [{ KODY_MODEL: "gpt", KODY_DATA_DIR: "other" }, "KODY_MODEL"],
  [{ KODY_SERVER_CONFIG: "missing.json" }, "KODY_SERVER_CONFIG"],
])("a wrong setting stops the service and is named: %j", async (change, name) => {
  const options = { cwd: world.folder, env: { ...world.env, ...change }, extendEnv: false, reject: false };
  const { exitCode, stderr } = await execa(process.execPath, [packagePath("dist/main.js"), "serve"], options);
  expect(exitCode).toBe(1);
  expect(stderr).toContain(name);
});

test("runs and queues are behind the admin token", async () => {
  for (const path of ["/api/runs", "/api/runs/r0/patch", "/queues/api/queues"]) {
    expect((await fetch(`${world.kody.url}${path}`)).status).toBe(401);
    expect((await world.admin(path, { headers: { authorization: "Bearer wrong" } })).status).toBe(401);
  }
  const { queues } = await (await world.admin("/queues/api/queues")).json();
  expect(queues.map(({ name }) => name)).toEqual(["intake", "runs"]);
});

test("a webhook with a bad signature does nothing, and one delivered again does nothing more", async () => {
  const thread = await world.issue({ owner: "ana", turns });
  const delivery = await thread.deliveryOf(await thread.comment("@kody implement"));
  await thread.ended();
  const payload = JSON.parse(delivery.body);
  const body = JSON.stringify({ ...payload, comment: { ...payload.comment, id: 1 } });
  const headers = { "content-type": "application/json", "x-github-event": "issue_comment", "x-github-delivery": "1" };
  for (const signature of [{ "x-hub-signature-256": `sha256=${"0".repeat(64)}` }, {}]) {
    expect(
      (await fetch(world.kody.webhookUrl, { method: "POST", body, headers: { ...headers, ...signature } })).status,
    ).toBe(400);
  }
  await world.github.redeliver(delivery);
  await thread.settled();
  expect((await thread.state()).core).toMatchObject({ status: "succeeded", attempts: { implement: 1 } });
  expect(thread.modelRequests).toHaveLength(2);
});

test("neither sweeps nor more comments fill the workers with jobs for a thread that is held up", async () => {
  const thread = await world.issue({ owner: "ana", name: "slow" });
  let open = () => {};
  const until = new Promise((resolve) => {
    open = resolve;
  });
  const fault = world.github.faults.request({ effect: "delay", path: "/permission", until });
  await thread.comment("@kody thanks");
  await fault.struck;
  const later = await Promise.all(Array.from({ length: 6 }, () => thread.comment("@kody thanks")));
  await world.github.delivered();
  const sweeps = () => world.github.requests.filter(({ path }) => path.endsWith("/hook/deliveries")).length;
  const before = sweeps();
  await thread.until(() => sweeps() > before + 5);

  const metrics = await (await world.admin("/metrics")).text();
  open();
  // The first comment's job, the one that sweeps added, and a sweep or two.
  expect(Number(metrics.match(/queue="intake",state="active"} (\d+)/)[1])).toBeLessThanOrEqual(4);
  for (const comment of later) expect(await thread.reaction(comment)).toBe("+1");
});

test("an owner who is not allowed is not served", async () => {
  const thread = await world.issue({ owner: "mallory", turns });
  await thread.comment("@kody implement");
  await expect.poll(() => world.kody.log.join("\n")).toMatch(/mallory\/shop.*KODY_ALLOWED_OWNERS/);
  expect(world.github.requests.filter(({ path }) => path.includes("mallory"))).toEqual([]);
});

test("commands whose webhooks never arrived are carried out in order, each once, and a new Redis replays none", async () => {
  const thread = await world.issue({ owner: "bo", turns: [submit({ summary: "Seen." })] });
  await world.kody.stop();
  await thread.comment("@kody implement first");
  await thread.comment("@kody implement second");
  await world.github.delivered();
  await world.startKody();
  await thread.nextReply();
  await thread.nextReply();
  expect(thread.modelRequests.map(({ prompt }) => prompt.match(/# The request.*\n\n(\w+)/)[1])).toEqual([
    "first",
    "second",
  ]);

  await thread.ended();
  await world.restart({ signal: "SIGTERM", wipe: true });
  world.github.faults.delivery({ effect: "drop", event: "issue_comment.created" });
  await thread.settled();
  expect(thread.modelRequests).toHaveLength(2);
});

test.each([
  ["cy", "uninstall"],
  ["di", "suspend"],
  ["ed", "removeRepo"],
])("losing access to %s's repository by %s stops its runs and clears its files", async (owner, action) => {
  const last = held(done);
  const thread = await world.issue({ owner, turns: [fixBug, last] });
  await thread.comment("@kody implement");
  await last.reached;
  const { runId } = await thread.shows("Running");
  const { id } = await thread.repo.request("GET", "");
  const hasFiles = async () => (await readdir(join(world.env.KODY_DATA_DIR, "repositories"))).includes(String(id));
  expect(await hasFiles()).toBe(true);

  world.github.installation(owner)[action](thread.repo.fullName);
  const status = async () => (await (await world.admin(`/api/runs/${runId}`)).json()).run.status;
  await expect.poll(status).toBe("cancelled");
  await expect.poll(hasFiles).toBe(false);
});

test("a run that makes no progress is stopped", async () => {
  await world.kody.stop();
  await world.startKody({ KODY_STALL_MS: "2000" });
  const thread = await world.issue({ owner: "flo", turns: [held(done)] });
  expect((await thread.run()).text).toContain("made no progress");
});

test("a repository with 100 queued commands delays another's first by one free slot", async () => {
  await world.kody.stop();
  await world.startKody({ KODY_SWEEP_MS: "60000" });
  const started = [];
  const waiting = [];
  const turnFor = (name) => () => {
    started.push(name);
    return new Promise((resolve) => waiting.push(() => resolve(submit())));
  };
  const repo = await world.repo({ owner: "busy" });
  for (let count = 0; count < 100; count++)
    await (await world.issue({ repo, turns: turnFor("busy") })).comment("@kody any news?");
  const queued = async () => (await (await world.admin("/queues/api/queues")).json()).queues[1].counts.prioritized;
  await expect.poll(queued, { timeout: PATIENCE_MS }).toBe(98);

  await (await world.issue({ owner: "quiet", turns: turnFor("quiet") })).comment("@kody any news?");
  await expect.poll(queued).toBe(99);
  await expect.poll(() => started).toHaveLength(2);
  waiting[0]();
  await expect.poll(() => started).toEqual(["busy", "busy", "quiet"]);
});
