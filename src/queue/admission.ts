import { setTimeout as delay } from "node:timers/promises";

/** This many events in this time are a burst. */
const BURST = { events: 4, ms: 500 };
/** The share of its time that a worker's event loop may be at work, and still answer quickly. */
const BUSY = 0.6;
const LOOK_EVERY_MS = 50;
const LONGEST_WAIT_MS = 5000;

/**
 * Starting a run costs a worker many times what answering a command does. So in a burst that keeps it busy, runs start
 * one by one as there is room, and every command gets its 👀 first.
 */
export class Admission {
  private eventsAt: number[] = [];
  private lastLook = performance.eventLoopUtilization();
  private line = Promise.resolve();
  private waiting = 0;

  noteEvent(): void {
    this.eventsAt = [...this.eventsAt, performance.now()].slice(-BURST.events);
  }

  /** Resolves when a run may start, in the order of asking. */
  turn(): Promise<void> {
    const latest = performance.now() + LONGEST_WAIT_MS;
    this.waiting++;
    this.line = this.line.then(async () => {
      while (this.isCrowded() && this.isBusy() && performance.now() < latest) await delay(LOOK_EVERY_MS);
      this.waiting--;
    });
    return this.line;
  }

  /** Those who waited through a burst must not all start at its end. */
  private isCrowded(): boolean {
    const recent = this.eventsAt.filter((time) => performance.now() - time < BURST.ms);
    return Math.max(recent.length, this.waiting) >= BURST.events;
  }

  /** Since the last look. */
  private isBusy(): boolean {
    const { utilization } = performance.eventLoopUtilization(this.lastLook);
    this.lastLook = performance.eventLoopUtilization();
    return utilization > BUSY;
  }
}
