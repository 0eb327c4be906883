import { randomUUID } from "node:crypto";
import type { Redis } from "ioredis";
import { KodyError } from "../errors.ts";
import { evaluate } from "./evaluate.ts";
import { key } from "./keys.ts";
import { type End, type Progress, type RunRecord, taskKey, taskOf, type Wait } from "./run-record.ts";
import * as scripts from "./run-scripts.ts";

/** How a worker lets go of a run. */
export type Release =
  | { end: End }
  | { wait: Wait; mailSeen: number }
  /** `blameless` attempts, such as one cut short by a deploy, do not count towards the limit on retries. */
  | { againInMs: number; blameless: boolean };

export function leaseLost(): KodyError {
  return new KodyError("lease-lost", "Another worker has taken this run over.");
}

/** One worker's right to work on a task. Every write to the run goes through it, and fails once it is lost. */
export class Lease {
  readonly token = randomUUID();
  /** Attempts before this one since the run last got any further. */
  earlierStrikes: number;

  constructor(
    private readonly redis: Redis,
    private readonly run: RunRecord,
    readonly ms: number,
  ) {
    this.earlierStrikes = run.strikes;
  }

  async check(): Promise<void> {
    const holder = await this.redis.get(key("task", taskKey(taskOf(this.run.request)), "lease"));
    if (holder !== this.token) throw leaseLost();
  }

  /** Gives the count of the run's mail, in case a notification was missed. */
  async renew(): Promise<number> {
    const mailCount = Number(await evaluate(this.redis, scripts.renew, 0, this.run.id, this.token, this.ms));
    if (mailCount < 0) throw leaseLost();
    return mailCount;
  }

  /** An entry and its pack are stored together or not at all. */
  async append(
    index: number,
    entry: string,
    { pack, isProgress }: { pack?: Buffer; isProgress: boolean },
  ): Promise<void> {
    await this.write(scripts.append, index, entry, pack ?? "", Number(isProgress));
    if (isProgress) this.earlierStrikes = 0;
  }

  /** The first packs give way to these, one for one. */
  replacePacks(packs: Buffer[]): Promise<void> {
    return this.write(scripts.replacePacks, ...packs);
  }

  saveProgress(progress: Progress): Promise<void> {
    return this.write(scripts.saveProgress, JSON.stringify(progress));
  }

  savePatch(patch: string): Promise<void> {
    return this.write(scripts.savePatch, patch);
  }

  /** False if it would crowd Redis. */
  async saveImage(id: string, bytes: Buffer): Promise<boolean> {
    const answer = await evaluate(this.redis, scripts.saveImage, 0, this.run.id, this.token, id, bytes);
    if (answer === 0) throw leaseLost();
    return answer === 1;
  }

  release(how: Release, progress: Progress): Promise<void> {
    const write = (status: string, record: unknown, mailSeen: number, flag: boolean) =>
      this.write(scripts.release, JSON.stringify(progress), status, JSON.stringify(record), mailSeen, Number(flag));
    if ("end" in how) return write(how.end.status, how.end, 0, false);
    if ("wait" in how) return write("parked", how.wait, how.mailSeen, how.wait.kind === "cooldown");
    return write("queued", null, 0, how.blameless);
  }

  private async write(script: string, ...args: (string | number | Buffer)[]): Promise<void> {
    const answer = await evaluate(this.redis, script, 0, this.run.id, this.token, ...args);
    if (answer === -1) {
      throw new KodyError("limit", "The run's checkpoints no longer fit in Redis's memory.", {
        hint: "Add generated files to .gitignore, or ask Kody's operator to raise Redis's `maxmemory`.",
      });
    }
    if (answer !== 1) throw leaseLost();
  }
}
