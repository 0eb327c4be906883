import type { Readable, Writable } from "node:stream";
import type { FileTools } from "./types.ts";

/** Where the guest finds its run's proxy, and the loopback port on which it offers it to programs. */
export const PROXY_SOCKET = "/run/kody/proxy.sock";
export const PROXY_PORT = 31280;
/** With a name after it, this asks the proxy on which ports that name is open. */
export const PORTS_PATH = "/ports/";
export const NAME_SERVER = "127.0.0.53";
/** The guest's answer to `start` when it serves names. */
export const SERVES_NAMES = "names";
/** Named pipes that are there when the guest starts. Making them takes it four times as long as a shell. */
export const FIRST_PIPES = ["/dev/.pipe-a", "/dev/.pipe-b"];

/** With `sendsTail`, each `stdout` reply to an `exec` is the end of its output so far, in at most this many characters. */
export const TAIL_LENGTH = 8000;

export interface Command {
  command: string;
  env: Record<string, string>;
  timeoutMs: number;
}

/** What a program needs to get to the package registries. */
export interface Reach {
  env: Record<string, string>;
  /** Each `name:port` on the host's loopback that is to appear on the sandbox's own. */
  forward: string[];
}

export type FileCall = {
  [Name in keyof FileTools]: { type: Name; input: Parameters<FileTools[Name]>[0] };
}[keyof FileTools];

/** What the host asks for. A command's standard input is its frame's body. */
export type Call =
  | FileCall
  | { type: "start"; env: Record<string, string>; cwd: string; proxy: boolean }
  | ({ type: "exec"; maxOutput: number; tidy: boolean; sendsTail: boolean } & Command & Reach)
  | ({ type: "capture" } & Command)
  | ({ type: "connect"; argv: string[] } & Reach);

/** The last three are about the call with the same id. */
export type Request = { id: number } & (Call | { type: "input" } | { type: "end-input" } | { type: "kill" });

/** The guest only ever answers. Each call ends with one `done` or `failed`. */
export type Reply = { id: number } & (
  | { type: "started" | "stdout" | "stderr" }
  | { type: "done"; text: string; exitCode: number; timedOut: boolean }
  | { type: "failed"; message: string }
);

const HEADER_BYTES = 8;

/** A frame is two lengths, a JSON message, and a body of raw bytes. */
export function writeFrame(stream: Writable, message: Request | Reply, body: Uint8Array = new Uint8Array()): void {
  const json = Buffer.from(JSON.stringify(message));
  const header = Buffer.allocUnsafe(HEADER_BYTES);
  header.writeUInt32BE(json.length, 0);
  header.writeUInt32BE(body.length, 4);
  stream.write(Buffer.concat([header, json, body]));
}

/** Destroys the stream with an error at a frame that is too large or not JSON, or that `onFrame` throws at. */
export function readFrames(
  stream: Readable,
  maxBytes: number,
  onFrame: (message: unknown, body: Buffer) => void,
): void {
  /** Yields each buffer that it wants filled. */
  function* parse(): Generator<Buffer, never> {
    for (const header = Buffer.alloc(HEADER_BYTES); ; ) {
      yield header;
      const [jsonBytes, bodyBytes] = [header.readUInt32BE(0), header.readUInt32BE(4)];
      if (jsonBytes + bodyBytes > maxBytes) throw new Error("a message is too large");
      const [json, body] = [Buffer.allocUnsafe(jsonBytes), Buffer.allocUnsafe(bodyBytes)];
      yield json;
      yield body;
      onFrame(JSON.parse(json.toString()), body);
    }
  }

  const parser = parse();
  let wanted = parser.next().value;
  let filled = 0;
  stream.on("data", (chunk: Buffer) => {
    try {
      for (let used = 0; !stream.destroyed; filled = 0) {
        const copied = chunk.copy(wanted, filled, used);
        used += copied;
        filled += copied;
        if (filled < wanted.length) return;
        wanted = parser.next().value;
      }
    } catch (cause) {
      stream.destroy(new Error("The message stream is corrupt.", { cause }));
    }
  });
}

/**
 * How far below the worker a sandbox runs, so that webhooks and `cancel` get the processor first. Idle priority gains
 * them little more, and lets any busy program starve a sandbox.
 */
export const NICER_BY = 10;
