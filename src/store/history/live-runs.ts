import type { Redis } from "ioredis";
import { z } from "zod";
import { evaluate } from "../evaluate.ts";
import { parseStored } from "../keys.ts";
import { liveStatuses, waitSchema } from "../run-record.ts";
import { decoding } from "./index-scripts.ts";

const liveRunSchema = z.object({
  id: z.string(),
  status: z.enum(liveStatuses),
  repoId: z.number(),
  epoch: z.number(),
  /** The run of the same task that must end first. */
  behind: z.string().optional(),
  /** It is marked as running, and its worker has let the lease run out. */
  isAbandoned: z.boolean().optional(),
  wait: waitSchema.pick({ kind: true, since: true }).optional(),
  /** Who asked for a run that is parked. */
  by: z.string().optional(),
});

export type LiveRun = z.infer<typeof liveRunSchema>;

const liveRunsSchema = z.compile(z.array(liveRunSchema));

const read = `${decoding}
  local found = {}
  for _, status in ipairs(ARGV) do
    for _, id in ipairs(redis.call('ZRANGE', 'kody:runs:status:' .. status, 0, -1)) do
      local run = 'kody:run:' .. id
      local repo, task, epoch, wait = unpack(redis.call('HMGET', run, 'repo', 'task', 'epoch', 'wait'))
      local live = { id = id, status = status, repoId = tonumber(repo), epoch = tonumber(epoch) }
      if task and status == 'running' then
        live.isAbandoned = redis.call('EXISTS', 'kody:task:' .. task .. ':lease') == 0
      elseif task and status == 'queued' then
        local head = redis.call('LINDEX', 'kody:task:' .. task .. ':list', 0)
        live.behind = head ~= id and head or nil
      elseif wait then
        wait = decode(wait)
        live.wait, live.by = { kind = wait.kind, since = wait.since }, decode(redis.call('HGET', run, 'request')).by
      end
      if task then found[#found + 1] = cjson.encode(live) end
    end
  end
  return '[' .. table.concat(found, ',') .. ']'`;

/** An outline of every run that has not ended, as of one moment. Within each status, oldest first. */
export async function readLiveRuns(redis: Redis): Promise<LiveRun[]> {
  const text = await evaluate(redis, read, 0, ...liveStatuses);
  return parseStored(liveRunsSchema, JSON.parse(String(text)), "live runs");
}
