import { Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { trimHistory } from "../../src/store/history/cap.ts";
import { eventually } from "../cli/support.ts";
import { bash, done, fixBug, fixed, held } from "../support/project.ts";
import { useRedis } from "../support/shared-redis.ts";
import { useWorld } from "../support/world.ts";

const server = useRedis();
const world = useWorld({ env: () => ({ REDIS_URL: server.url, KODY_SWEEP_MS: "500" }) });

function connect() {
  const redis = new Redis(server.url);
  onTestFinished(() => redis.config("SET", "maxmemory", "0").then(() => redis.disconnect()));
  return redis;
}

/** A run that is cancelled after these turns, and that ends well when it is retried. */
async function cancelledAfter(turns) {
  const pause = held(done);
  const thread = await world.issue({ turns: [...turns, pause] });
  await thread.comment("@kody implement");
  await pause.reached;
  await thread.comment("@kody cancel");
  const { runId } = await thread.ended();
  pause.release();
  return { thread, runId };
}

test("an ended run keeps one copy of a file that every turn rewrote, and a retry goes on from it", async () => {
  const rewrites = [1, 2, 3, 4].map((turn) => bash(`head -c 1800K /dev/urandom > scratch.bin # ${turn}`));
  const { thread, runId } = await cancelledAfter([fixBug, ...rewrites, bash("head -c 1000 /dev/zero > scratch.bin")]);
  const packs = await connect().lrangeBuffer(`kody:run:${runId}:packs`, 0, -1);
  expect(Buffer.concat(packs).length).toBeLessThan(10_000);

  expect(await thread.run("@kody retry")).toMatchObject({ runId, core: { status: "succeeded" } });
  const { ref } = (await thread.pull()).head;
  expect(await thread.repo.read("src/total.js", ref)).toBe(fixed);
  expect(await thread.repo.read("scratch.bin", ref)).toHaveLength(1000);
});

test("past the cap the oldest runs lose their journals, and a retry of one starts anew", async () => {
  const redis = connect();
  const [older, newer] = [await cancelledAfter([fixBug]), await cancelledAfter([fixBug])];
  await trimHistory(redis, Number(await redis.hget("kody:history:bytes", newer.runId)));
  const hasJournal = ({ runId }) => redis.exists(`kody:run:${runId}:journal`);
  expect([await hasJournal(older), await hasJournal(newer)]).toEqual([0, 1]);

  const again = await older.thread.run("@kody retry");
  expect(again.core.status).toBe("succeeded");
  expect(again.runId).not.toBe(older.runId);
});

test("a checkpoint that would crowd Redis stops its own run, which says why", async () => {
  const redis = connect();
  const used = Number(/used_memory:(\d+)/.exec(await redis.info("memory"))[1]);
  await redis.config("SET", "maxmemory", used + 20 * 2 ** 20);
  const thread = await world.issue({ turns: [fixBug, bash("head -c 10M /dev/urandom > big.bin"), done] });
  await thread.comment("@kody implement");
  expect(await thread.nextReply()).toContain("no longer fit in Redis's memory");
  await thread.ended();
});

test("while Redis is out of memory Kody is not ready and says so once, and then does what it missed", async () => {
  const redis = connect();
  const thread = await world.issue({ turns: [fixBug, done] });
  const status = async () => (await fetch(`${world.kody.url}/readyz`)).status;
  const from = world.kody.log.length;
  const logged = () => world.kody.log.slice(from).filter((line) => /memory|OOM/.test(line));
  await redis.config("SET", "maxmemory", "1");
  await thread.comment("@kody implement");
  expect(await status()).toBe(503);
  // One line from the worker, and one from the process that takes webhooks.
  await eventually(() => logged().length).toBe(2);

  await redis.config("SET", "maxmemory", "0");
  expect((await thread.ended()).core.status).toBe("succeeded");
  expect(await status()).toBe(200);
  expect(logged()).toEqual([expect.stringContaining("Raise its `maxmemory`"), expect.stringContaining("Raise its")]);
});
