import { DAY_MS, key } from "../keys.ts";
import { savingDays } from "./daily-records.ts";
import { accounting } from "./pulls.ts";

// Statistics are counted inside the scripts that change a run, so they cost no round trip and count each change once.

/** A hash for each day, with a JSON record for each repository. */
export const DAILY = key("daily", 1);
export const DAYS_KEPT = 30;
/** A hash of running totals. A field is a name and its labels, joined by tabs. */
export const TOTALS = key("totals", 1);
/** The upper bounds of every histogram. */
export const SECONDS_BUCKETS = [0.1, 0.5, 1, 5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 14_400, 86_400];

/** Lua that needs `now` and `repo`. */
export const counting = `${savingDays}
  local function addTotal(amount, ...)
    redis.call('HINCRBYFLOAT', '${TOTALS}', table.concat({ ... }, '\\t'), amount)
  end

  local function changeDay(change)
    local day = '${DAILY}:' .. math.floor(now / ${DAY_MS})
    local figures = cjson.decode(redis.call('HGET', day, repo) or '{}')
    figures.repoId = tonumber(repo)
    change(figures)
    saveInDay(day, repo, figures, ${DAYS_KEPT * DAY_MS})
  end
`;

/** Lua for the scripts that change a run. They call it through `pcall`, since a figure must never stop a run. */
export const tallying = `${counting}${accounting}
  local function observe(ms, name, label)
    local seconds, bound = math.max(ms, 0) / 1000, 'Infinity'
    for _, upper in ipairs({ ${SECONDS_BUCKETS.toReversed().join(", ")} }) do
      if seconds <= upper then bound = upper end
    end
    addTotal(1, name, label, bound)
    addTotal(seconds, name, label, 'sum')
  end

  local function tallyStart()
    redis.call('HSETNX', run, 'workingSince', now)
    local queuedAt = redis.call('HGET', run, 'queuedAt')
    if redis.call('HDEL', run, 'queuedAt') == 1 then observe(now - queuedAt, 'queue_wait', '') end
  end

  -- The journal entry of the step that opened a pull request carries that fact.
  local function tallyEntry(text)
    local pull = string.find(text, '"opened":true', 1, true) and decode(text).gave.pullRequest
    if not pull or not pull.opened then return end
    local createdAt, request, progress = unpack(redis.call('HMGET', run, 'createdAt', 'request', 'progress'))
    request = decode(request)
    openPull(pull.number, request, decode(progress))
    if redis.call('HSETNX', run, 'pullOpenedAt', now) == 0 then return end
    local ms = now - math.min(request.askedAt or now, tonumber(createdAt))
    observe(ms, 'time_to_pull_request', '')
    changeDay(function(figures)
      figures.msToPull = figures.msToPull or {}
      table.insert(figures.msToPull, ms)
    end)
  end

  local function tallyEnd()
    local command, since, progress = unpack(redis.call('HMGET', run, 'command', 'workingSince', 'progress'))
    addTotal(1, 'runs', command, status)
    progress = decode(progress)
    chargePull(progress)
    if not since then return end
    redis.call('HDEL', run, 'workingSince')
    observe(now - since, 'run', command)
    -- A retry keeps the steps that had finished, and those were counted then.
    local counted = tonumber(redis.call('HGET', run, 'stepsCountedTo') or 0)
    local latest = counted
    for _, step in ipairs(progress.steps or {}) do
      if step.startedAt and (step.status == 'done' or step.status == 'failed') and step.endedAt > counted then
        observe(step.endedAt - step.startedAt, 'step', string.match(step.id, '[^/]*$'))
        latest = math.max(latest, step.endedAt)
      end
    end
    redis.call('HSET', run, 'stepsCountedTo', latest)
  end
`;
