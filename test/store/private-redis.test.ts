import { appendFile, readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pino } from "pino";
import { expect, test } from "vitest";
import { startPrivateRedis } from "../../src/store/private-redis.ts";
import { connectRedis } from "../../src/store/redis.ts";
import { tempFolder } from "../cli/support.ts";

const log = pino({ level: "silent" });

async function using(dataDir, work) {
  const server = await startPrivateRedis({ dataDir, environment: process.env, log });
  const redis = connectRedis(server.url, log);
  try {
    return await work(redis);
  } finally {
    redis.disconnect();
    await server.stop();
  }
}

async function stored() {
  const dataDir = await tempFolder();
  await using(dataDir, (redis) => redis.pipeline().set("first", "1").set("second", "2").set("third", "3").exec());
  const folder = join(dataDir, "redis");
  const name = (await readdir(folder, { recursive: true })).find((each) => /(incr|appendonly)\.aof$/.test(each));
  return { dataDir, folder, file: join(folder, name) };
}

test.each([
  ["zeros", Buffer.alloc(4096)],
  ["rubbish", Buffer.from("\xfe stale blocks\r\nof another file")],
  ["half a transaction, then zeros", `*1\r\n$5\r\nMULTI\r\n*2\r\n$3\r\nDEL\r\n$5\r\nfirst\r\n${"\0".repeat(99)}`],
])("a tail of %s is cut off, after a copy is kept", async (_name, tail) => {
  const { dataDir, folder, file } = await stored();
  await appendFile(file, tail);
  const torn = await readFile(file);
  expect(await using(dataDir, (redis) => redis.mget("first", "third"))).toEqual(["1", "3"]);
  const copy = (await readdir(folder)).find((name) => name.startsWith("torn-"));
  expect(await readFile(join(folder, copy))).toEqual(torn);
});

test("damage with writes after it stops the start, and nothing is cut", async () => {
  const { dataDir, file } = await stored();
  const damaged = await readFile(file);
  const second = damaged.lastIndexOf("*3", damaged.indexOf("second"));
  await writeFile(file, damaged.fill(0, second, second + 8));
  await expect(using(dataDir, () => {})).rejects.toMatchObject({ hint: expect.stringContaining("backup") });
  expect(await readFile(file)).toEqual(damaged);
});
