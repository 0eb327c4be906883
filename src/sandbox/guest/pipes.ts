import { execFile } from "node:child_process";
import { closeSync, constants, openSync, readSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { FIRST_PIPES } from "../protocol.ts";

const PIPE_BYTES = 65_536;
/** The most that a pipe can hold, with Linux's default ceiling on its size. */
const MAX_PIPE_BYTES = 1_048_576;

export interface Pipe {
  writeFd: number;
  /** Delivers what has been written so far. What background processes write later is read and dropped. */
  finish(): void;
}

/**
 * Real pipes for commands' output. Node's own are sockets, on which `echo > /dev/stderr` fails. It cannot make a
 * pipe itself, so these are named ones, made once and used again.
 */
export class Pipes {
  readonly #idle = [...FIRST_PIPES];
  readonly #buffer = Buffer.allocUnsafe(PIPE_BYTES);
  #made = 0;

  /** A chunk is valid only during the call: one buffer serves every read, so that long output leaves no garbage. */
  async open(onData: (chunk: Buffer) => void): Promise<Pipe> {
    const path = this.#idle.pop() ?? (await this.#make());
    const readFd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const writeFd = openSync(path, constants.O_WRONLY);
    let isFinished = false;
    const callback = (length: number) => {
      if (!isFinished) onData(this.#buffer.subarray(0, length));
      return true;
    };
    const options = { fd: readFd, writable: false, onread: { buffer: this.#buffer, callback } };
    const reader = new Socket(options).resume();
    return {
      writeFd,
      finish: () => {
        closeSync(writeFd);
        isFinished = true;
        if (this.#drain(readFd, onData)) {
          reader.destroy();
          this.#idle.push(path);
        } else {
          rmSync(path, { force: true });
        }
      },
    };
  }

  /** Whether the last writer has gone. */
  #drain(fd: number, onData: (chunk: Buffer) => void): boolean {
    for (let total = 0; total <= MAX_PIPE_BYTES; ) {
      let length: number;
      try {
        length = readSync(fd, this.#buffer);
      } catch {
        return false; // Empty, and a background process still holds it.
      }
      if (length === 0) return true;
      onData(this.#buffer.subarray(0, length));
      total += length;
    }
    return false;
  }

  #make(): Promise<string> {
    const [path, spare] = [`/dev/.pipe-${this.#made++}`, `/dev/.pipe-${this.#made++}`];
    return new Promise((resolve, reject) => {
      execFile("mkfifo", [path, spare], (error) => {
        if (error) return reject(error);
        this.#idle.push(spare);
        resolve(path);
      });
    });
  }
}
