import { hostname } from "node:os";
import type { Redis } from "ioredis";
import { z } from "zod";
import { key, parseStored } from "./keys.ts";

const WORKERS = key("workers", 1);
/** A worker that fell silent without stopping is listed as lost for this long. */
const LOST_FOR_MS = 15 * 60_000;
const workerSchema = z.object({ name: z.string(), slots: z.number(), since: z.number() });

export type WorkerInfo = z.infer<typeof workerSchema>;

/** The workers that are alive. One that falls silent for as long as a lease lasts is gone. */
export class Workers {
  constructor(
    private readonly redis: Redis,
    private readonly leaseMs: number,
  ) {}

  /** Lists this process until the function that it gives is called. */
  announce(slots: number): () => Promise<unknown> {
    const worker = JSON.stringify({ name: `${hostname()}:${process.pid}`, slots, since: Date.now() });
    const beat = () => {
      if (this.redis.status !== "ready") return;
      const alive = this.redis.multi().zadd(WORKERS, Date.now() + this.leaseMs, worker);
      alive.zremrangebyscore(WORKERS, 0, Date.now() - LOST_FOR_MS);
      alive.exec().catch(() => {});
    };
    beat();
    const timer = setInterval(beat, this.leaseMs / 3).unref();
    return async () => {
      clearInterval(timer);
      return this.redis.status === "ready" && this.redis.zrem(WORKERS, worker);
    };
  }

  /** Oldest first. */
  alive(): Promise<WorkerInfo[]> {
    return this.between(Date.now(), "+inf");
  }

  /** Those that have lately fallen silent without stopping. */
  lost(): Promise<WorkerInfo[]> {
    return this.between(Date.now() - LOST_FOR_MS, `(${Date.now()}`);
  }

  private async between(from: number, to: string): Promise<WorkerInfo[]> {
    const stored = await this.redis.zrangebyscore(WORKERS, from, to);
    return stored
      .map((text) => parseStored(workerSchema, JSON.parse(text), "worker"))
      .sort((a, b) => a.since - b.since);
  }
}
