import { execFile } from "node:child_process";
import type { Environment } from "../config/environment.ts";
import { KodyError, toFailure } from "../errors.ts";

const MAX_OUTPUT_BYTES = 256 * 2 ** 20;
const LOCAL_TIMEOUT_MS = 5 * 60_000;

/** What git needs from the operator's environment to find its helpers and to reach GitHub. */
const inherited = /^(PATH|TMPDIR|GIT_EXEC_PATH|GIT_SSL_CA(INFO|PATH)|SSL_CERT_(FILE|DIR)|(https?|all|no)_proxy)$/i;

const baseConfig = {
  "core.hooksPath": "/dev/null",
  "core.attributesFile": "/dev/null",
  // Sandboxes read the objects as another user, whatever the umask.
  "core.sharedRepository": "0644",
  // Collecting garbage would take objects from under the stores and clones that borrow them.
  "gc.auto": "0",
  "maintenance.auto": "false",
};

/** What git says when objects or the repository itself are missing or spoiled. */
export const soundsDamaged =
  /corrupt|packfile|index file .*(too small|wrong)|inflate|bad (object|tree|file|config)|(unable|failed) to (read|unpack)|missing (blob|tree|commit|object)|not a (valid (object|commit)|tree object|git repository)|did not (send all|receive expected)|invalid (object|sha1 pointer)|Needed a single revision/i;

export interface GitOptions {
  input?: string | Buffer;
  /** Makes this folder the working tree. */
  workTree?: string;
  config?: Record<string, string>;
  env?: Record<string, string>;
  /** Exit codes besides 0 that are an answer and no failure. */
  accept?: number[];
  maxBytes?: number;
  timeoutMs?: number;
}

export interface GitResult {
  exitCode: number;
  stdout: Buffer;
  stderr: string;
}

export type Git = (args: string[], options?: GitOptions) => Promise<GitResult>;

interface Always extends Pick<GitOptions, "env" | "config"> {
  /** Awaited after a failure that sounds like damage. */
  onDamage?(stderr: string): Promise<unknown>;
}

/** Git in one bare repository, deaf to the system's and the user's config. */
export function gitIn(gitDir: string, environment: Environment, always: Always = {}): Git {
  const baseEnv = {
    ...Object.fromEntries(Object.entries(environment).filter(([name]) => inherited.test(name))),
    GIT_DIR: gitDir,
    GIT_CONFIG_NOSYSTEM: "1",
    GIT_CONFIG_GLOBAL: "/dev/null",
    GIT_ATTR_NOSYSTEM: "1",
    GIT_TERMINAL_PROMPT: "0",
    GIT_NO_REPLACE_OBJECTS: "1",
    GIT_LITERAL_PATHSPECS: "1",
    LC_ALL: "C",
    ...always.env,
  };

  return (args, { input, workTree, config, env, ...limits } = {}) =>
    new Promise((resolve, reject) => {
      const { accept = [], maxBytes = MAX_OUTPUT_BYTES, timeoutMs = LOCAL_TIMEOUT_MS } = limits;
      const options = {
        cwd: workTree ?? "/",
        env: {
          ...baseEnv,
          ...env,
          ...(workTree && { GIT_WORK_TREE: workTree }),
          ...configVariables({ ...baseConfig, ...always.config, ...config }),
        },
        encoding: "buffer",
        maxBuffer: maxBytes,
        timeout: timeoutMs,
      } as const;
      const child = execFile("git", args, options, async (error, stdout, stderrBytes) => {
        const stderr = stderrBytes.toString().trim();
        const code = error ? error.code : 0;
        const isDamaged = code !== 0 && soundsDamaged.test(stderr);
        if (isDamaged) await always.onDamage?.(stderr).catch(() => {});
        if (typeof code === "number" && (code === 0 || accept.includes(code))) {
          resolve({ exitCode: code, stdout, stderr });
        } else if (code === "ERR_CHILD_PROCESS_STDIO_MAXBUFFER") {
          reject(new KodyError("limit", `git ${args[0]} gave more than ${megabytes(maxBytes)}.`));
        } else if (code === "ENOENT") {
          reject(new KodyError("settings", "git is not on Kody's PATH.", { hint: "Install git 2.38 or later." }));
        } else if (typeof code === "number") {
          reject(gitFailure(`git ${args[0]} failed: ${stderr}`, { retryable: isDamaged }));
        } else {
          reject(gitFailure(`git ${args[0]} did not finish (${code ?? error?.signal}).`, { retryable: true }));
        }
      });
      // Git may exit before it has read everything; its exit code tells why.
      child.stdin?.on("error", () => {}).end(input);
    });
}

/** A failure in git's own words, unless they say that the disk is full. */
export function gitFailure(message: string, details: { hint?: string; retryable?: boolean } = {}): KodyError {
  const general = toFailure(message.replace(/out of diskspace|disk quota exceeded/i, "No space left on device"));
  return general.code === "storage" ? general : new KodyError("git", message, details);
}

export function megabytes(bytes: number): string {
  return `${Math.round(bytes / 2 ** 20)} MB`;
}

function configVariables(config: Record<string, string>): Record<string, string> {
  const entries = Object.entries(config);
  return Object.fromEntries([
    ["GIT_CONFIG_COUNT", String(entries.length)],
    ...entries.flatMap(([key, value], index) => [
      [`GIT_CONFIG_KEY_${index}`, key],
      [`GIT_CONFIG_VALUE_${index}`, value],
    ]),
  ]);
}
