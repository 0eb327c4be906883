import type { Redis } from "ioredis";
import { z } from "zod";
import { evaluate } from "./evaluate.ts";
import { RunIndex } from "./history/run-index.ts";
import { key, parseStored } from "./keys.ts";
import { Lease } from "./lease.ts";
import { type Mail, mailSchema } from "./mail.ts";
import {
  type End,
  liveStatuses,
  RUN_FORMAT,
  type RunRecord,
  type RunRequest,
  type RunStatus,
  runSchema,
  type TaskId,
  taskKey,
  taskOf,
} from "./run-record.ts";
import * as scripts from "./run-scripts.ts";

/** A part ends with the entry that takes it past this. */
const JOURNAL_PART_BYTES = 4_000_000;

/** first entry, most entries */
const readJournalPart = `
  local part, bytes = {}, 0
  while #part < tonumber(ARGV[2]) and bytes < ${JOURNAL_PART_BYTES} do
    local entry = redis.call('LINDEX', KEYS[1], ARGV[1] + #part)
    if not entry then break end
    part[#part + 1], bytes = entry, bytes + #entry
  end
  return { part, redis.call('LLEN', KEYS[1]) }`;

function parseJournal<T>(id: string, entry: z.ZodType<T>, texts: string[]): T[] {
  return texts.map((text) => parseStored(entry, JSON.parse(text), `journal of run ${id}`));
}

/** Runs, and the first-in, first-out list that each task has of them. */
export class Runs {
  constructor(private readonly redis: Redis) {}

  /** Adds a run to the end of its task's list, unless one with that id exists. */
  async create(id: string, request: RunRequest, discussion: unknown): Promise<void> {
    const record = [RUN_FORMAT, taskKey(taskOf(request)), request.repo.id, JSON.stringify(request)];
    const indexed = [JSON.stringify(request.repo), request.command, request.by];
    await evaluate(this.redis, scripts.create, 0, id, ...record, JSON.stringify(discussion ?? null), ...indexed);
  }

  async get(id: string): Promise<RunRecord | undefined> {
    const hash = await this.redis.hgetall(key("run", id));
    return hash.id ? parseStored(runSchema, hash, `run ${id}`) : undefined;
  }

  async getMany(ids: string[]): Promise<RunRecord[]> {
    return (await Promise.all(ids.map((id) => this.get(id)))).filter((run) => run !== undefined);
  }

  /** The run whose turn it is. */
  async head(task: TaskId): Promise<RunRecord | undefined> {
    const id = await this.redis.lindex(key("task", taskKey(task), "list"), 0);
    return id ? this.get(id) : undefined;
  }

  /** The run that last had its turn. */
  async latest(task: TaskId): Promise<RunRecord | undefined> {
    const id = await this.redis.get(key("task", taskKey(task), "latest"));
    return id ? this.get(id) : undefined;
  }

  /** Oldest first. */
  async liveOfTask(task: TaskId): Promise<RunRecord[]> {
    return this.getMany(await this.redis.zrange(key("task", taskKey(task), "live"), "0", "-1"));
  }

  async liveOfRepo(repoId: number): Promise<RunRecord[]> {
    return this.getMany(await this.redis.smembers(key("repo", repoId, "live")));
  }

  countLiveOfRepo(repoId: number): Promise<number> {
    return this.redis.scard(key("repo", repoId, "live"));
  }

  async allLive(): Promise<RunRecord[]> {
    const ids = await Promise.all(
      liveStatuses.map((status) => this.redis.zrange(key("runs", "status", status), "0", "-1")),
    );
    return this.getMany(ids.flat());
  }

  /** Newest first. */
  async recent(limit: number): Promise<RunRecord[]> {
    const table = await new RunIndex(this.redis).read();
    return this.getMany((await table.find({ repoIds: undefined }, { limit })).ids);
  }

