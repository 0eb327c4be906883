import type { Redis } from "ioredis";
import { z } from "zod";

/** With these, a command that Kody has acknowledged survives a crash and a full memory. */
export const durableOptions = { appendonly: "yes", appendfsync: "always", "maxmemory-policy": "noeviction" };

interface Durability {
  /** Each as "name is value, not wanted". */
  faults: string[];
  /** Options that the server does not show, as hosted ones often do not. */
  unknown: string[];
}

export async function checkDurability(redis: Redis): Promise<Durability> {
  const info = await redis.info().catch(() => "");
  const fromInfo: Record<string, string | undefined> = {
    appendonly: { 0: "no", 1: "yes" }[info.match(/^aof_enabled:(\d)/m)?.[1] ?? ""],
    "maxmemory-policy": info.match(/^maxmemory_policy:(\S+)/m)?.[1],
  };
  const result: Durability = { faults: [], unknown: [] };
  for (const [name, wanted] of Object.entries(durableOptions)) {
    const answer = await redis.config("GET", name).catch(() => undefined);
    const value = z.array(z.string()).safeParse(answer).data?.[1] ?? fromInfo[name];
    if (value === undefined) result.unknown.push(name);
    else if (value !== wanted) result.faults.push(`${name} is ${value}, not ${wanted}`);
  }
  return result;
}

export const DURABILITY_FIX = `Start Redis with ${Object.entries(durableOptions)
  .map(([name, value]) => `--${name} ${value}`)
  .join(" ")}, or leave REDIS_URL unset and Kody runs its own.`;
