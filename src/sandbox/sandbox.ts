import { Duplex } from "node:stream";
import { KodyError } from "../errors.ts";
import { Collector } from "./collector.ts";
import { type Connection, type Outcome, SandboxStopped } from "./connection.ts";
import type { Call, FileCall, Reach } from "./protocol.ts";
import type { ExecOptions, ExecResult, Sandbox } from "./types.ts";

const DEFAULT_OUTPUT = 30_000;
const MAX_OUTPUT = 2_000_000;
/** Room for the line that says where the rest of a long output is. */
const CUT_NOTE_LENGTH = 200;
const MAX_TOOL_TEXT = 100_000;
const MAX_STDERR_BYTES = 65_536;
const MAX_UNREAD_BYTES = 64 * 1024 * 1024;
const MAX_TIMEOUT_MS = 2 ** 31 - 1;
const TOOL_DEADLINE_MS = 60_000;
/** How long after a command's time limit the guest has to report it. */
const GRACE_MS = 15_000;

interface Parts {
  /** Starts a guest on the sandbox's files. */
  start(): Promise<Connection>;
  /** Just after Kody starts, this waits for the package managers to report their settings. */
  reach(): Promise<Reach>;
  cleanUp(): Promise<void>;
}

/** A sandbox that outlives its guest: the call after a guest's death starts another on the same files. */
export class GuestSandbox implements Sandbox {
  readonly #parts: Parts;
  #connection: Promise<Connection>;
  /** What the next tool output must tell the model. */
  #notice = "";
  #closed: Promise<void> | undefined;

  constructor(first: Connection, parts: Parts) {
    this.#connection = Promise.resolve(first);
    this.#parts = parts;
  }

  read: Sandbox["read"] = (input) => this.#tool({ type: "read", input });
  write: Sandbox["write"] = (input) => this.#tool({ type: "write", input });
  edit: Sandbox["edit"] = (input) => this.#tool({ type: "edit", input });
  grep: Sandbox["grep"] = (input) => this.#tool({ type: "grep", input });
  glob: Sandbox["glob"] = (input) => this.#tool({ type: "glob", input });

