import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";
import { z } from "zod";
import type { Sandbox } from "../../sandbox/types.ts";
import { copyProfileFiles, profileFolder } from "../../work/profile-files.ts";
import { quote } from "../../workspace/shell.ts";
import type { StepContext } from "../step.ts";
import { asWord } from "./environment.ts";

const KILL_AFTER_SEC = 5;
const TIMED_OUT = 124;
const OUTPUT_KEPT_BYTES = 20_000;
const SHOW_EVERY_MS = 700;
const SIGNAL_LINE = /^KODY_(SKIP_AGENT=true|PR_URL=|REASON=)/;

export const scriptSchema = z.object({
  file: z.string(),
  values: z.record(z.string(), z.unknown()),
  timeoutSec: z.number(),
  trusted: z.boolean().optional(),
});

export type Script = z.infer<typeof scriptSchema>;

/** Its text is redacted. */
export interface ScriptResult {
  exitCode: number;
  timedOut: boolean;
  /** The end of each stream, without the signal lines. */
  stdout: string;
  stderr: string;
  skipAgent: boolean;
  prUrl?: string | undefined;
  reason?: string | undefined;
}

interface Surroundings {
  sandbox: Sandbox;
  env: Record<string, string>;
  redact(text: string): string;
}

/** Runs one of the profile's files. The streams go to files, so output of any length costs no memory. */
export async function runScript(
  run: StepContext,
  { file, values, timeoutSec }: Script,
  { sandbox, env, redact }: Surroundings,
): Promise<ScriptResult> {
  await copyProfileFiles(sandbox, run.profile);
  const [stdout, stderr] = ["out", "err"].map((stream) => `/tmp/kody-${randomUUID()}.${stream}`);
  const words = [`${profileFolder(run.profile)}/${file}`, ...Object.values(values).map(asWord)].map(quote).join(" ");
  const timeoutMs = (timeoutSec + 2 * KILL_AFTER_SEC) * 1000;
  run.thread.progress.activity(`Running ${file}`, timeoutMs);

  async function read(command: string): Promise<string> {
    const options = { timeoutMs: 60_000, maxBytes: 2 * OUTPUT_KEPT_BYTES, signal: run.signal };
    const text = (await sandbox.capture(command, options)).stdout.toString();
    return redact(stripVTControlCharacters(text).replaceAll("\r\n", "\n").replaceAll("\0", ""));
  }
  // Only whole lines are read: half a secret would not be recognised.
  const tailOf = (path: string | undefined) =>
    read(`if [ $(wc -c <${path}) -le ${OUTPUT_KEPT_BYTES} ]; then cat ${path}
      else echo '[earlier output left out]'; tail -c ${OUTPUT_KEPT_BYTES} ${path} | tail -n +2; fi`);

  async function showOutput(ended: AbortSignal): Promise<void> {
    for (;;) {
      await sleep(SHOW_EVERY_MS, undefined, { signal: ended });
      const tails = await Promise.all([stdout, stderr].map(tailOf));
      ended.throwIfAborted();
      run.thread.progress.print(
        tails.map((text) => withoutSignals(text.slice(0, text.lastIndexOf("\n") + 1))).join(""),
      );
    }
  }

  const ended = new AbortController();
  showOutput(ended.signal).catch(() => {});
  const startedAt = performance.now();
  const { exitCode, output } = await sandbox
    .exec(`timeout -k ${KILL_AFTER_SEC} ${timeoutSec} bash ${words} >${stdout} 2>${stderr}`, {
      env,
      timeoutMs,
      signal: run.signal,
    })
    .finally(() => ended.abort());
  const timedOut = exitCode !== 0 && performance.now() - startedAt >= timeoutSec * 1000;

  const signal = async (name: string) => {
    const line = await read(`LC_ALL=C grep -a -m 1 '^KODY_${name}' ${stdout} | awk 'length < ${OUTPUT_KEPT_BYTES}'`);
    return line.slice(line.indexOf("=") + 1).trim() || undefined;
  };
  const [out, err, skip, prUrl, reason] = await Promise.all([
    tailOf(stdout),
    tailOf(stderr),
    ...["SKIP_AGENT=true", "PR_URL=", "REASON="].map(signal),
  ]);
  return {
    exitCode: timedOut ? TIMED_OUT : exitCode,
    timedOut,
    stdout: withoutSignals(out).trimEnd(),
    // The script's own streams went to files, so `output` is the sandbox's word, such as that it ran out of memory.
    stderr: `${err}${exitCode === 0 || timedOut ? "" : redact(output)}`.trimEnd(),
    skipAgent: skip === "true",
    prUrl,
    reason,
  };
}

function withoutSignals(output: string): string {
  return output
    .split("\n")
    .filter((line) => !SIGNAL_LINE.test(line))
    .join("\n");
}