  /** Takes the task's lease for a run whose turn it is. */
  async claim(run: RunRecord, leaseMs: number): Promise<Lease | "busy" | "not-due"> {
    const lease = new Lease(this.redis, run, leaseMs);
    const answer = await evaluate(this.redis, scripts.claim, 0, run.id, lease.token, leaseMs, run.epoch);
    const outcome = z.enum(["claimed", "busy", "not-due"]).parse(answer);
    return outcome === "claimed" ? lease : outcome;
  }

  /**
   * Gives a run mail, or with none just makes it look again, if its status is one of `accept`. With `wake`, a run
   * that is parked or has ended goes back into its task's list.
   */
  async deliver(
    id: string,
    { mail, accept, wake }: { mail?: Mail; accept: RunStatus[]; wake: boolean },
  ): Promise<boolean> {
    const args = [accept.join(" "), mail?.id ?? "", JSON.stringify(mail ?? null), Number(wake)];
    return (await evaluate(this.redis, scripts.deliver, 0, id, ...args)) === 1;
  }

  /** Oldest first. */
  async mail(id: string): Promise<Mail[]> {
    const letters = await this.redis.hvals(key("run", id, "mail"));
    return letters.map((text) => parseStored(mailSchema, JSON.parse(text), "mail")).sort((a, b) => a.at - b.at);
  }

  async dropMail(id: string, mailId: string): Promise<void> {
    await this.redis.hdel(key("run", id, "mail"), mailId);
  }

  /** Ends a run that is queued or parked. False if a worker holds it, or it has ended. */
  async endIdle(id: string, end: End): Promise<boolean> {
    return (await evaluate(this.redis, scripts.endIdle, 0, id, end.status, JSON.stringify(end))) === 1;
  }

  /** Runs that ended or parked before a time, and whose thread has not been told. */
  async unreported(before: number): Promise<{ id: string; epoch: number }[]> {
    const members = await this.redis.zrangebyscore(key("runs", "unreported"), 0, before);
    return members.map((member) => member.split(":")).map(([id = "", epoch]) => ({ id, epoch: Number(epoch) }));
  }

  async markReported({ id, epoch }: { id: string; epoch: number }): Promise<void> {
    await this.redis.zrem(key("runs", "unreported"), `${id}:${epoch}`);
  }

  async discussion<T>(id: string, schema: z.ZodType<T>): Promise<T> {
    return parseStored(
      schema,
      JSON.parse((await this.redis.get(key("run", id, "discussion"))) ?? "null"),
      "discussion",
    );
  }

  /** All of it at once, as a worker needs it. For a viewer there is `journalPart`. */
  async journal<T>(id: string, entry: z.ZodType<T>, from = 0): Promise<T[]> {
    return parseJournal(id, entry, await this.redis.lrange(key("run", id, "journal"), from, -1));
  }

  /** A few megabytes of it, and the place to go on from if there is more. */
  async journalPart<T>(id: string, entry: z.ZodType<T>, { from, most }: { from: number; most: number }) {
    const answer = await evaluate(this.redis, readJournalPart, 1, key("run", id, "journal"), from, most);
    const [texts, length] = z.tuple([z.array(z.string()), z.number()]).parse(answer);
    const end = from + texts.length;
    return { entries: parseJournal(id, entry, texts), next: end < length ? end : undefined };
  }

  packs(id: string): Promise<Buffer[]> {
    return this.redis.lrangeBuffer(key("run", id, "packs"), 0, -1);
  }

  async image(id: string, imageId: string): Promise<Buffer | undefined> {
    return (await this.redis.hgetBuffer(key("run", id, "images"), imageId)) ?? undefined;
  }

  countImages(id: string): Promise<number> {
    return this.redis.hlen(key("run", id, "images"));
  }

  async patch(id: string): Promise<string | undefined> {
    return (await this.redis.get(key("run", id, "patch"))) || undefined;
  }

  /** Grows whenever the patch is saved. */
  async patchVersion(id: string): Promise<number> {
    return Number(await this.redis.hget(key("run", id), "patchVersion"));
  }
}