  async exec(command: string, options: ExecOptions): Promise<ExecResult> {
    const maxOutput = Math.max(1, Math.min(options.maxOutput ?? DEFAULT_OUTPUT, MAX_OUTPUT));
    const reach = await this.#reach(options.env);
    const connection = await this.#live();
    try {
      const call = {
        type: "exec",
        command,
        ...reach,
        maxOutput,
        tidy: !!options.tidy,
        timeoutMs: options.timeoutMs,
        sendsTail: !!options.onTail,
      } as const;
      const { exitCode, timedOut, text } = await runCommand(connection, call, options, (_type, tail) =>
        options.onTail?.(tail.toString()),
      );
      return { exitCode, timedOut, output: this.#takeNotice() + text.slice(0, maxOutput + CUT_NOTE_LENGTH) };
    } catch (error) {
      if (!(error instanceof SandboxStopped)) throw error;
      await this.#live();
      return { exitCode: 137, timedOut: false, output: this.#takeNotice() || error.message };
    }
  }

  async capture(command: string, options: Parameters<Sandbox["capture"]>[1]): ReturnType<Sandbox["capture"]> {
    const connection = await this.#live();
    const overflow = new AbortController();
    const signal = options.signal ? AbortSignal.any([options.signal, overflow.signal]) : overflow.signal;
    const [stdout, stderr] = [new Collector(options.maxBytes), new Collector(MAX_STDERR_BYTES)];
    const call = { type: "capture", command, env: options.env ?? {}, timeoutMs: options.timeoutMs } as const;
    const { exitCode, timedOut } = await runCommand(connection, call, { ...options, signal }, (stream, chunk) => {
      if (stream === "stderr") return void stderr.add(chunk);
      options.onOutput?.();
      if (!overflow.signal.aborted && !stdout.add(chunk)) {
        overflow.abort(new KodyError("limit", `A command in the sandbox wrote more than ${options.maxBytes} bytes.`));
      }
    });
    return {
      exitCode,
      timedOut,
      stdout: stdout.bytes,
      stderr: stderr.bytes.toString(),
    };
  }

  async connect(argv: string[], env: Record<string, string> = {}): Promise<Duplex> {
    const call = { type: "connect", argv, ...(await this.#reach(env)) } as const;
    return connectProgram(await this.#live(), call);
  }

  close(): Promise<void> {
    this.#closed ??= this.#connection.then((connection) => connection.stop("it was closed")).then(this.#parts.cleanUp);
    return this.#closed;
  }

  async #tool(call: FileCall): Promise<string> {
    const connection = await this.#live();
    try {
      const { text } = await connection.call(call, { deadlineMs: TOOL_DEADLINE_MS }).outcome;
      return this.#takeNotice() + text.slice(0, MAX_TOOL_TEXT);
    } catch (error) {
      if (!(error instanceof KodyError) || error.code === "storage") throw error;
      if (error instanceof SandboxStopped) await this.#live();
      const cause = error instanceof SandboxStopped ? "This call was cut short. Make it again." : error.message;
      throw new KodyError("input", this.#takeNotice() + cause);
    }
  }

  async #reach(own: Record<string, string> | undefined): Promise<Reach> {
    const { env, forward } = await this.#parts.reach();
    return { env: { ...env, ...own }, forward };
  }

  /** Calls queue up here, so that several which find the guest dead start only one new one. */
  #live(): Promise<Connection> {
    if (this.#closed) return Promise.reject(new KodyError("sandbox", "The sandbox is closed."));
    const before = this.#connection;
    const next = before.then(async (connection) => {
      if (!connection.stopReason) return connection;
      await connection.ended;
      this.#notice = `[The sandbox was restarted because ${connection.stopReason}. Its files are as they were, but every running process has ended.]\n`;
      return this.#parts.start();
    });
    this.#connection = next.catch(() => before);
    return next;
  }

  #takeNotice(): string {
    const notice = this.#notice;
    this.#notice = "";
    return notice;
  }
}

async function runCommand(
  connection: Connection,
  call: Extract<Call, { type: "exec" | "capture" }>,
  { stdin, signal }: Pick<ExecOptions, "stdin" | "signal">,
  onEvent?: (type: "started" | "stdout" | "stderr", body: Buffer) => void,
): Promise<Outcome> {
  signal?.throwIfAborted();
  const timeoutMs = Math.min(call.timeoutMs, MAX_TIMEOUT_MS);
  const body = typeof stdin === "string" ? Buffer.from(stdin) : stdin;
  const { id, outcome } = connection.call({ ...call, timeoutMs }, { body, onEvent, deadlineMs: timeoutMs + GRACE_MS });
  let stuck: NodeJS.Timeout | undefined;
  const kill = () => {
    connection.send({ id, type: "kill" });
    stuck = setTimeout(() => connection.stop("it no longer answered"), GRACE_MS);
  };
  signal?.addEventListener("abort", kill);
  return outcome.finally(() => {
    clearTimeout(stuck);
    signal?.removeEventListener("abort", kill);
    signal?.throwIfAborted();
  });
}

function connectProgram(connection: Connection, call: Extract<Call, { type: "connect" }>): Promise<Duplex> {
  return new Promise((resolve, reject) => {
    const stream = new Duplex({
      read() {},
      write(chunk: Buffer, _encoding, done) {
        connection.send({ id, type: "input" }, chunk);
        done();
      },
      final(done) {
        connection.send({ id, type: "end-input" });
        done();
      },
      destroy(error, done) {
        connection.send({ id, type: "kill" });
        done(error);
      },
      allowHalfOpen: false,
    });
    const stuck = setTimeout(() => connection.stop("it no longer answered"), TOOL_DEADLINE_MS);
    const { id, outcome } = connection.call(call, {
      onEvent(type, chunk) {
        clearTimeout(stuck);
        if (type === "started") resolve(stream);
        else if (stream.readableLength > MAX_UNREAD_BYTES) stream.destroy();
        else if (type === "stdout" && !stream.destroyed) stream.push(chunk);
      },
    });
    const end = (cause: string) => {
      clearTimeout(stuck);
      stream.push(null);
      // This counts only if the program never started. After that, the end of its output says that it is gone.
      reject(new KodyError("toolchain", `${call.argv[0]} could not be started in the sandbox: ${cause}`));
    };
    outcome.then(
      ({ exitCode }) => end(`it exited with ${exitCode}`),
      (error: Error) => end(error.message),
    );
  });
}
