import { randomUUID } from "node:crypto";
import type { Redis } from "ioredis";
import type { WritePacer } from "../github/repo-api.ts";
import { evaluate } from "./evaluate.ts";
import { key } from "./keys.ts";

const MINUTE_MS = 60_000;
const HOUR_MS = 3_600_000;
/** GitHub allows 80 a minute beside 500 an hour. */
const SHARE_PER_MINUTE = 80 / 500;

/** KEYS: the pause, the writes. ARGV: now, an id, the limit a minute, the limit an hour. */
const take = `
  local paused = redis.call('PTTL', KEYS[1])
  if paused > 0 then return paused end
  local now = tonumber(ARGV[1])
  for _, window in ipairs(ARGV[4] == '0' and {} or { { ARGV[4], ${HOUR_MS} }, { ARGV[3], ${MINUTE_MS} } }) do
    local oldest = redis.call('ZRANGE', KEYS[2], -window[1], -window[1], 'WITHSCORES')[2]
    if oldest and oldest + window[2] > now then return oldest + window[2] - now end
  end
  redis.call('ZREMRANGEBYSCORE', KEYS[2], 0, now - ${HOUR_MS})
  redis.call('ZADD', KEYS[2], now, ARGV[2])
  redis.call('PEXPIRE', KEYS[2], ${HOUR_MS})
  return 0`;

/** Each installation's recent writes. GitHub does not say which of them count as creating content, so all do. */
export class WriteBudget implements WritePacer {
  private readonly perMinute: number;

  constructor(
    private readonly redis: Redis,
    readonly perHour: number,
  ) {
    this.perMinute = Math.ceil(perHour * SHARE_PER_MINUTE);
  }

  async take(installationId: number): Promise<number> {
    const keys = [key("writes", installationId, "paused"), key("writes", installationId)];
    return Number(await evaluate(this.redis, take, 2, ...keys, Date.now(), randomUUID(), this.perMinute, this.perHour));
  }

  async pause(installationId: number, ms: number): Promise<void> {
    await this.redis.set(key("writes", installationId, "paused"), 1, "PX", Math.ceil(ms));
  }

  /** Writes within the last hour, or another window. */
  used(installationId: number, windowMs = HOUR_MS): Promise<number> {
    return this.redis.zcount(key("writes", installationId), Date.now() - windowMs, "+inf");
  }

  /** Progress edits get the first half of the allowance only. */
  async hasSpare(installationId: number): Promise<boolean> {
    if (this.perHour === 0) return true;
    const [hour, minute] = await Promise.all([this.used(installationId), this.used(installationId, MINUTE_MS)]);
    return hour < this.perHour / 2 && minute < this.perMinute / 2;
  }
}
