import type { Duplex } from "node:stream";

/** Every sandbox sees its checkout here, so that virtual environments and build caches stay valid between them. */
export const WORKSPACE_PATH = "/workspace";

export interface ExecOptions {
  /** At the limit the command's processes are killed. */
  timeoutMs: number;
  env?: Record<string, string>;
  stdin?: string | Uint8Array;
  /** Beyond this many characters the output keeps its head and tail. */
  maxOutput?: number;
  /** Kills the command; the call then rejects with the signal's reason. */
  signal?: AbortSignal;
}

export interface ExecResult {
  /** 124 after a time-out, as with `timeout(1)`. */
  exitCode: number;
  timedOut: boolean;
  /** Standard output and error, in the order written. When cut, it names the file in the sandbox that has it all. */
  output: string;
}

/** Each answers with text for the model, or rejects with a message that tells it how to correct the call. */
export interface FileTools {
  read(input: { path: string; offset?: number; limit?: number }): Promise<string>;
  write(input: { path: string; content: string }): Promise<string>;
  edit(input: { path: string; old_string: string; new_string: string; replace_all?: boolean }): Promise<string>;
  grep(input: {
    pattern: string;
    path?: string;
    glob?: string;
    ignore_case?: boolean;
    context?: number;
  }): Promise<string>;
  glob(input: { pattern: string }): Promise<string>;
}

export interface Sandbox extends FileTools {
  /** Runs a bash command in the workspace. It returns when bash exits; background processes live on with the sandbox. */
  exec(command: string, options: ExecOptions): Promise<ExecResult>;
  /** Runs a bash command for its exact bytes, with the two streams apart. Rejects past `maxBytes` of output. */
  capture(
    command: string,
    options: Omit<ExecOptions, "maxOutput"> & { maxBytes: number },
  ): Promise<{ exitCode: number; timedOut: boolean; stdout: Buffer; stderr: string }>;
  /** Starts a long-lived program, such as an MCP server, and connects to its standard input and output. */
  connect(argv: string[], env?: Record<string, string>): Promise<Duplex>;
  /** Ends every process inside. Safe to repeat. */
  close(): Promise<void>;
}
