import { DAY_MS, key, retention } from "../keys.ts";
import { endStatuses, runStatusSchema } from "../run-record.ts";

// Each run is a row of ten bytes in a string for the day of its creation: its status, then a code each for its
// repository, command and person. 100,000 runs are one megabyte, so any mix of filters is one pass over all of them.
// Sorted sets would have to be intersected inside Redis, and hold up every run meanwhile.
//
// Beside a day's rows, in the same order, stand `:ids`, `:titles` and `:ends`, which has four bytes for each run:
// the second in which it ended, or 0.

export const INDEX = key("index", 1);
const CODE_BYTES = 3;
export const columns = { repo: 1, command: 1 + CODE_BYTES, by: 1 + 2 * CODE_BYTES };
export const ROW_BYTES = 1 + 3 * CODE_BYTES;
export const END_BYTES = 4;
export const statuses = runStatusSchema.options;
const FIRST_END_STATUS = statuses.indexOf(endStatuses[0]);

/** Redis does nothing else while a script runs. */
const ROWS_AT_ONCE = 500;

/** Lua that needs `decode`. */
const describing = `
  local function setEnd(rows, index, ms)
    redis.call('SETRANGE', rows .. ':ends', index * ${END_BYTES}, struct.pack('>I${END_BYTES}', math.floor(ms / 1000)))
  end

  -- A title's line is the run's id, its task's number, the number of the thread that asked, and the title.
  local function describeRow(rows, index)
    local id = redis.call('LINDEX', rows .. ':ids', index)
    local text, endedAt = unpack(redis.call('HMGET', 'kody:run:' .. id, 'request', 'endedAt'))
    local request = text and decode(text) or { task = 0, title = '' }
    local place = request.place and request.place.number or request.task
    redis.call('RPUSH', rows .. ':titles', string.format('%s %d %d ', id, request.task, place) .. request.title)
    setEnd(rows, index, endedAt or 0)
    local keptMs = redis.call('PTTL', rows)
    if keptMs < 0 then keptMs = ${retention.run} end
    for _, part in ipairs({ ':titles', ':ends' }) do redis.call('PEXPIRE', rows .. part, keptMs) end
  end
`;

/** Lua's `decode`. cjson refuses half of a surrogate pair, which a cut text may end in, so that is replaced. */
export const decoding = `
  local function decode(text)
    local ok, value = pcall(cjson.decode, text)
    return ok and value or cjson.decode((string.gsub(text, '\\\\ud%x%x%x', '\\\\ufffd')))
  end
`;

/** Lua for the scripts that change a run. */
export const indexing = `${describing}
  local function codeOf(name)
    redis.call('HSETNX', '${INDEX}:codes', name, redis.call('HLEN', '${INDEX}:codes'))
    return struct.pack('>I${CODE_BYTES}', redis.call('HGET', '${INDEX}:codes', name))
  end

  local function addRow(repoRef, command, by)
    local day = math.floor(now / ${DAY_MS})
    local rows = '${INDEX}:' .. day
    local length = redis.call('APPEND', rows,
      ' ' .. codeOf('repo ' .. repo) .. codeOf('command ' .. command) .. codeOf('by ' .. by))
    redis.call('RPUSH', rows .. ':ids', id)
    redis.call('HSET', run, 'day', day, 'row', length - ${ROW_BYTES}, 'command', command)
    redis.call('HSET', '${INDEX}:repos', repo, repoRef)
    for _, key in ipairs({ rows, rows .. ':ids' }) do redis.call('PEXPIRE', key, ${retention.run}) end
    describeRow(rows, redis.call('LLEN', rows .. ':titles'))
  end

  local function indexStatus()
    local day, row = unpack(redis.call('HMGET', run, 'day', 'row'))
    local code = ({ ${statuses.map((status, code) => `${status} = ${code}`).join(", ")} })[status]
    if day and redis.call('EXISTS', '${INDEX}:' .. day) == 1 then
      redis.call('SETRANGE', '${INDEX}:' .. day, row, string.char(code))
      setEnd('${INDEX}:' .. day, row / ${ROW_BYTES}, code >= ${FIRST_END_STATUS} and now or 0)
    end
  end
`;

/** Version 0.1 stored rows without titles and ends. This adds some, and gives how many. ARGV: the days. */
export const completeRows = `${decoding}${describing}
  local done = 0
  for _, day in ipairs(ARGV) do
    local rows = '${INDEX}:' .. day
    for index = redis.call('LLEN', rows .. ':titles'), redis.call('LLEN', rows .. ':ids') - 1 do
      describeRow(rows, index)
      done = done + 1
      if done == ${ROWS_AT_ONCE} then return done end
    end
  end
  return done`;
