import { dirname } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { KodyError, toFailure } from "../../errors.ts";
import type { SandboxHost } from "../../sandbox/types.ts";
import { withAddition } from "./additions.ts";
import type { Addition, Entry } from "./types.ts";

const TIMEOUT_MS = 20 * 60_000;
const RETRY_DELAYS_MS = [500, 3000];
/** A script exits with this when another try would end the same way. */
export const FINAL = 78;

export interface Job {
  /** Bash, which stops at the first command that fails. What it writes to descriptor 3 is the job's answer. */
  script: string;
  /** Values reach the script as variables, so that none is ever read as shell. */
  env?: Record<string, string>;
  using?: Addition;
  /** Writable at `$prefix`, and empty at the start of each try. */
  into?: Entry;
  /** For a job that downloads: the addresses that it may reach beside public ones and the package registries. */
  downloadsFrom?: string[];
}

/** Runs Kody's own scripts in sandboxes that hold no repository and no secret. */
export class Installer {
  readonly #host: SandboxHost;
  readonly #signal: AbortSignal;

  constructor(host: SandboxHost, signal: AbortSignal) {
    this.#host = host;
    this.#signal = signal;
  }

  /** The lines of the job's answer. A job that downloads is tried three times. */
  async run(job: Job): Promise<string[]> {
    const delays = job.downloadsFrom ? [...RETRY_DELAYS_MS] : [];
    for (;;) {
      const { exitCode, timedOut, output, answer } = await this.#try(job);
      if (exitCode === 0) return answer;
      const general = toFailure(output);
      if (general.code === "storage") throw general;
      const wait = delays.shift();
      if (wait === undefined || timedOut || exitCode === FINAL) {
        throw new KodyError("toolchain", timedOut ? "it took too long" : lastWords(output));
      }
      await delay(wait, undefined, { signal: this.#signal });
    }
  }

  async #try({ script, env, using = {}, into, downloadsFrom }: Job) {
    const host = this.#host;
    const network = downloadsFrom && (await host.openNetwork({ hosts: downloadsFrom, allowPublic: true }));
    try {
      // The folder above, since mise removes the prefix and makes it anew.
      const mounts = into
        ? [{ mode: "write" as const, source: dirname(into.files), target: dirname(into.prefix) }]
        : [];
      const options = { mounts, ...(network && { network }), env: { ...env, ...(into && { prefix: into.prefix }) } };
      const sandbox = await host.open(withAddition(options, using, host));
      try {
        const whole = [
          "set -eo pipefail; shopt -s nullglob; umask 022; exec 3>/tmp/answer",
          ...(into ? ['rm -rf "$prefix"; mkdir "$prefix"'] : []),
          script,
          ...(into ? ['sync -f "$prefix"'] : []),
        ].join("\n");
        const limits = { timeoutMs: TIMEOUT_MS, signal: this.#signal };
        const result = await sandbox.exec(whole, limits);
        const { stdout } = await sandbox.capture("cat /tmp/answer", { ...limits, maxBytes: 2 ** 20 });
        return { ...result, answer: stdout.toString().split("\n").filter(Boolean) };
      } finally {
        await sandbox.close();
      }
    } finally {
      await network?.close();
    }
  }
}

/** The end of a failed job's output, for a pull request: short, and without the addresses of the operator's mirrors. */
export function lastWords(output: string): string {
  const lines = output
    .split("\n")
    .map((line) =>
      line
        .replace(/\w+:\/\/\S*\/|\w+:\/\/\S+/g, "")
        .replace(/^mise (ERROR)?/, "")
        .trim(),
    )
    .filter((line) => line && !/^(Version:|Run with --verbose)/.test(line));
  return lines.slice(-3).join(" ").slice(-300) || "it failed without a message";
}
