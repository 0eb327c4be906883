import type { Redis } from "ioredis";
import { evaluate } from "./evaluate.ts";
import { key } from "./keys.ts";

const add = `
  redis.call('HSETNX', KEYS[1], ARGV[1], ARGV[2])
  redis.call('ZADD', KEYS[2], 'NX', ARGV[3], ARGV[4])`;

const remove = `
  redis.call('HDEL', KEYS[1], ARGV[1])
  redis.call('ZREM', KEYS[2], ARGV[2])`;

/** Events that are held back until a time, by task. They stand in no list of runs, and so hold up nothing. */
export class Delays {
  constructor(private readonly redis: Redis) {}

  /** Does nothing if the task has one with that id. */
  async add(task: string, id: string, dueAt: number, event: string): Promise<void> {
    await evaluate(this.redis, add, 2, key("delayed", task), key("delayed"), id, event, dueAt, `${task} ${id}`);
  }

  async remove(task: string, id: string): Promise<void> {
    await evaluate(this.redis, remove, 2, key("delayed", task), key("delayed"), id, `${task} ${id}`);
  }

  ofTask(task: string): Promise<string[]> {
    return this.redis.hvals(key("delayed", task));
  }

  /** The tasks that have one whose time has come. */
  async tasksDue(now: number): Promise<string[]> {
    const members = await this.redis.zrangebyscore(key("delayed"), 0, now);
    return [...new Set(members.map((member) => member.slice(0, member.indexOf(" "))))];
  }
}
