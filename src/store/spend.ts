import type { Redis } from "ioredis";
import { evaluate } from "./evaluate.ts";
import { counting } from "./history/tally-scripts.ts";
import { key, retention } from "./keys.ts";

interface Charge {
  input: number;
  cached: number;
  output: number;
  usd: number | null;
}

/** KEYS: the day's spend. ARGV: repository id, model, input, cached and output tokens, dollars or ''. */
const charge = `
  local repo, model, input, cached, output = unpack(ARGV)
  local usd = tonumber(ARGV[6])
  local now = redis.call('TIME')[1] * 1000
  local total = redis.call('INCRBYFLOAT', KEYS[1], usd or 0)
  redis.call('PEXPIRE', KEYS[1], ${retention.run})
  ${counting}
  addTotal(input - cached, 'tokens', model, 'input')
  addTotal(cached, 'tokens', model, 'cached')
  addTotal(output, 'tokens', model, 'output')
  if usd then addTotal(usd, 'cost', model) end
  changeDay(function(figures)
    figures.models = figures.models or {}
    local use = figures.models[model] or { tokens = 0 }
    use.tokens, use.at = use.tokens + input + output, now
    if usd then use.usd = (use.usd or 0) + usd end
    figures.models[model] = use
  end)
  return total`;

/** Days are UTC. */
function dayKey(repoId: number): string {
  return key("spend", new Date().toISOString().slice(0, 10), repoId);
}

/** Dollars that each repository has spent on models today. */
export class Spend {
  constructor(private readonly redis: Redis) {}

  async today(repoId: number): Promise<number> {
    return Number(await this.redis.get(dayKey(repoId)));
  }

  /** Counts one reply of a model. Gives the day's new total, which includes what other runs have spent. */
  async add(repoId: number, model: string, { input, cached, output, usd }: Charge): Promise<number> {
    return Number(
      await evaluate(this.redis, charge, 1, dayKey(repoId), repoId, model, input, cached, output, usd ?? ""),
    );
  }
}
