import type { ChildProcess } from "node:child_process";
import type { Readable, Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { z } from "zod";
import { KodyError, toFailure } from "../errors.ts";
import { INFO_FD } from "./bubblewrap.ts";
import { type Call, type Reply, type Request, readFrames, writeFrame } from "./protocol.ts";

const MAX_FRAME_BYTES = 16 * 1024 * 1024;
const MAX_MESSAGE_LENGTH = 20_000;
const MAX_TIMER_MS = 2 ** 31 - 1;

const id = z.int();
const replySchema: z.ZodType<Reply> = z.discriminatedUnion("type", [
  z.object({ id, type: z.enum(["started", "stdout", "stderr"]) }),
  z.object({ id, type: z.literal("done"), text: z.string(), exitCode: z.int().min(0).max(255), timedOut: z.boolean() }),
  z.object({ id, type: z.literal("failed"), message: z.string() }),
]);
const infoSchema = z.object({ "child-pid": z.int().min(2) });

export type Outcome = Extract<Reply, { type: "done" }>;

interface CallOptions {
  body?: Uint8Array;
  /** A guest that has not answered by then is taken to be stuck, and is stopped. */
  deadlineMs?: number;
  onEvent?(type: "started" | "stdout" | "stderr", body: Buffer): void;
}

/** The sandbox ended under a call. */
export class SandboxStopped extends KodyError {
  readonly reason: string;

  constructor(reason: string) {
    super("sandbox", `The sandbox stopped: ${reason}.`, { retryable: true });
    this.reason = reason;
  }
}

/** The host's end of one guest. The code that it runs can take the guest over, so nothing that it sends is trusted. */
export class Connection {
  /** The host's id for the sandbox's first process, whose end is the end of them all. */
  readonly pid: Promise<number | undefined>;
  /** Resolves once no process is left. */
  readonly ended: Promise<void>;
  /** Why it stopped, once it has. */
  stopReason: string | undefined;
  readonly #child: ChildProcess;
  readonly #stdin: Writable;
  readonly #pending = new Map<number, CallOptions & { resolve(outcome: Outcome): void; reject(error: Error): void }>();
  #calls = 0;

  constructor(child: ChildProcess) {
    const [stdin, stdout, stderr] = child.stdio as [Writable, Readable, Readable, ...unknown[]];
    this.#child = child;
    this.#stdin = stdin.on("error", () => {}); // A write to a dead guest is reported by `close` below.
    this.pid = text(child.stdio[INFO_FD] as Readable)
      .then((info) => infoSchema.parse(JSON.parse(info))["child-pid"])
      .catch(() => undefined);

    let complaint = "";
    stderr.setEncoding("utf8").on("data", (chunk: string) => {
      complaint = (complaint + chunk).slice(-500);
    });
    child.on("error", (error) => {
      complaint = error.message;
    });
    stdout.on("error", () => this.stop("its guest process sent a malformed message"));
    readFrames(stdout, MAX_FRAME_BYTES, (message, body) => this.#receive(replySchema.parse(message), body));

    this.ended = new Promise((resolve) => {
      child.on("close", () => {
        this.stopReason ??= complaint.trim() || "its guest process was killed";
        for (const { reject } of this.#pending.values()) reject(new SandboxStopped(this.stopReason));
        resolve();
      });
    });
  }

  call(call: Call, options: CallOptions = {}): { id: number; outcome: Promise<Outcome> } {
    const id = ++this.#calls;
    const { body, deadlineMs } = options;
    const timer =
      deadlineMs && setTimeout(() => this.stop("it no longer answered"), Math.min(deadlineMs, MAX_TIMER_MS));
    const outcome = new Promise<Outcome>((resolve, reject) => {
      if (this.stopReason) throw new SandboxStopped(this.stopReason);
      this.#pending.set(id, { onEvent: options.onEvent, resolve, reject });
      this.send({ id, ...call }, body);
    }).finally(() => {
      clearTimeout(timer);
      this.#pending.delete(id);
    });
    return { id, outcome };
  }

  send(request: Request, body?: Uint8Array): void {
    writeFrame(this.#stdin, request, body);
  }

  async stop(reason: string): Promise<void> {
    if (!this.stopReason) {
      this.stopReason = reason;
      const pid = await this.pid;
      // Killing bubblewrap would work too, but it would be gone before the processes inside are.
      try {
        if (pid && this.#child.exitCode === null && this.#child.signalCode === null) process.kill(pid, "SIGKILL");
        else this.#child.kill("SIGKILL");
      } catch {
        // It ended by itself meanwhile.
      }
    }
    await this.ended;
  }

  #receive(reply: Reply, body: Buffer): void {
    const call = this.#pending.get(reply.id);
    if (!call) throw new Error("an answer to no call");
    if (reply.type === "done") call.resolve(reply);
    else if (reply.type === "failed") call.reject(failureOf(reply.message.slice(0, MAX_MESSAGE_LENGTH)));
    else call.onEvent?.(reply.type, body);
  }
}

/** A call that fails is the caller's to correct, unless the disk is full. */
function failureOf(message: string): KodyError {
  return /^(ENOSPC|EDQUOT):/.test(message) ? toFailure(message) : new KodyError("input", message);
}
