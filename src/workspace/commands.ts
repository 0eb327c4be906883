import { KodyError } from "../errors.ts";
import type { Sandbox } from "../sandbox/types.ts";
import type { Gate, GateResult } from "./types.ts";

const GATE_TIMEOUT_MS = 10 * 60_000;
const SETUP_TIMEOUT_MS = 30 * 60_000;
const MAX_OUTPUT = 20_000;

export async function runCommand(sandbox: Sandbox, { name, command }: Gate, signal: AbortSignal): Promise<GateResult> {
  const started = performance.now();
  const { exitCode, timedOut, output } = await sandbox.exec(command, {
    timeoutMs: name === "setup" ? SETUP_TIMEOUT_MS : GATE_TIMEOUT_MS,
    env: { CI: "1" },
    maxOutput: MAX_OUTPUT,
    signal,
  });
  const ms = Math.round(performance.now() - started);
  return { name, command, passed: exitCode === 0 && !timedOut, timedOut, ms, output };
}

/** For an install or a build that nothing can go on without. */
export function preparationFailure(result: GateResult, where: string, secrets: Record<string, string>): KodyError {
  const output = Object.values(secrets).reduce((text, secret) => text.replaceAll(secret, "***"), result.output);
  const how = result.timedOut ? "ran out of time" : "failed";
  return new KodyError("setup", `\`${result.command}\` ${how} on ${where}:\n${output.trim().slice(-3000)}`, {
    hint: `Set \`${result.name}\` in kody.config.json to a command that works, or to "" to run none.`,
  });
}
