import { EventEmitter } from "node:events";
import type { Redis } from "ioredis";
import { key } from "./keys.ts";

/**
 * `mail`: something was said to a run. `changed`: its record or its journal grew. `removed`: a repository is gone.
 * `settings`: the operator has changed them. `roll-call`: each process is to report its health.
 */
type Channel = "mail" | "changed" | "removed" | "settings" | "roll-call";

/** Hints from other processes. One can be missed while Redis reconnects, so nothing may depend on them alone. */
export class Notifications {
  private readonly listeners = new EventEmitter().setMaxListeners(0);
  private readonly subscribed = new Set<Channel>();

  constructor(private readonly subscriber: Redis) {
    subscriber.on("message", (channel: string, text: string) => {
      this.listeners.emit(`${channel} ${text}`);
      this.listeners.emit(channel, text);
    });
  }

  /** Gives the function that stops listening. */
  on(channel: Channel, runId: string, listener: () => void): () => void {
    return this.listen(channel, `${key(channel)} ${runId}`, listener);
  }

  /** As `on`, for whatever is said on the channel. */
  onAny(channel: Channel, listener: (text: string) => void): () => void {
    return this.listen(channel, key(channel), listener);
  }

  private listen(channel: Channel, name: string, listener: (text: string) => void): () => void {
    if (!this.subscribed.has(channel)) {
      this.subscribed.add(channel);
      this.subscriber.subscribe(key(channel)).catch(() => this.subscribed.delete(channel));
    }
    this.listeners.on(name, listener);
    return () => this.listeners.off(name, listener);
  }
}
