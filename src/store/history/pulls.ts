import type { Redis } from "ioredis";
import { z } from "zod";
import { evaluate } from "../evaluate.ts";
import { DAY_MS, key, parseStored, retention } from "../keys.ts";
import { DailyRecords, savingDays } from "./daily-records.ts";

/** A hash for each day, of the pull requests that Kody opened or first reviewed on it. */
const PULLS = key("pulls", 1);
/** Pull requests by the time at which to ask GitHub about them. */
const DUE = `${PULLS}:due`;
/** In case the webhook of its closing is lost. */
export const LOOK_AT_OPEN_EVERY_MS = DAY_MS;
export const PULL_DAYS_KEPT = retention.run / DAY_MS;

const pullSchema = z.object({
  repoId: z.number(),
  number: z.number(),
  /** Present if Kody opened it. */
  own: z
    .object({
      run: z.string(),
      title: z.string(),
      by: z.string(),
      openedAt: z.number(),
      /** What its task's runs have cost. */
      usd: z.number(),
      /** Some of that is at an assumed price. */
      isAssumed: z.boolean().optional(),
      model: z.string().optional(),
    })
    .optional(),
  /** `amended` is merged, with commits that people added. */
  state: z.enum(["open", "closed", "merged", "amended"]),
  closedAt: z.number().optional(),
  isReverted: z.boolean().optional(),
  /** Present if Kody reviewed it. */
  findings: z.object({ raised: z.number(), fixed: z.number(), dismissed: z.number() }).optional(),
});

export type PullRecord = z.infer<typeof pullSchema>;
export type PullId = Pick<PullRecord, "repoId" | "number">;

/** Lua that needs `now`, `repo` and `saveInDay`. */
const changing = `
  local function changePull(number, mayBeNew, change)
    local name = repo .. '#' .. number
    local today = math.floor(now / ${DAY_MS})
    if mayBeNew then redis.call('SET', '${PULLS}:day:' .. name, today, 'NX', 'PX', ${retention.run - DAY_MS}) end
    local day = redis.call('GET', '${PULLS}:day:' .. name)
    if not day then return false end
    local stored = redis.call('HGET', '${PULLS}:' .. day, name)
    local pull = stored and cjson.decode(stored) or { repoId = tonumber(repo), number = tonumber(number), state = 'open' }
    if change(pull) == false then return false end
    if not stored then redis.call('ZADD', '${DUE}', now + ${LOOK_AT_OPEN_EVERY_MS}, name) end
    saveInDay('${PULLS}:' .. day, name, pull, ${retention.run})
    return true
  end
`;

/**
 * Lua for the scripts that change a run. What a task's runs cost goes to its pull request. What they cost while it
 * has none that is open goes to its next one.
 */
export const accounting = `${changing}
  local function chargePull(progress)
    local createdAt, charged = unpack(redis.call('HMGET', run, 'createdAt', 'charged'))
    local metered = progress.metered or { usd = 0 }
    local isAssumed = progress.usage and progress.usage.assumed
    local usd = metered.usd - (charged or 0)
    redis.call('HSET', run, 'charged', metered.usd)
    local account = 'kody:task:' .. task .. ':account'
    local number = redis.call('HGET', account, 'pull')
    local isCharged = number and changePull(number, false, function(pull)
      if pull.state ~= 'open' and pull.closedAt < tonumber(createdAt) then return false end
      pull.own.usd = pull.own.usd + usd
      pull.own.isAssumed = pull.own.isAssumed or isAssumed or nil
      if pull.own.run == id then pull.own.model = pull.own.model or (progress.models or {})[1] end
    end)
    if isCharged or usd == 0 then return end
    redis.call('HINCRBYFLOAT', account, 'usd', usd)
    if isAssumed then redis.call('HSET', account, 'isAssumed', 1) end
    redis.call('PEXPIRE', account, ${retention.task})
  end

  local function openPull(number, request, progress)
    local account = 'kody:task:' .. task .. ':account'
    local usd, isAssumed = unpack(redis.call('HMGET', account, 'usd', 'isAssumed'))
    local models = progress.models or {}
    changePull(number, true, function(pull)
      pull.own = pull.own or { run = id, title = request.title, by = request.by, openedAt = now, usd = 0 }
      pull.own.usd, pull.own.model = pull.own.usd + (usd or 0), models[#models]
      pull.own.isAssumed = isAssumed and true or nil
    end)
    redis.call('DEL', account)
    redis.call('HSET', account, 'pull', number)
    redis.call('PEXPIRE', account, ${retention.task})
    chargePull(progress)
  end
`;

/** repository id, number, '1' if it may be new, fields */
const update = `
  local repo, now = ARGV[1], redis.call('TIME')[1] * 1000
  ${savingDays}${changing}
  return changePull(ARGV[2], ARGV[3] == '1', function(pull)
    for name, value in pairs(cjson.decode(ARGV[4])) do pull[name] = value end
  end)`;

/** name, the score that it had, the next or ''. A call for another look that came meanwhile stands. */
const putOff = `
  if tonumber(redis.call('ZSCORE', KEYS[1], ARGV[1])) ~= tonumber(ARGV[2]) then return end
  if ARGV[3] == '' then redis.call('ZREM', KEYS[1], ARGV[1]) else redis.call('ZADD', KEYS[1], ARGV[3], ARGV[1]) end`;

const nameOf = ({ repoId, number }: PullId) => `${repoId}#${number}`;

/** What became of the pull requests that Kody opened or reviewed. */
export class Pulls {
  private readonly days: DailyRecords<PullRecord>;

  constructor(private readonly redis: Redis) {
    this.days = new DailyRecords(redis, PULLS, pullSchema);
  }

  /** Those of the last days, a list for each, in these repositories or in all. */
  async recent(days: number, repoIds: ReadonlySet<number> | undefined): Promise<PullRecord[][]> {
    return (await this.days.read(days, repoIds)).map(({ records }) => records);
  }

  async get(id: PullId): Promise<PullRecord | undefined> {
    const day = await this.redis.get(`${PULLS}:day:${nameOf(id)}`);
    const text = day && (await this.redis.hget(`${PULLS}:${day}`, nameOf(id)));
    return text ? parseStored(pullSchema, JSON.parse(text), "pull request") : undefined;
  }

  /** One that is not on record stays off it, unless `mayBeNew`. */
  async update({ repoId, number }: PullId, fields: Partial<PullRecord>, { mayBeNew = false } = {}): Promise<void> {
    await evaluate(this.redis, update, 0, repoId, number, Number(mayBeNew), JSON.stringify(fields));
  }

  /** Something has happened to it, so it is due at once if it is on record. */
  async markDue(id: PullId): Promise<void> {
    if (await this.redis.exists(`${PULLS}:day:${nameOf(id)}`)) await this.redis.zadd(DUE, Date.now(), nameOf(id));
  }

  /** The longest due first. `lookAgain` says when it is next due, if ever. */
  async due(limit: number): Promise<{ id: PullId; lookAgain(inMs: number | undefined): Promise<unknown> }[]> {
    const found = await this.redis.zrangebyscore(DUE, 0, Date.now(), "WITHSCORES", "LIMIT", 0, limit);
    return found.flatMap((name, at) => {
      if (at % 2 === 1) return [];
      const [repoId = 0, number = 0] = name.split("#").map(Number);
      const lookAgain = (inMs: number | undefined) =>
        evaluate(this.redis, putOff, 1, DUE, name, found[at + 1] ?? 0, inMs === undefined ? "" : Date.now() + inMs);
      return { id: { repoId, number }, lookAgain };
    });
  }
}
