import { savingDays } from "../history/daily-records.ts";
import { decoding } from "../history/index-scripts.ts";
import { counting, DAILY } from "../history/tally-scripts.ts";
import { DAY_MS, key, retention } from "../keys.ts";

const SPEND = key("spend", 1);
/** A hash for each day, with a JSON row for each repository, person, model and command. */
export const LEDGER = `${SPEND}:ledger`;
/** A hash for each month, of the dollars of `all`, of each `repo ID` and of each `by LOGIN`. */
export const MONTHS = `${SPEND}:month`;
/** Each repository's own `budgets.month`, as its latest request had it. Only workers read a repository's config. */
export const OWN_BUDGETS = `${SPEND}:budgets`;
/** Reservations as JSON, by the time at which each lapses. */
const RESERVED = `${SPEND}:reserved`;
/** Set once the ledger has taken in what version 0.1 recorded. */
export const ADOPTED = `${SPEND}:adopted`;

/** The share of a budget from which people are warned. */
export const WARN_AT = 0.8;
export const MONTHS_KEPT = 13;
const KEPT_MS = MONTHS_KEPT * 31 * DAY_MS;
/** A command that is sent again after a lost connection comes well within this. */
const REPEAT_MS = 3_600_000;

/** The limits that runs share, in the order in which the scripts take and give them. */
export const scopes = ["day", "month", "person", "installation"] as const;
export type Scope = (typeof scopes)[number];

/** Every script's first arguments are the day's number, its date, a repository's id and a login. */
const opening = `
  local day, date, repo, by = unpack(ARGV)
  local month = '${MONTHS}:' .. string.sub(date, 1, 7)
  local now = redis.call('TIME')[1] * 1000

  local function dayKey() return 'kody:spend:' .. date .. ':' .. repo end
  local function monthFields() return 'repo ' .. repo, 'by ' .. string.lower(by), 'all' end

  local function readSpent()
    local spent = { redis.call('GET', dayKey()), unpack(redis.call('HMGET', month, monthFields())) }
    for scope = 1, ${scopes.length} do spent[scope] = spent[scope] or '0' end
    return spent
  end
`;

/** Lua that needs `opening` and `saveInDay`. */
const entering = `
  local function enter(model, command, tokens, usd, assumedUsd)
    local ledger, field = '${LEDGER}:' .. day, table.concat({ repo, by, model, command }, '\\t')
    local stored = redis.call('HGET', ledger, field)
    local row = stored and cjson.decode(stored)
      or { repoId = tonumber(repo), by = by, model = model, command = command, tokens = 0, usd = 0, assumedUsd = 0 }
    row.tokens, row.usd, row.assumedUsd = row.tokens + tokens, row.usd + usd, row.assumedUsd + assumedUsd
    saveInDay(ledger, field, row, ${KEPT_MS})
    for _, account in ipairs({ monthFields() }) do redis.call('HINCRBYFLOAT', month, account, usd) end
    redis.call('PEXPIRE', month, ${KEPT_MS})
  end
`;

/**
 * Further ARGV: the reservation, its milliseconds, the repository's own monthly budget, then each scope's limit.
 * One that is not set is ''. Gives the verdict, the scope that decided it, and what each scope has spent.
 */
export const reserve = `${opening}
  local reservation, ms, ownBudget = unpack(ARGV, 5)
  local spent, reserved = readSpent(), { 0, 0, 0, 0 }
  for _, text in ipairs(redis.call('ZRANGEBYSCORE', '${RESERVED}', now, '+inf')) do
    local other = cjson.decode(text)
    local isSameRepo = other.repoId == tonumber(repo)
    for scope, counts in ipairs({ isSameRepo, isSameRepo, string.lower(other.by) == string.lower(by), true }) do
      if counts and text ~= reservation then reserved[scope] = reserved[scope] + other.usd end
    end
  end

  -- From the narrowest scope to the widest, so that the one which is hardest to lift is named.
  local verdict, decisive = 'granted', 1
  for scope = 1, ${scopes.length} do
    local left = (tonumber(ARGV[7 + scope]) or math.huge) - spent[scope]
    if left <= 0 then
      verdict, decisive = 'spent', scope
    elseif left <= reserved[scope] and verdict ~= 'spent' then
      verdict, decisive = 'reserved', scope
    end
  end

  -- This is the first write, so that a full Redis refuses it.
  if verdict == 'granted' then redis.call('ZADD', '${RESERVED}', now + ms, reservation) end
  redis.call('ZREMRANGEBYSCORE', '${RESERVED}', '-inf', '(' .. now)
  if (redis.call('HGET', '${OWN_BUDGETS}', repo) or '') ~= ownBudget then redis.call('HSET', '${OWN_BUDGETS}', repo, ownBudget) end
  return { verdict, decisive - 1, spent }`;

/** ARGV: the reservation, its milliseconds. */
export const renew = `redis.call('ZADD', '${RESERVED}', 'XX', redis.call('TIME')[1] * 1000 + ARGV[2], ARGV[1])`;

/** Further ARGV: the command, the reservation, its id, and the charges as JSON. It is safe to repeat. */
export const settle = `${opening}${decoding}${counting}${entering}
  local command, reservation, id, charges = unpack(ARGV, 5)
  local settled = '${SPEND}:settled:' .. id
  if redis.call('EXISTS', settled) == 1 then return end
  -- A script that fails is not undone, so whatever could make it fail is met before anything is written.
  readSpent()
  redis.call('HLEN', '${LEDGER}:' .. day)
  -- A full Redis allows a script that opens with a removal.
  redis.call('ZREM', '${RESERVED}', reservation)

  local function tally(model, usage, usd)
    addTotal(usage.input - usage.cached, 'tokens', model, 'input')
    addTotal(usage.cached, 'tokens', model, 'cached')
    addTotal(usage.output, 'tokens', model, 'output')
    if usd then addTotal(usd, 'cost', model) end
    changeDay(function(figures)
      figures.models = figures.models or {}
      local use = figures.models[model] or { tokens = 0 }
      use.tokens, use.at = use.tokens + usage.input + usage.output, now
      if usd then use.usd = (use.usd or 0) + usd end
      figures.models[model] = use
    end)
  end

  for _, charge in ipairs(decode(charges)) do
    local usage = charge.usage
    local usd = tonumber(usage.usd)
    redis.call('INCRBYFLOAT', dayKey(), usd or 0)
    redis.call('PEXPIRE', dayKey(), ${retention.run})
    enter(charge.model, command, usage.input + usage.output, usd or 0, usage.assumed and usd or 0)
    pcall(tally, charge.model, usage, usd)
  end
  redis.call('SET', settled, 1, 'PX', ${REPEAT_MS})`;

/**
 * Version 0.1 kept each repository's dollars for 90 days, and their models for 30. This enters one such day into the
 * ledger, unless the ledger has that day. Further ARGV: the repositories' ids.
 */
export const adopt = `${opening}${savingDays}${entering}
  if redis.call('EXISTS', '${LEDGER}:' .. day) == 1 then return end
  for at = 5, #ARGV do
    repo = ARGV[at]
    local left = tonumber(redis.call('GET', dayKey()))
    if left then
      for model, use in pairs(cjson.decode(redis.call('HGET', '${DAILY}:' .. day, repo) or '{}').models or {}) do
        enter(model, '', use.tokens, use.usd or 0, 0)
        left = left - (use.usd or 0)
      end
      if left > 1e-9 then enter('', '', 0, left, 0) end
    end
  end`;
