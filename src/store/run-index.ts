import type { Redis } from "ioredis";
import { type RepoRef, repoRefSchema } from "../github/schemas.ts";
import { DAY_MS, key, parseStored, retention } from "./keys.ts";
import { type RunStatus, runStatusSchema } from "./run-record.ts";

// Each run is a row of ten bytes in a string for the day of its creation: its status, then a code each for its
// repository, command and person. 100,000 runs are one megabyte, so any mix of filters is one pass over all of them.
// Sorted sets would have to be intersected inside Redis, and hold up every run meanwhile.

const INDEX = key("index", 1);
const CODE_BYTES = 3;
const columns = { repo: 1, command: 1 + CODE_BYTES, by: 1 + 2 * CODE_BYTES };
const ROW_BYTES = 1 + 3 * CODE_BYTES;
const statuses = runStatusSchema.options;

type Column = keyof typeof columns;

/** Lua for the scripts that change a run. */
export const indexing = `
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
  end

  local function indexStatus()
    local day, row = unpack(redis.call('HMGET', run, 'day', 'row'))
    local codes = { ${statuses.map((status, code) => `${status} = ${code}`).join(", ")} }
    if day and redis.call('EXISTS', '${INDEX}:' .. day) == 1 then
      redis.call('SETRANGE', '${INDEX}:' .. day, row, string.char(codes[status]))
    end
  end
`;

interface RunFilter {
  /** Undefined admits every repository. */
  repoIds: ReadonlySet<number> | undefined;
  status?: RunStatus | undefined;
  command?: string | undefined;
  by?: string | undefined;
  /** Runs created within this many days, today included. */
  days?: number | undefined;
}

/** Days are UTC, and counted from 1970. */
export function today(): number {
  return Math.floor(Date.now() / DAY_MS);
}

/** Finds runs by status, repository, command and person. */
export class RunIndex {
  constructor(private readonly redis: Redis) {}

  /** Every repository that has had a run, under its latest name. */
  async repos(): Promise<RepoRef[]> {
    const stored = await this.redis.hvals(`${INDEX}:repos`);
    return stored.map((text) => parseStored(repoRefSchema, JSON.parse(text), "repository"));
  }

  async read(): Promise<RunTable> {
    // From tomorrow, since Redis's clock may be ahead of this one.
    const days = Array.from({ length: retention.run / DAY_MS + 1 }, (_, back) => today() + 1 - back);
    // The codes are asked for second, so that they cover every row.
    const [rows, codes] = await Promise.all([
      this.redis.mgetBuffer(days.map((day) => `${INDEX}:${day}`)),
      this.redis.hgetall(`${INDEX}:codes`),
    ]);
    const names: string[] = [];
    for (const [name, code] of Object.entries(codes)) names[Number(code)] = name;
    const filled = days.flatMap((day, at) => {
      const bytes = rows[at];
      return bytes ? { day, rows: new DataView(bytes.buffer, bytes.byteOffset, bytes.length) } : [];
    });
    return new RunTable(this.redis, filled, names);
  }
}

/** The index as it stood at one moment. */
class RunTable {
  constructor(
    private readonly redis: Redis,
    /** Newest first. */
    private readonly days: { day: number; rows: DataView }[],
    /** By code, each as its column, a space and its value. */
    private readonly names: string[],
  ) {}

  /** One page of the runs that match, newest first, and how many there are in all. */
  async find(filter: RunFilter, { skip = 0, limit }: { skip?: number; limit: number }) {
    const ids: Promise<string | null>[] = [];
    let total = 0;
    for (const { day, found } of this.scan(filter)) {
      const onPage = found.slice(Math.max(0, skip - total), Math.max(0, skip + limit - total));
      for (const at of onPage) ids.push(this.redis.lindex(`${INDEX}:${day}:ids`, at / ROW_BYTES));
      total += found.length;
    }
    return { total, ids: (await Promise.all(ids)).filter((id) => id !== null) };
  }

  /** The commands and the people that occur among the runs that match. */
  choices(filter: RunFilter): { commands: string[]; people: string[] } {
    const seen = new Uint8Array(this.names.length);
    for (const { rows, found } of this.scan(filter)) {
      for (const at of found) {
        seen[codeAt(rows, at + columns.command)] = 1;
        seen[codeAt(rows, at + columns.by)] = 1;
      }
    }
    const valuesOf = (column: Column) =>
      this.names
        .filter((name, code) => seen[code] && name.startsWith(`${column} `))
        .map((name) => name.slice(column.length + 1))
        .sort(new Intl.Collator("en").compare);
    return { commands: valuesOf("command"), people: valuesOf("by") };
  }

  private scan(filter: RunFilter) {
    const admitted = Uint8Array.from(this.names, (name) => Number(admits(filter, name)));
    const status = filter.status ? statuses.indexOf(filter.status) : -1;
    return this.days
      .filter(({ day }) => !filter.days || day > today() - filter.days)
      .map(({ day, rows }) => ({ day, rows, found: matchingRows(rows, status, admitted) }));
  }
}

/** Their offsets, newest first. It takes no callback, so that the engine compiles it once for all callers. */
function matchingRows(rows: DataView, status: number, admitted: Uint8Array): number[] {
  const found: number[] = [];
  for (let at = rows.byteLength - ROW_BYTES; at >= 0; at -= ROW_BYTES) {
    const matches =
      (rows.getUint8(at) === status || status < 0) &&
      admitted[codeAt(rows, at + columns.repo)] &&
      admitted[codeAt(rows, at + columns.command)] &&
      admitted[codeAt(rows, at + columns.by)];
    if (matches) found.push(at);
  }
  return found;
}

function codeAt(rows: DataView, at: number): number {
  return (rows.getUint16(at) << 8) | rows.getUint8(at + 2);
}

function admits({ repoIds, command, by }: RunFilter, name: string): boolean {
  const value = name.slice(name.indexOf(" ") + 1);
  if (name.startsWith("repo ")) return repoIds?.has(Number(value)) ?? true;
  const wanted = name.startsWith("by ") ? by : command;
  return !wanted || wanted.toLowerCase() === value.toLowerCase();
}
