import type { Redis } from "ioredis";
import { evaluate } from "../evaluate.ts";
import { retention } from "../keys.ts";

/** For the scripts of a run. They keep count of what ended runs hold: oldest first, each one's bytes, and the sum. */
export const counting = `
  local function uncount(id)
    local bytes = redis.call('HGET', 'kody:history:bytes', id)
    redis.call('ZREM', 'kody:history', id)
    redis.call('HDEL', 'kody:history:bytes', id)
    if bytes then redis.call('DECRBY', 'kody:history:total', bytes) end
  end

  local function count(id, now)
    local run = 'kody:run:' .. id
    local bytes = tonumber(redis.call('HGET', run, 'bytes') or 0)
      + redis.call('STRLEN', run .. ':patch') + redis.call('STRLEN', run .. ':discussion')
    uncount(id)
    redis.call('ZADD', 'kody:history', now, id)
    redis.call('HSET', 'kody:history:bytes', id, bytes)
    redis.call('INCRBY', 'kody:history:total', bytes)
  end

  -- Its use and its limit. A hosted Redis may not tell, and 0 is no limit.
  local function memory()
    local info = redis.pcall('INFO', 'memory')
    if type(info) ~= 'string' then return 0, 0 end
    return tonumber(string.match(info, 'used_memory:(%d+)') or 0), tonumber(string.match(info, '\\nmaxmemory:(%d+)') or 0)
  end`;

/** most bytes, the time before which a run has expired. It opens with a removal, which a full Redis still allows. */
const trim = `${counting}
  local most = tonumber(ARGV[1])
  local _, limit = memory()
  if limit > 0 then most = math.min(most, limit / 3) end
  local trimmed = 0
  while true do
    local id, endedAt = unpack(redis.call('ZRANGE', 'kody:history', 0, 0, 'WITHSCORES'))
    if not id then break end
    local isOver = tonumber(redis.call('GET', 'kody:history:total') or 0) > most
    if not isOver and tonumber(endedAt) > tonumber(ARGV[2]) then break end
    uncount(id)
    local run = 'kody:run:' .. id
    if redis.call('UNLINK', run .. ':journal', run .. ':packs', run .. ':patch', run .. ':discussion', run .. ':images') > 0 then
      redis.call('HSET', run, 'trimmed', 1)
      trimmed = trimmed + 1
    end
  end
  return trimmed`;

/**
 * Removes the journals, checkpoints, images and patches of the runs that ended first, until the rest fit in `mostBytes` and in
 * a third of Redis's `maxmemory`. Their records stay. Gives how many runs that took.
 */
export async function trimHistory(redis: Redis, mostBytes: number): Promise<number> {
  return Number(await evaluate(redis, trim, 0, Math.floor(mostBytes), Date.now() - retention.journal));
}
