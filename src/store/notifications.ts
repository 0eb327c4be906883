import { EventEmitter } from "node:events";
import type { Redis } from "ioredis";
import { key } from "./keys.ts";

/** `mail`: something was said to a run. `changed`: its record or its journal grew. `removed`: a repository is gone. */
type Channel = "mail" | "changed" | "removed";

/** Hints from other processes. One can be missed while Redis reconnects, so nothing may depend on them alone. */
export class Notifications {
  private readonly listeners = new EventEmitter().setMaxListeners(0);
  private readonly subscribed = new Set<Channel>();

  constructor(private readonly subscriber: Redis) {
    subscriber.on("message", (channel: string, runId: string) => this.listeners.emit(`${channel} ${runId}`));
  }

  /** Gives the function that stops listening. */
  on(channel: Channel, runId: string, listener: () => void): () => void {
    if (!this.subscribed.has(channel)) {
      this.subscribed.add(channel);
      this.subscriber.subscribe(key(channel)).catch(() => this.subscribed.delete(channel));
    }
    const name = `${key(channel)} ${runId}`;
    this.listeners.on(name, listener);
    return () => this.listeners.off(name, listener);
  }
}
