import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { constants } from "node:os";
import type { Writable } from "node:stream";
import type { Command } from "../protocol.ts";
import { type Pipe, Pipes } from "./pipes.ts";
import { lowerSession } from "./priority.ts";

/** Linux refuses a single argument of 128 KiB. */
const MAX_ARGUMENT_BYTES = 120_000;
/** Every process that a call starts inherits this variable, by which it is found even after `setsid`. */
const CALL_VARIABLE = "KODY_CALL";

export interface Program {
  ended: Promise<{ exitCode: number; timedOut: boolean }>;
  kill(): void;
  stdin?: Writable;
}

type Listener = (chunk: Buffer) => void;

/** Starts the sandbox's programs. */
export class Shell {
  env: Record<string, string> = {};
  readonly #pipes = new Pipes();
  #calls = 0;

  /** Ends when bash does. Without a `stderr` listener both streams share one pipe, which keeps their order. */
  run(
    { command, env, timeoutMs }: Command,
    stdin: Uint8Array,
    listeners: { stdout: Listener; stderr?: Listener },
  ): Program {
    const call = ++this.#calls;
    let child: ChildProcess | undefined;
    let killed = false;
    let timedOut = false;
    const kill = () => {
      if (!killed) killCall(call, child);
      killed = true;
    };

    const run = async () => {
      if (command.includes("\0")) throw new Error("A command cannot contain a NUL character. Write it as \\0.");
      const pipes: Pipe[] = [];
      const files: number[] = [];
      const timer = setTimeout(() => {
        timedOut = true;
        kill();
      }, timeoutMs);
      try {
        pipes.push(await this.#pipes.open(listeners.stdout));
        if (listeners.stderr) pipes.push(await this.#pipes.open(listeners.stderr));
        if (killed) return 128 + constants.signals.SIGKILL;
        const isLong = Buffer.byteLength(command) > MAX_ARGUMENT_BYTES;
        files.push(stdin.length > 0 ? openUnnamed(call, stdin) : openSync("/dev/null", "r"));
        if (isLong) files.push(openUnnamed(call, command));
        child = spawn("bash", ["-c", isLong ? 'eval "$(cat <&3)" 3<&-' : command], {
          env: this.#environment(call, env),
          stdio: [files[0], pipes[0]?.writeFd, pipes.at(-1)?.writeFd, ...files.slice(1)],
          detached: true,
        });
        giveWay(child);
        return await exitCodeOf(child, "exit");
      } finally {
        clearTimeout(timer);
        for (const pipe of pipes) pipe.finish();
        for (const file of files) closeSync(file);
      }
    };
    return { kill, ended: run().then((exitCode) => ({ exitCode: timedOut ? 124 : exitCode, timedOut })) };
  }

  connect(
    { argv: [program = "", ...args], env }: { argv: string[]; env: Record<string, string> },
    listeners: { stdout: Listener; stderr: Listener },
    onStarted: () => void,
  ): Program {
    const call = ++this.#calls;
    const child = spawn(program, args, { env: this.#environment(call, env), detached: true }).on("spawn", onStarted);
    giveWay(child);
    child.stdout.on("data", listeners.stdout);
    child.stderr.on("data", listeners.stderr);
    child.stdin.on("error", () => {}); // A program that stops reading is reported by its exit.
    return {
      stdin: child.stdin,
      kill: () => killCall(call, child),
      ended: exitCodeOf(child, "close").then((exitCode) => ({ exitCode, timedOut: false })),
    };
  }

  #environment(call: number, env: Record<string, string>) {
    return { ...this.env, ...env, [CALL_VARIABLE]: String(call) };
  }
}

function giveWay(child: ChildProcess): void {
  if (child.pid) lowerSession(child.pid, () => child.exitCode !== null || child.signalCode !== null);
}

/** A file that has the content and no name, to be read from its start. */
function openUnnamed(call: number, content: string | Uint8Array): number {
  const path = `/tmp/.kody-input-${call}`;
  writeFileSync(path, content);
  const fd = openSync(path, "r");
  rmSync(path);
  return fd;
}

function exitCodeOf(child: ChildProcess, event: "exit" | "close"): Promise<number> {
  return new Promise((resolve, reject) => {
    child.on("error", reject);
    child.on(event, (code: number | null, signal: NodeJS.Signals) => resolve(code ?? 128 + constants.signals[signal]));
  });
}

function killCall(call: number, leader: ChildProcess | undefined): void {
  if (!leader?.pid) return;
  const ifAlive = (act: () => void) => {
    try {
      act();
    } catch {
      // The process ended first.
    }
  };
  const group = -leader.pid;
  ifAlive(() => process.kill(group, "SIGKILL"));
  for (const pid of readdirSync("/proc").filter(Number)) {
    ifAlive(() => {
      const variables = readFileSync(`/proc/${pid}/environ`, "latin1").split("\0");
      if (variables.includes(`${CALL_VARIABLE}=${call}`)) process.kill(Number(pid), "SIGKILL");
    });
  }
}
