import type { Readable, Writable } from "node:stream";
import type { FileTools } from "./types.ts";

/** Where the guest finds its run's proxy, and the loopback port on which it offers it to programs. */
export const PROXY_SOCKET = "/run/kody/proxy.sock";
export const PROXY_PORT = 31280;

export interface Command {
  command: string;
  env: Record<string, string>;
  timeoutMs: number;
}

export type FileCall = {
  [Name in keyof FileTools]: { type: Name; input: Parameters<FileTools[Name]>[0] };
}[keyof FileTools];

/** What the host asks for. A command's standard input is its frame's body. */
export type Call =
  | FileCall
  | { type: "start"; env: Record<string, string>; cwd: string; proxy: boolean }
  | ({ type: "exec"; maxOutput: number } & Command)
  | ({ type: "capture" } & Command)
  | { type: "connect"; argv: string[]; env: Record<string, string> };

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
  let chunks: Buffer[] = [];
  let held = 0;
  let needed = HEADER_BYTES;

  function takeFrames(): void {
    let rest = Buffer.concat(chunks, held);
    for (needed = HEADER_BYTES; rest.length >= needed; needed = HEADER_BYTES) {
      const bodyStart = HEADER_BYTES + rest.readUInt32BE(0);
      needed = bodyStart + rest.readUInt32BE(4);
      if (needed > maxBytes) throw new Error(`a message of ${needed} bytes is too large`);
      if (rest.length < needed) break;
      onFrame(JSON.parse(rest.toString("utf8", HEADER_BYTES, bodyStart)), rest.subarray(bodyStart, needed));
      rest = rest.subarray(needed);
    }
    chunks = [rest];
    held = rest.length;
  }

  stream.on("data", (chunk: Buffer) => {
    chunks.push(chunk);
    held += chunk.length;
    try {
      if (held >= needed) takeFrames();
    } catch (cause) {
      stream.destroy(new Error("The message stream is corrupt.", { cause }));
    }
  });
}
