import type { Redis } from "ioredis";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { type RepoRef, repoRefSchema } from "../../github/schemas.ts";
import { evaluate } from "../evaluate.ts";
import { DAY_MS, parseStored, retention } from "../keys.ts";
import type { RunStatus } from "../run-record.ts";
import { columns, completeRows, END_BYTES, INDEX, ROW_BYTES, statuses } from "./index-scripts.ts";
import { fitsAll, fold, type Term, type Title } from "./search.ts";

const DAYS_INDEXED = retention.run / DAY_MS + 1;
const reposSchema = z.compile(z.array(repoRefSchema));

type Column = keyof typeof columns;

interface RunFilter {
  /** Undefined admits every repository. */
  repoIds: ReadonlySet<number> | undefined;
  status?: RunStatus | undefined;
  command?: string | undefined;
  by?: string | undefined;
  /** Runs that ended within this many days, today included. They then come in the order of their ends. */
  days?: number | undefined;
  terms?: Term[] | undefined;
}

/** The runs that were created on one day. */
interface Block {
  day: number;
  rows: DataView;
  ends: DataView;
  titles: Title[];
}

/** Days are UTC, and counted from 1970. */
export function today(): number {
  return Math.floor(Date.now() / DAY_MS);
}

/** Finds runs by status, repository, command, person, title, number and the time of their end. */
export class RunIndex {
  /** A title never changes, so each is read once. */
  private readonly titles = new LRUCache<number, { last: string; titles: Title[] }>({ max: DAYS_INDEXED });

  constructor(private readonly redis: Redis) {}

  /** Every repository that has had a run, under its latest name. */
  async repos(): Promise<RepoRef[]> {
    const stored = await this.redis.hvals(`${INDEX}:repos`);
    return parseStored(reposSchema, JSON.parse(`[${stored.join()}]`), "repositories");
  }

  /** A filter with `terms` needs the titles. */
  async read({ withTitles = false } = {}): Promise<RunTable> {
    // From tomorrow, since Redis's clock may be ahead of this one.
    const days = Array.from({ length: DAYS_INDEXED }, (_, back) => today() + 1 - back);
    while (await evaluate(this.redis, completeRows, 0, ...days));
    // The codes and the titles are asked for second, so that they cover every row.
    const [stored, codes, titles] = await Promise.all([
      this.redis.mgetBuffer(days.flatMap((day) => [`${INDEX}:${day}`, `${INDEX}:${day}:ends`])),
      this.redis.hgetall(`${INDEX}:codes`),
      withTitles ? Promise.all(days.map((day) => this.titlesOf(day))) : [],
    ]);
    const names: string[] = [];
    for (const [name, code] of Object.entries(codes)) names[Number(code)] = name;
    const blocks = days.flatMap((day, at) => {
      const [rows, ends] = [stored[2 * at], stored[2 * at + 1]];
      return rows && ends ? { day, rows: viewOf(rows), ends: viewOf(ends), titles: titles[at] ?? [] } : [];
    });
    return new RunTable(this.redis, blocks, names);
  }

  private async titlesOf(day: number): Promise<Title[]> {
    const known = this.titles.get(day);
    const lines = await this.redis.lrange(`${INDEX}:${day}:titles`, (known?.titles.length ?? 1) - 1, -1);
    // The last known line is read again, to tell a Redis that has been emptied or replaced.
    if (known && lines[0] !== known.last) {
      this.titles.delete(day);
      return this.titlesOf(day);
    }
    const last = lines.at(-1);
    if (last === undefined || last === known?.last) return known?.titles ?? [];
    const titles = (known?.titles ?? []).concat(lines.slice(known ? 1 : 0).map(parseTitle));
    this.titles.set(day, { last, titles });
    return titles;
  }
}

function parseTitle(line: string): Title {
  const [, task, place, text = ""] = /^\w+ (\d+) (\d+) (.*)$/s.exec(line) ?? [];
  return { task: Number(task), place: Number(place), text: fold(text) };
}

function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** The index as it stood at one moment. */
class RunTable {
  constructor(
    private readonly redis: Redis,
    /** Newest first. */
    private readonly blocks: Block[],
    /** By code, each as its column, a space and its value. */
    private readonly names: string[],
  ) {}

  /** One page of the runs that match, newest first, and how many there are in all. */
  async find(filter: RunFilter, { skip = 0, limit }: { skip?: number; limit: number }) {
    const scanned = this.scan(filter);
    let page: { block: Block; row: number }[] = [];
    let total = 0;
    for (const { block, found } of scanned) {
      const kept = filter.days ? found : found.slice(Math.max(0, skip - total), Math.max(0, skip + limit - total));
      for (const row of kept) page.push({ block, row });
      total += found.length;
    }
    if (filter.days)
      page = page.sort((a, b) => endOf(b.block, b.row) - endOf(a.block, a.row)).slice(skip, skip + limit);
    const ids = await Promise.all(page.map(({ block, row }) => this.idAt(block.day, row)));
    return { total, ids: ids.filter((id) => id !== null) };
  }

