import { counting } from "./history/cap.ts";
import { decoding, indexing } from "./history/index-scripts.ts";
import { tallying } from "./history/tally-scripts.ts";
import { retention } from "./keys.ts";

// Every change of a run's status is one script, so that a crash cannot leave the run, its task's list and the indexes
// at odds. ioredis resends a command whose answer was lost, so each script is also safe to run twice.

const LARGE_ENTRY_BYTES = 100_000;
/** The rest of Redis's `maxmemory` is kept for small writes, so that commands are still taken and runs can end. */
const MOST_OF_MEMORY = 0.8;

/** ARGV[1] is the run's id in every script. */
const prelude = `
  local id = ARGV[1]
  local run = 'kody:run:' .. id
  local status, task, repo = unpack(redis.call('HMGET', run, 'status', 'task', 'repo'))
  local now = redis.call('TIME')
  now = now[1] * 1000 + math.floor(now[2] / 1000)
  local kept = { run .. ':journal', run .. ':packs', run .. ':patch', run .. ':mail', run .. ':discussion', run .. ':images' }
  ${decoding}
  ${indexing}
  ${tallying}
  ${counting}
  local function taskKey(part) return 'kody:task:' .. task .. ':' .. part end
  local function holdsLease(token) return task and redis.call('GET', taskKey('lease')) == token end
  local function isOneOf(list) return status and string.find(list, status, 1, true) end

  local function setStatus(next)
    if status then redis.call('ZREM', 'kody:runs:status:' .. status, id) end
    redis.call('HSET', run, 'status', next)
    redis.call('PUBLISH', 'kody:changed', id)
    status = next
    if isOneOf('queued running parked') then
      redis.call('ZADD', 'kody:runs:status:' .. status, redis.call('HGET', run, 'createdAt'), id)
    end
    indexStatus()
  end

  local function enqueue()
    setStatus('queued')
    redis.call('HSET', run, 'queuedAt', now)
    if not redis.call('LPOS', taskKey('list'), id) and redis.call('RPUSH', taskKey('list'), id) == 1 then
      redis.call('SET', taskKey('latest'), id, 'PX', ${retention.task})
    end
    redis.call('ZADD', taskKey('live'), 'NX', now, id)
    redis.call('SADD', 'kody:repo:' .. repo .. ':live', id)
  end

  local function requeue()
    redis.call('HINCRBY', run, 'epoch', 1)
    redis.call('HSET', run, 'strikes', 0)
    redis.call('HDEL', run, 'wait', 'end', 'endedAt')
    redis.call('PERSIST', run)
    uncount(id)
    for _, key in ipairs(kept) do redis.call('PERSIST', key) end
    enqueue()
  end

  local function awaitReport()
    redis.call('ZADD', 'kody:runs:unreported', now, id .. ':' .. redis.call('HGET', run, 'epoch'))
  end

  local function finish(endStatus, result)
    setStatus(endStatus)
    pcall(tallyEnd)
    redis.call('HSET', run, 'end', result, 'endedAt', now)
    redis.call('HDEL', run, 'wait')
    redis.call('LREM', taskKey('list'), 0, id)
    redis.call('ZREM', taskKey('live'), id)
    redis.call('SREM', 'kody:repo:' .. repo .. ':live', id)
    redis.call('PEXPIRE', run, ${retention.run})
    for _, key in ipairs(kept) do redis.call('PEXPIRE', key, ${retention.journal}) end
    count(id, now)
    awaitReport()
  end
`;

/** format, task, repository id, request, discussion, repository, command, person */
export const create = `${prelude}
  if status then return 0 end
  task, repo = ARGV[3], ARGV[4]
  redis.call('HSET', run, 'format', ARGV[2], 'id', id, 'task', task, 'repo', repo, 'request', ARGV[5],
    'epoch', 0, 'strikes', 0, 'mailCount', 0, 'createdAt', now, 'progress', '{}')
  redis.call('SET', run .. ':discussion', ARGV[6])
  addRow(ARGV[7], ARGV[8], ARGV[9])
  enqueue()
  return 1`;

/** token, lease in ms, the epoch that was read. If the run was woken since, its result would count under both. */
export const claim = `${prelude}
  if redis.call('HGET', run, 'epoch') ~= ARGV[4] then return 'not-due' end
  if not isOneOf('queued running') or redis.call('LINDEX', taskKey('list'), 0) ~= id then return 'not-due' end
  if holdsLease(ARGV[2]) then return 'claimed' end
  if not redis.call('SET', taskKey('lease'), ARGV[2], 'NX', 'PX', ARGV[3]) then return 'busy' end
  redis.call('HINCRBY', run, 'strikes', 1)
  redis.call('HSETNX', run, 'startedAt', now)
  redis.call('SET', taskKey('latest'), id, 'PX', ${retention.task})
  setStatus('running')
  pcall(tallyStart)
  return 'claimed'`;

