import { availableParallelism } from "node:os";

/**
 * A worker's cores, as its gates use them. Every run has one lane, so that no run waits for another's suite. It gets
 * more while cores are free.
 */
export class Lanes {
  private busy = 0;

  constructor(private readonly cores = availableParallelism()) {}

  get free(): number {
    return Math.max(0, this.cores - this.busy);
  }

  /** Starts the jobs in their order, and resolves when all have ended. `run` must not reject. */
  async runAll<Job>(jobs: Job[], run: (job: Job) => Promise<void>): Promise<void> {
    const running = new Set<Promise<void>>();
    for (const job of jobs) {
      while (running.size > 0 && this.busy >= this.cores) await Promise.race(running);
      this.busy++;
      const ended = run(job).finally(() => {
        this.busy--;
        running.delete(ended);
      });
      running.add(ended);
    }
    await Promise.all(running);
  }
}
