import { randomBytes, randomUUID } from "node:crypto";
import { Webhooks as Signer } from "@octokit/webhooks";
import { type Faults, wait } from "./faults.ts";

const deadlineMs = 10_000;

/** One event. Its `guid` stays the same however often it is sent. */
export interface Message {
  guid: string;
  event: string;
  action: string | null;
  installationId: number | null;
  repositoryId: number | null;
  body: string;
}

/** One attempt to deliver a message. */
export interface Delivery extends Message {
  id: bigint;
  deliveredAt: string;
  redelivery: boolean;
  seconds: number;
  /** 0 when no answer came. */
  statusCode: number;
  status: string;
}

export interface Payload {
  action?: string;
  installation?: { id: number; node_id?: string };
  repository?: { id: number };
  [key: string]: unknown;
}

interface Surroundings {
  now(): string;
  faults: Faults;
}

export class Webhooks {
  url: string | undefined;
  readonly secret = randomBytes(20).toString("hex");
  /** GitHub promises no order. With this, a repository's event waits for the answer to its last, unless a fault delays that. */
  inOrder = false;
  /** Finished attempts, oldest first. */
  readonly deliveries: Delivery[] = [];
  readonly #inFlight = new Set<Promise<unknown>>();
  readonly #latest = new Map<number | null, Promise<Delivery>>();
  readonly #closing = new AbortController();
  #lastId = 3_800_000_000_000_000_000n;

  constructor(private readonly hub: Surroundings) {}

  /** Sends in the background, as GitHub does, subject to the faults. */
  publish(event: string, payload: Payload): void {
    const message = toMessage(event, payload);
    const name = message.action ? `${event}.${message.action}` : event;
    const fault = this.hub.faults.forDelivery(name, message.repositoryId);
    const send = async () => {
      if (fault?.effect === "drop") return this.#record(message, false, 0, 0, "failed to connect to host");
      if (fault?.effect === "delay") await wait(fault);
      await (this.inOrder ? this.#attemptInTurn(message) : this.#attempt(message, false));
      if (fault?.effect === "repeat") await this.#attempt(message, true);
    };
    void this.#track(send());
  }

  /** Sends a payload as given, and waits for the answer. */
  send(event: string, payload: Payload, options: { guid?: string; secret?: string } = {}): Promise<Delivery> {
    return this.#track(this.#attempt(toMessage(event, payload, options.guid), false, options.secret));
  }

  redeliver(message: Message): Promise<Delivery> {
    return this.#track(this.#attempt(message, true));
  }

  async idle(): Promise<void> {
    while (this.#inFlight.size > 0) await Promise.all(this.#inFlight);
  }

  close(): void {
    this.#closing.abort();
  }

  #track<T>(sending: Promise<T>): Promise<T> {
    this.#inFlight.add(sending);
    return sending.finally(() => this.#inFlight.delete(sending));
  }

  #attemptInTurn(message: Message): Promise<Delivery> {
    const attempt = () => this.#attempt(message, false);
    const sending = this.#latest.get(message.repositoryId)?.then(attempt) ?? attempt();
    this.#latest.set(message.repositoryId, sending);
    return sending;
  }

  async #attempt(message: Message, redelivery: boolean, secret = this.secret): Promise<Delivery> {
    if (!this.url) return this.#record(message, redelivery, 0, 0, "failed to connect to host");
    const started = performance.now();
    const finish = (code: number, status: string) =>
      this.#record(message, redelivery, (performance.now() - started) / 1000, code, status);
    const deadline = AbortSignal.timeout(deadlineMs);
    try {
      const response = await fetch(this.url, {
        method: "POST",
        body: message.body,
        headers: { ...headersOf(message), "X-Hub-Signature-256": await new Signer({ secret }).sign(message.body) },
        redirect: "manual",
        signal: AbortSignal.any([this.#closing.signal, deadline]),
      });
      await response.arrayBuffer();
      return finish(response.status, response.ok ? "OK" : `Invalid HTTP Response: ${response.status}`);
    } catch {
      return finish(0, deadline.aborted ? "timed out" : "failed to connect to host");
    }
  }

  #record(message: Message, redelivery: boolean, seconds: number, statusCode: number, status: string): Delivery {
    // Neighbouring ids round to the same double, so a client that reads them as numbers is found out.
    const id = ++this.#lastId;
    const delivery = { ...message, id, deliveredAt: this.hub.now(), redelivery, seconds, statusCode, status };
    this.deliveries.push(delivery);
    return delivery;
  }
}

export function headersOf({ event, guid }: Message): Record<string, string> {
  return {
    "Content-Type": "application/json",
    "User-Agent": "GitHub-Hookshot/simulated",
    "X-GitHub-Event": event,
    "X-GitHub-Delivery": guid,
  };
}

function toMessage(event: string, payload: Payload, guid: string = randomUUID()): Message {
  return {
    guid,
    event,
    action: payload.action ?? null,
    installationId: payload.installation?.id ?? null,
    repositoryId: payload.repository?.id ?? null,
    body: JSON.stringify(payload),
  };
}
