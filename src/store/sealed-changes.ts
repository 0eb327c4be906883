import { createCipheriv, createDecipheriv, createHmac, randomBytes } from "node:crypto";
import type { Redis } from "ioredis";
import { type Changes, changesSchema } from "../config/changes.ts";
import { evaluate } from "./evaluate.ts";
import { key, parseStored } from "./keys.ts";

const CIPHER = "aes-256-gcm";

const putIfLater = `
  if tonumber(redis.call('HGET', KEYS[1], 'revision') or 0) >= tonumber(ARGV[1]) then return end
  redis.call('HSET', KEYS[1], 'revision', ARGV[1], 'sealed', ARGV[2])
  redis.call('PUBLISH', ARGV[3], '')`;

/**
 * The copy of the operator's changes by which they reach every process. It holds keys, so it is sealed with the App's
 * private key, which Redis never sees. Its name follows from that key too, so a new key starts a new copy.
 */
export function sealedChanges(redis: Redis, privateKey: string) {
  const derive = (purpose: string) => createHmac("sha256", privateKey).update(`settings ${purpose}`).digest();
  const name = key("settings", 1, derive("name").toString("hex").slice(0, 16));
  const seal = derive("seal");

  return {
    revision: async () => Number(await redis.hget(name, "revision")),

    async get(): Promise<Changes | undefined> {
      const [iv, tag, data] =
        (await redis.hget(name, "sealed"))?.split(" ").map((it) => Buffer.from(it, "base64")) ?? [];
      if (!iv || !tag || !data) return undefined;
      const decipher = createDecipheriv(CIPHER, seal, iv).setAuthTag(tag);
      const text = Buffer.concat([decipher.update(data), decipher.final()]).toString();
      return parseStored(changesSchema, JSON.parse(text), "settings");
    },

    /** Does nothing if Redis has a later revision. */
    async put(changes: Changes): Promise<void> {
      const iv = randomBytes(12);
      const cipher = createCipheriv(CIPHER, seal, iv);
      const data = Buffer.concat([cipher.update(JSON.stringify(changes)), cipher.final()]);
      const sealed = [iv, cipher.getAuthTag(), data].map((part) => part.toString("base64")).join(" ");
      await evaluate(redis, putIfLater, 1, name, changes.revision, sealed, key("settings"));
    },
  };
}