/** token, lease in ms. Gives the count of mail, or -1 once the lease is lost. */
export const renew = `${prelude}
  if not holdsLease(ARGV[2]) then return -1 end
  redis.call('PEXPIRE', taskKey('lease'), ARGV[3])
  return tonumber(redis.call('HGET', run, 'mailCount'))`;

/** token, the entry's index, entry, pack or '', '1' if it is progress. Gives -1 if it would crowd Redis. */
export const append = `${prelude}
  if not holdsLease(ARGV[2]) then return 0 end
  local length = redis.call('LLEN', run .. ':journal')
  if length ~= tonumber(ARGV[3]) then return length > tonumber(ARGV[3]) and 1 or 0 end
  local bytes = #ARGV[4] + #ARGV[5]
  if bytes > ${LARGE_ENTRY_BYTES} then
    local used, limit = memory()
    if limit > 0 and used + bytes > limit * ${MOST_OF_MEMORY} then return -1 end
  end
  redis.call('HINCRBY', run, 'bytes', bytes)
  redis.call('RPUSH', run .. ':journal', ARGV[4])
  if ARGV[5] ~= '' then redis.call('RPUSH', run .. ':packs', ARGV[5]) end
  if ARGV[6] == '1' then redis.call('HSET', run, 'strikes', 1) end
  pcall(tallyEntry, ARGV[4])
  redis.call('PUBLISH', 'kody:changed', id)
  return 1`;

/** token, then what takes the place of each of the first packs */
export const replacePacks = `${prelude}
  if not holdsLease(ARGV[2]) then return 0 end
  for index = 3, #ARGV do
    redis.call('HINCRBY', run, 'bytes', #ARGV[index] - #redis.call('LINDEX', run .. ':packs', index - 3))
    redis.call('LSET', run .. ':packs', index - 3, ARGV[index])
  end
  return 1`;

/** token, progress */
export const saveProgress = `${prelude}
  if not holdsLease(ARGV[2]) then return 0 end
  redis.call('HSET', run, 'progress', ARGV[3])
  redis.call('PUBLISH', 'kody:changed', id)
  return 1`;

/** token, patch */
export const savePatch = `${prelude}
  if not holdsLease(ARGV[2]) then return 0 end
  redis.call('SET', run .. ':patch', ARGV[3])
  redis.call('HINCRBY', run, 'patchVersion', 1)
  redis.call('PUBLISH', 'kody:changed', id)
  return 1`;

/** token, the image's id, its bytes. Gives -1 if it would crowd Redis. */
export const saveImage = `${prelude}
  if not holdsLease(ARGV[2]) then return 0 end
  local used, limit = memory()
  if limit > 0 and used + #ARGV[4] > limit * ${MOST_OF_MEMORY} then return -1 end
  if redis.call('HSETNX', run .. ':images', ARGV[3], ARGV[4]) == 1 then redis.call('HINCRBY', run, 'bytes', #ARGV[4]) end
  return 1`;

/** token, progress, next status, the end or the wait, mail seen, a flag: keeps its task (parked) or is no strike (queued) */
export const release = `${prelude}
  if not holdsLease(ARGV[2]) then return 0 end
  redis.call('DEL', taskKey('lease'))
  redis.call('HSET', run, 'progress', ARGV[3])
  if ARGV[4] == 'queued' then
    if ARGV[7] == '1' then redis.call('HINCRBY', run, 'strikes', -1) end
    setStatus('queued')
  elseif ARGV[4] ~= 'parked' then
    finish(ARGV[4], ARGV[5])
  elseif redis.call('HGET', run, 'mailCount') ~= ARGV[6] then
    -- What it waits for may have come since it last looked.
    requeue()
  else
    setStatus('parked')
    redis.call('HSET', run, 'wait', ARGV[5])
    if ARGV[7] ~= '1' then redis.call('LREM', taskKey('list'), 0, id) end
    awaitReport()
  end
  return 1`;

/** statuses that take it, the mail's id or '', mail, '1' to wake a run that is parked or has ended */
export const deliver = `${prelude}
  if ARGV[3] ~= '' and redis.call('HEXISTS', run .. ':mail', ARGV[3]) == 1 then return 1 end
  if not isOneOf(ARGV[2]) or redis.call('HEXISTS', run, 'trimmed') == 1 then return 0 end
  if ARGV[3] ~= '' then redis.call('HSET', run .. ':mail', ARGV[3], ARGV[4]) end
  redis.call('HINCRBY', run, 'mailCount', 1)
  redis.call('PUBLISH', 'kody:mail', id)
  redis.call('PUBLISH', 'kody:changed', id)
  if ARGV[5] == '1' and not isOneOf('queued running') then requeue() end
  return 1`;

/** end status, end. For a run that no worker holds. */
export const endIdle = `${prelude}
  if not isOneOf('queued parked') then return 0 end
  finish(ARGV[2], ARGV[3])
  return 1`;
