import { commandLine, scriptOf } from "../environment/script.ts";
import { KodyError } from "../errors.ts";
import type { Sandbox } from "../sandbox/types.ts";
import type { Gate, GateResult } from "./types.ts";

const GATE_MINUTES = 10;
const SETUP_MINUTES = 30;
const MAX_OUTPUT = 20_000;

/** In milliseconds. */
export function timeLimitOf({ name, timeoutMinutes = name === "setup" ? SETUP_MINUTES : GATE_MINUTES }: Gate): number {
  return timeoutMinutes * 60_000;
}

export async function runCommand(
  sandbox: Sandbox,
  gate: Gate,
  signal: AbortSignal,
  onTail: (tail: string) => void,
): Promise<GateResult> {
  const { name } = gate;
  const started = performance.now();
  const { exitCode, timedOut, output } = await sandbox.exec(scriptOf(gate), {
    timeoutMs: timeLimitOf(gate),
    env: { CI: "1" },
    maxOutput: gate.maxOutput ?? MAX_OUTPUT,
    onTail,
    signal,
  });
  onTail(output.slice(-MAX_OUTPUT));
  const ms = Math.round(performance.now() - started);
  return { name, command: commandLine(gate), passed: exitCode === 0 && !timedOut, timedOut, ms, output };
}

/** For an install or a build that nothing can go on without. */
export function preparationFailure(result: GateResult, where: string, secrets: Record<string, string>): KodyError {
  const output = Object.values(secrets).reduce((text, secret) => text.replaceAll(secret, "***"), result.output);
  const how = result.timedOut ? "ran out of time" : "failed";
  return new KodyError("setup", `\`${result.command}\` ${how} on ${where}:\n${output.trim().slice(-3000)}`, {
    hint: `Set \`${result.name}\` in kody.config.json to a command that works, or to "" to run none. \`@kody setup\` can work that out.`,
  });
}