  /** For each of the last days, oldest first: how many runs ended on it, by the status that they have now. */
  endsByDay(repoIds: RunFilter["repoIds"], days: number): Record<RunStatus, number>[] {
    const first = today() - days + 1;
    const counts = new Uint32Array(days * statuses.length);
    for (const { block, found } of this.scan({ repoIds, days })) {
      for (const row of found) {
        const day = Math.min(Math.floor(endOf(block, row) / DAY_MS) - first, days - 1);
        const at = day * statuses.length + block.rows.getUint8(row * ROW_BYTES);
        counts[at] = (counts[at] ?? 0) + 1;
      }
    }
    const on = (day: number) => statuses.map((status, code) => [status, counts[day * statuses.length + code]]);
    return Array.from({ length: days }, (_, day) => Object.fromEntries(on(day)));
  }

  /** By repository, its newest run, and how many repositories have a newer one. */
  latestByRepo(): Map<number, { rank: number; id(): Promise<string | null> }> {
    const latest: ReturnType<RunTable["latestByRepo"]> = new Map();
    const seen = new Uint8Array(this.names.length);
    for (const block of this.blocks) {
      for (let row = block.rows.byteLength / ROW_BYTES - 1; row >= 0; row--) {
        const code = codeOf(block, row, columns.repo);
        if (seen[code]) continue;
        seen[code] = 1;
        const id = this.idAt.bind(this, block.day, row);
        latest.set(Number(this.names[code]?.slice("repo ".length)), { rank: latest.size, id });
      }
    }
    return latest;
  }

  private idAt(day: number, row: number): Promise<string | null> {
    return this.redis.lindex(`${INDEX}:${day}:ids`, row);
  }

  /** The commands and the people that occur among the runs that match. */
  choices(filter: RunFilter): { commands: string[]; people: string[] } {
    const seen = new Uint8Array(this.names.length);
    for (const { block, found } of this.scan(filter)) {
      for (const row of found) {
        seen[codeOf(block, row, columns.command)] = 1;
        seen[codeOf(block, row, columns.by)] = 1;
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
    const { terms, days } = filter;
    const admitted = Uint8Array.from(this.names, (name) => Number(admits(filter, name)));
    const status = filter.status ? statuses.indexOf(filter.status) : -1;
    const endedFrom = days ? (today() - days + 1) * DAY_MS : 0;
    const repoIds = terms ? this.names.map((name) => Number(name.slice("repo ".length))) : [];
    return this.blocks.map((block) => {
      const found = matchingRows(block, status, admitted, endedFrom);
      const fits = (row: number) => {
        const title = block.titles[row];
        return terms && title && fitsAll(terms, title, repoIds[codeOf(block, row, columns.repo)] ?? 0);
      };
      return { block, found: terms ? found.filter(fits) : found };
    });
  }
}

/** Newest first. It takes no callback, so that the engine compiles it once for all callers. */
function matchingRows(block: Block, status: number, admitted: Uint8Array, endedFrom: number): number[] {
  const found: number[] = [];
  for (let row = block.rows.byteLength / ROW_BYTES - 1; row >= 0; row--) {
    const matches =
      (block.rows.getUint8(row * ROW_BYTES) === status || status < 0) &&
      (endedFrom === 0 || endOf(block, row) >= endedFrom) &&
      admitted[codeOf(block, row, columns.repo)] &&
      admitted[codeOf(block, row, columns.command)] &&
      admitted[codeOf(block, row, columns.by)];
    if (matches) found.push(row);
  }
  return found;
}

function endOf({ ends }: Block, row: number): number {
  return row * END_BYTES < ends.byteLength ? ends.getUint32(row * END_BYTES) * 1000 : 0;
}

function codeOf({ rows }: Block, row: number, column: number): number {
  const at = row * ROW_BYTES + column;
  return (rows.getUint16(at) << 8) | rows.getUint8(at + 2);
}

function admits({ repoIds, command, by }: RunFilter, name: string): boolean {
  const value = name.slice(name.indexOf(" ") + 1);
  if (name.startsWith("repo ")) return repoIds?.has(Number(value)) ?? true;
  const wanted = name.startsWith("by ") ? by : command;
  return !wanted || wanted.toLowerCase() === value.toLowerCase();
}
