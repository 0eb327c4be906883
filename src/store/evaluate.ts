import type { Redis } from "ioredis";

type Argument = string | number | Buffer;

const names = new Map<string, string>();

/** As `redis.eval`, but a script's text crosses each connection once. A run's scripts have several kilobytes each. */
export function evaluate(redis: Redis, lua: string, keyCount: number, ...args: Argument[]): Promise<unknown> {
  const name = names.get(lua) ?? `kody-${names.size}`;
  names.set(lua, name);
  if (!(name in redis)) redis.defineCommand(name, { lua });
  return Reflect.get(redis, name).call(redis, keyCount, ...args);
}
