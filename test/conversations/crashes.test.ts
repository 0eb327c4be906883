import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { Queue } from "bullmq";
import { execa } from "execa";
import { Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { startKody } from "../../sim/kody-process.ts";
import { call } from "../../sim/model/index.ts";
import { loadBuiltIns } from "../../src/profile/catalog.ts";
import { QUEUE_PREFIX } from "../../src/queue/queues.ts";
import { steps } from "../../src/steps/index.ts";
import { allTests, barelyRight, byAttempt, nearlyRight, right } from "../support/attempts.ts";
import { bash, done, fixBug, fixed, held, write } from "../support/project.ts";
import { useRedis } from "../support/shared-redis.ts";
import { useWorld } from "../support/world.ts";

const redis = useRedis();
const world = useWorld({ directGate: true, env: () => ({ REDIS_URL: redis.url, KODY_LEASE_MS: "1500" }) });
const branch = "1-totals-are-wrong";

const isRunning = async (marker) => (await execa("pgrep", ["-f", marker], { reject: false })).exitCode === 0;

function redisClient() {
  const client = new Redis(redis.url);
  onTestFinished(() => client.disconnect());
  return client;
}

/** The length of the first command in Redis's protocol, or 0 while it is not all there. */
function commandLength(text) {
  const header = /[*$](\d+)\r\n/y;
  const parts = Number(header.exec(text)?.[1] ?? 0);
  for (let part = 0; part < parts; part++) {
    const size = header.exec(text)?.[1];
    if (size === undefined) return 0;
    header.lastIndex += Number(size) + 2;
  }
  return header.lastIndex <= text.length ? header.lastIndex : 0;
}

/** Stands between Kody and Redis. Once a command with `trigger` in it has passed, it lets nothing more through. */
async function tripwire() {
  const wire = { trigger: undefined, tripped: false, onTrip: () => {} };
  const server = createServer((client) => {
    const upstream = connect(redis.port, "127.0.0.1");
    for (const socket of [client, upstream]) socket.on("error", () => {});
    client.on("close", () => upstream.end());
    upstream.on("data", (data) => wire.tripped || client.write(data));
    let pending = "";
    client.on("data", (data) => {
      pending += data.toString("latin1");
      for (let length = commandLength(pending); length > 0 && !wire.tripped; length = commandLength(pending)) {
        const command = pending.slice(0, length);
        pending = pending.slice(length);
        upstream.write(command, "latin1");
        wire.tripped = Boolean(wire.trigger) && command.includes(wire.trigger);
        if (wire.tripped) wire.onTrip();
      }
    });
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return {
    url: `redis://127.0.0.1:${server.address().port}`,
    arm: (trigger) => new Promise((onTrip) => Object.assign(wire, { trigger, tripped: false, onTrip })),
  };
}

test("killed at every step boundary, and each time back with an empty data folder, a run comes to the same end", {
  timeout: 240_000,
}, async () => {
  const ids = (await loadBuiltIns(steps)).get("implement").steps.map(({ id }) => id);
  const wire = await tripwire();
  const runs = new Queue("runs", { connection: redisClient(), prefix: QUEUE_PREFIX });
  const thread = await world.issue({ turns: [fixBug, bash("echo ran >> count.txt"), done] });
  await world.kody.stop();

  for (const [index, id] of ids.entries()) {
    const tripped = wire.arm(`"type":"step","scope":"","step":"${id}"`);
    // The wire must not trip before the process is known to be ready.
    await runs.pause();
    await world.startKody({ REDIS_URL: wire.url, KODY_DATA_DIR: join(world.folder, `boundary-${index}`) });
    await runs.resume();
    if (index === 0) await thread.comment("@kody implement");
    await tripped;
    await world.kody.stop("SIGKILL");
  }
  await world.startKody();

  const state = await thread.ended();
  const { head } = await thread.pull();
  expect(state.core).toMatchObject({ status: "succeeded", attempts: { implement: 1 } });
  expect(await thread.stateComments()).toHaveLength(1);
  expect(await thread.repo.read("src/total.js", branch)).toBe(fixed);
  expect(await thread.repo.read("count.txt", branch)).toBe("ran\n");
  expect((await thread.repo.request("GET", `/git/commits/${head.sha}`)).parents).toMatchObject([
    { sha: await thread.repo.tip("main") },
  ]);
  expect(await thread.repo.labels(1)).toEqual(["kody:done"]);
  expect(state.text).not.toContain("- [ ]");
  const { log } = await (await world.admin(`/api/runs/${state.runId}`)).json();
  expect(log.filter(({ type }) => type === "step").map(({ step }) => step)).toEqual(ids);
});

test.each([
  ["SIGKILL", "30011"],
  ["SIGTERM", "30012"],
])(
  "after %s in mid-command, another worker goes on with no turn repeated, and no process is left",
  async (signal, seconds) => {
    const thread = await world.issue({ turns: [fixBug, bash(`sleep ${seconds}`), done] });
    await thread.comment("@kody implement");
    await expect.poll(() => isRunning(`^sleep ${seconds}`)).toBe(true);
    await thread.repo.push("main", { "NEWER.md": "A commit on the base does not block a resume.\n" });
    await thread.settled();
    const { exitCode } = await world.kody.stop(signal);
    await expect.poll(() => isRunning(`^sleep ${seconds}`)).toBe(false);
    await world.restart({ wipe: true });

    expect((await thread.ended()).core.status).toBe("succeeded");
    expect(exitCode).toBe(signal === "SIGTERM" ? 0 : undefined);
    expect(thread.modelRequests.map(({ turn }) => turn)).toEqual([0, 1, 2]);
    expect(thread.modelRequests[2].results[0].output).toMatch(/interrupted, outcome unknown/i);
    expect(JSON.stringify(thread.modelRequests[2].messages.slice(-2))).toMatch(/background processes/i);
    expect(await thread.repo.read("src/total.js", branch)).toBe(fixed);
  },
);

test("edits that no checkpoint holds yet are applied again, once, and not after a command undid them", async () => {
  const undone = [write("undone.md"), bash("rm undone.md")];
  const grow = call("edit", { path: "list.md", old_string: "x", new_string: "x y" });
  const thread = await world.issue({
    turns: [...undone, fixBug, write("list.md", "x"), grow, bash("sleep 30013"), done],
  });
  await thread.comment("@kody implement");
  await expect.poll(() => isRunning("^sleep 30013")).toBe(true);
  await world.restart({ wipe: true });

  expect((await thread.ended()).core.status).toBe("succeeded");
  expect(await thread.repo.read("list.md", branch)).toBe("x y");
  expect(await thread.repo.read("undone.md", branch)).toBeUndefined();
});

test("a turn whose checkpoint was lost is run again with no second request, and the call after it is not", async () => {
  // Only the first worker hands this variable to its sandboxes. The pipe holds the checkpoint up once it has the files.
  const stall = '[ -z "$PYENV_VERSION" ] || mkfifo /kody/git/relative';
  const thread = await world.issue({
    turns: ({ turn, messages }) => {
      if (turn === 0) return bash(`sed -i 's/a - b/a + b/' src/total.js; echo ran >> count.txt; ${stall}`);
      return /sleep 30014\) was interrupted, outcome unknown/.test(messages.at(-1).text) ? done : bash("sleep 30014");
    },
  });
  await world.kody.stop();
  await world.startKody({ PYENV_VERSION: "system" });
  await thread.comment("@kody implement");
  await expect.poll(() => isRunning("^sleep 30014")).toBe(true);
  await world.restart();

  expect((await thread.ended()).core.status).toBe("succeeded");
  expect(thread.modelRequests.map(({ turn }) => turn)).toEqual([0, 1, 1]);
  expect(await thread.repo.read("count.txt", branch)).toBe("ran\n");
});

test("a worker that was frozen and lost its lease writes nothing more", async () => {
  const stale = held(write("STALE.md"));
  const thread = await world.issue({ turns: [fixBug, stale, done] });
  await thread.comment("@kody implement");
  await stale.reached;
  const { runId } = await thread.shows("Running");
  await expect.poll(async () => (await world.admin(`/api/runs/${runId}`)).text()).toContain('"checkpoint"');
  process.kill(world.kody.pid, "SIGSTOP");
  onTestFinished(() => void process.kill(world.kody.pid, "SIGCONT"));
  stale.release();

  thread.script([fixBug, write("FRESH.md"), done]);
  const other = await startKody({
    env: { ...world.env, KODY_DATA_DIR: join(world.folder, "other") },
    cwd: world.folder,
    role: "worker",
  });
  onTestFinished(() => other.stop());
  const { comment } = await thread.ended();
  const tip = await thread.repo.tip(branch);

  process.kill(world.kody.pid, "SIGCONT");
  await expect.poll(() => world.kody.log.join("\n")).toContain("lost the lease");
  await thread.settled();
  expect(await thread.repo.tip(branch)).toBe(tip);
  expect(await thread.repo.read("STALE.md", branch)).toBeUndefined();
  expect((await thread.state()).comment.body).toBe(comment.body);
});

test("a run goes on through a restart of Redis, and webhooks get a 5xx meanwhile", async () => {
  const last = held(done);
  const thread = await world.issue({ turns: [fixBug, last] });
  await thread.comment("@kody implement");
  await last.reached;
  await redis.kill();
  expect((await thread.deliveryOf(await thread.comment("@kody status"))).statusCode).toBe(503);
  expect((await fetch(`${world.kody.url}/readyz`)).status).toBe(503);
  expect((await fetch(`${world.kody.url}/healthz`)).status).toBe(200);

  expect(world.kody.log.join()).not.toContain(thread.tag);

  await redis.start();
  last.release();
  expect((await thread.ended()).core.status).toBe("succeeded");
  await thread.pull();
});

test("if an upgrade changed the profile's steps, the run stops, says what changed and keeps its work", async () => {
  const last = held(done);
  const thread = await world.issue({ turns: [fixBug, last] });
  await thread.comment("@kody implement");
  await last.reached;
  const { runId } = await thread.shows("Running");
  await world.kody.stop();
  const client = redisClient();
  const key = `kody:run:${runId}:journal`;
  await client.lset(key, 1, (await client.lindex(key, 1)).replace('"loadConventions"', '"loadOldThing"'));
  await world.startKody();

  expect(await thread.nextReply()).toMatch(
    /added: `loadConventions`; removed: `loadOldThing`[\s\S]*retry --fresh[\s\S]*\+export const total/,
  );
  await thread.ended();
  last.release();
  expect((await thread.run("@kody retry --fresh")).core.status).toBe("succeeded");
});

test("prose whose dispatch is repeated is not said again to the run that it started", async () => {
  const first = held(fixBug);
  const thread = await world.issue({ turns: [first, done] });
  const { id } = await thread.comment("@kody make the totals add up");
  await first.reached;
  await redisClient().del(`kody:seen:comment-${id}`);
  await world.github.redeliver(await thread.deliveryOf({ id }));
  await thread.settled();
  first.release();

  expect((await thread.ended()).core.attempts).toEqual({ implement: 1 });
  expect(JSON.stringify(thread.modelRequests[1].messages)).not.toContain("adds:");
});

test("the only right one of three attempts is chosen, with a kill while each has files of its own", async () => {
  const lists = [nearlyRight, right, barelyRight].map(([edit, finish]) => [edit, bash("true"), held(finish)]);
  const thread = await world.issue({ turns: byAttempt(lists), config: allTests });
  await thread.comment("@kody implement --attempts 3");
  await Promise.all(lists.map((turns) => turns[2].reached));
  await world.restart();
  for (const turns of lists) turns[2].release();

  expect((await thread.ended()).text).toContain("Attempt 2 of 3 was chosen: it did best in the others' new tests.");
  expect(await thread.repo.read("src/total.js", (await thread.pull()).head.sha)).toBe(fixed);
  expect(thread.modelRequests.filter(({ turn }) => turn === 0)).toHaveLength(3);
});
