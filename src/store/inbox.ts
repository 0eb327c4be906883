import type { Redis } from "ioredis";
import { evaluate } from "./evaluate.ts";
import { key, retention } from "./keys.ts";

const addOnce = `
  if not redis.call('SET', KEYS[1], 1, 'NX', 'PX', ARGV[3]) then return 0 end
  redis.call('RPUSH', KEYS[2], ARGV[2])
  redis.call('SADD', KEYS[3], ARGV[1])
  return 1`;

const remove = `
  redis.call('LREM', KEYS[1], 1, ARGV[2])
  if redis.call('LLEN', KEYS[1]) == 0 then redis.call('SREM', KEYS[2], ARGV[1]) end`;

/** Events that wait for dispatch, in one list for each thread, so that `cancel` never overtakes what it cancels. */
export class Inbox {
  constructor(private readonly redis: Redis) {}

  /** False if an event with that identity was taken in before. */
  async add(thread: string, identity: string, event: string): Promise<boolean> {
    const keys = [key("seen", identity), key("inbox", thread), key("inboxes")];
    return (await evaluate(this.redis, addOnce, 3, ...keys, thread, event, retention.commandIdentity)) === 1;
  }

  /** The oldest event. It stays until it is removed, so that a crash cannot lose it. */
  async peek(thread: string): Promise<string | undefined> {
    return (await this.redis.lindex(key("inbox", thread), 0)) ?? undefined;
  }

  async remove(thread: string, event: string): Promise<void> {
    await evaluate(this.redis, remove, 2, key("inbox", thread), key("inboxes"), thread, event);
  }

  /** A thread's oldest events. */
  waiting(thread: string, most: number): Promise<string[]> {
    return this.redis.lrange(key("inbox", thread), 0, most - 1);
  }

  threads(): Promise<string[]> {
    return this.redis.smembers(key("inboxes"));
  }
}
