import { isUtf8 } from "node:buffer";
import { Redis } from "ioredis";

const DAY_MS = 86_400_000;

/** For each type of key, the commands that read and write it as a flat list. */
const commands = {
  string: { read: ["GET"], write: "SET" },
  list: { read: ["LRANGE", 0, -1], write: "RPUSH" },
  set: { read: ["SMEMBERS"], write: "SADD" },
  hash: { read: ["HGETALL"], write: "HSET" },
  zset: { read: ["ZRANGE", 0, -1, "WITHSCORES"], write: "ZADD" },
};

const encode = (bytes) => (isUtf8(bytes) ? bytes.toString() : { base64: bytes.toString("base64") });

async function withRedis(url, use) {
  const redis = new Redis(url, { protocol: 2 });
  return use(redis).finally(() => redis.disconnect());
}

/** Every key but BullMQ's streams of events, which nothing reads. */
export function dumpRedis(url) {
  return withRedis(url, async (redis) => {
    const dump = [];
    for (const key of (await redis.keys("*")).sort()) {
      const type = await redis.type(key);
      if (type === "stream" || type === "none") continue;
      const [name, ...args] = commands[type].read;
      const values = [await redis.callBuffer(name, key, ...args)].flat().map(encode);
      dump.push({ key, type, ttl: await redis.pttl(key), values });
    }
    return dump;
  });
}

/**
 * Loads a dump with its times moved on by whole days, so that it always seems less than a day old and no wait in it
 * has run out. The dates of commits and a wait's `since` stay, since ids are hashed from them.
 */
export function loadRedis(url, dump, frozenAt) {
  const days = Math.floor((Date.now() - frozenAt - 120_000) / DAY_MS);
  const day = Math.floor(frozenAt / DAY_MS);
  const date = (number) => new Date(number * DAY_MS).toISOString().slice(0, 10);
  const isNear = (ms) => Math.abs(ms - frozenAt) < 400 * DAY_MS;
  const moved = (text) =>
    text
      .replace(/(?<!"since":)\b\d{13}\b/g, (ms) => (isNear(Number(ms)) ? Number(ms) + days * DAY_MS : ms))
      .replace(new RegExp(`(?<=^|:)${day}(?=$|:)`), String(day + days))
      .replace(`:${date(day)}:`, `:${date(day + days)}:`);

  return withRedis(url, async (redis) => {
    const writes = redis.multi();
    for (const { key, type, ttl, values } of dump) {
      const decoded = values.map((value) => (value.base64 ? Buffer.from(value.base64, "base64") : moved(value)));
      // ZRANGE gives each member before its score, and ZADD takes it after.
      writes.call(commands[type].write, moved(key), ...(type === "zset" ? decoded.reverse() : decoded));
      // A killed worker's lease and locks would have run out by now.
      if (ttl >= 0) writes.pexpire(moved(key), ttl < 60_000 ? 1 : ttl);
    }
    for (const [error] of await writes.exec()) if (error) throw error;
  });
}
