import type { Redis } from "ioredis";
import { Mutex } from "redis-semaphore";
import { key } from "./keys.ts";

/** Short mutual exclusion between processes. A dead holder's lock frees itself after `lockMs`. */
export class Locks {
  /** Callers in this process line up here, so that they follow each other at once instead of polling. */
  private readonly lines = new Map<string, Promise<unknown>>();

  constructor(
    private readonly redis: Redis,
    private readonly lockMs: number,
  ) {}

  async with<T>(name: string, work: () => Promise<T>): Promise<T> {
    const turn = (this.lines.get(name) ?? Promise.resolve()).then(() => this.hold(name, work));
    const line = turn.catch(() => {});
    this.lines.set(name, line);
    try {
      return await turn;
    } finally {
      if (this.lines.get(name) === line) this.lines.delete(name);
    }
  }

  private async hold<T>(name: string, work: () => Promise<T>): Promise<T> {
    const mutex = new Mutex(this.redis, key("lock", name), {
      lockTimeout: this.lockMs,
      refreshInterval: this.lockMs / 3,
      acquireTimeout: 2 * this.lockMs + 10_000,
      retryInterval: 25,
      // What is done under these locks converges, so work that has begun may finish.
      onLockLost: () => {},
    });
    await mutex.acquire();
    try {
      return await work();
    } finally {
      // Not awaited: Redis runs one connection's commands in order, so the next holder here comes after it.
      mutex.release().catch(() => {});
    }
  }
}
