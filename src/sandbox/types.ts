import type { Duplex } from "node:stream";
import type { Logger } from "pino";
import type { Environment } from "../config/environment.ts";
import type { RegistryLogin, ServerConfig } from "../config/server-config.ts";

/** Every sandbox sees its checkout here, so that virtual environments and build caches stay valid between them. */
export const WORKSPACE_PATH = "/workspace";

/**
 * `$HOME` in every sandbox: an empty folder of its own, unless the caller mounts one here. It is not /home/kody,
 * where the toolchains of a host user by that name would lie.
 */
export const HOME_PATH = "/home/kody-sandbox";

export interface ExecOptions {
  /** At the limit the command's processes are killed. */
  timeoutMs: number;
  env?: Record<string, string>;
  stdin?: string | Uint8Array;
  /** Beyond this many characters the output keeps its head and tail. */
  maxOutput?: number;
  /** Leaves out what a terminal would have overwritten, and folds repeated lines. */
  tidy?: boolean;
  /** Is told the last few kilobytes of the output, a few times a second while they change. */
  onTail?: ((tail: string) => void) | undefined;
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
  /**
   * Runs a bash command for its exact bytes, with the two streams apart. Rejects past `maxBytes` of output.
   * It is for Kody's own plumbing: it has the proxy, but not the package managers' registry settings.
   */
  capture(
    command: string,
    options: Omit<ExecOptions, "maxOutput" | "onTail"> & { maxBytes: number; onOutput?: (() => void) | undefined },
  ): Promise<{ exitCode: number; timedOut: boolean; stdout: Buffer; stderr: string }>;
  /** Starts a long-lived program, such as an MCP server, and connects to its standard input and output. */
  connect(argv: string[], env?: Record<string, string>): Promise<Duplex>;
  /** Ends every process inside. Safe to repeat. */
  close(): Promise<void>;
}

/**
 * A host folder as a sandbox sees it.
 * What a sandbox writes to (a `write` source, a `scratch`) comes from `makeDirectory`.
 */
export type Mount =
  | { mode: "read" | "write"; source: string; target: string }
  /** Its files lie over those of the read-only mount with the same target. Only where the host has overlays. */
  | { mode: "layer"; source: string; target: string }
  /** `source` stays as it is. Changes go to `scratch`, which one sandbox at a time may use, and a later one finds them. */
  | { mode: "copy-on-write"; source: string; target: string; scratch: string };

/** The registries that the operator names for one repository, beside this machine's own. */
export interface RegistryAccess {
  urls: readonly string[];
  /** By address, the logins that the proxy may add to a download at this moment. */
  logins(): Record<string, RegistryLogin>;
  /** Told once of each registry to which something tried to send more than a request for a download. */
  onRefusedWrite?(host: string): void;
}

export interface NetworkOptions {
  /** Open beside the package registries, as `name`, `*.name` or `name:port`. They may be private addresses. */
  hosts: readonly string[];
  /** The same for hosts that the operator did not choose, which must resolve to public addresses. */
  publicHosts?: readonly string[];
  /** Public hosts that are open as the registries are: for downloads only. */
  downloadHosts?: readonly string[];
  /** Whether every public address is open, as it is to trusted set-up. */
  allowPublic: boolean;
  /** For trusted steps that may publish. Their package managers are told the true address of a mirror. */
  publishes?: boolean;
  registries?: RegistryAccess;
  /** Each is told once of each host, as `name` or, on a port other than 80 and 443, `name:port`. */
  onRefused?(host: string): void;
  onReached?(host: string): void;
  /** Looks up a name's addresses. The default is the system's resolver. */
  resolve?(name: string): Promise<string[]>;
}

/** A run's way out: a proxy that any number of its sandboxes share. */
export interface Network {
  /** The proxy's Unix socket on the host. */
  readonly socketPath: string;
  /** What it was opened with. */
  readonly options: NetworkOptions;
  /** Ends every connection. Safe to repeat. */
  close(): Promise<void>;
}

export interface SandboxOptions {
  mounts: readonly Mount[];
  /** Without one, the sandbox has its own loopback and nothing else. */
  network?: Network;
  /** Folders inside that go first on PATH. */
  path?: readonly string[];
  /** Added to the environment of everything that runs inside. */
  env?: Record<string, string>;
}

export interface Toolchains {
  /** Whether a sandbox finds the program on its PATH. */
  has(program: string): Promise<boolean>;
  /** Changes when a toolchain's version does. */
  fingerprint(): Promise<string>;
}

export interface SandboxHost {
  readonly toolchains: Toolchains;
  /** Whether copy-on-write mounts are overlays. Otherwise each is a copy. */
  readonly hasOverlay: boolean;
  /** Resolves when the sandbox is ready for calls. */
  open(options: SandboxOptions): Promise<Sandbox>;
  openNetwork(options: NetworkOptions): Promise<Network>;
  /** Makes a host folder that sandboxes can write, and any missing parents. */
  makeDirectory(path: string): Promise<void>;
  /** Removes a host folder whatever modes a sandbox left in it, following no links. A missing one is no error. */
  remove(path: string): Promise<void>;
  /** False once its own folder was deleted, after which it can open nothing. */
  isIntact(): Promise<boolean>;
  /** Closes every sandbox and network that is still open. */
  close(): Promise<void>;
}

export interface SandboxHostOptions {
  environment: Environment;
  dataDir: string;
  limits: ServerConfig["sandbox"];
  log: Logger;
  /** What no sandbox may see even under a system folder, besides `dataDir`, `.env`, the private key and server config. */
  hide?: readonly string[];
  /** Every folder that the operator shows to some repository's sandboxes. Each is tried at the start. */
  mounts?: readonly string[];
}
