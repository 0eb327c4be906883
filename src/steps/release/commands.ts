import { duration } from "../../figures.ts";
import { fenced } from "../../github/safe-text.ts";
import type { Sandbox } from "../../sandbox/types.ts";
import { sections } from "../../thread/wording/markdown.ts";
import { releaseWords } from "../../thread/wording/steps/release.ts";
import type { StepContext } from "../step.ts";
import { tipOf } from "./repository.ts";

/** The repository's own release commands. */

const OUTPUT_KEPT = 100_000;
const OUTPUT_SHOWN = 4000;
/** For a command that was killed at its limit to be reported before the run counts as stalled. */
const GRACE_MS = 60_000;

type Variables = { VERSION: string; DEPLOY_PR_URL?: string };

/**
 * Commands get these in their environment. They are also filled in as text, so that they work between single quotes,
 * but only with a value in which no character means anything to a shell.
 */
export function fillIn(command: string, variables: Variables): string {
  return command.replace(/(?<!\\|\$\w{0,100})\$(VERSION|DEPLOY_PR_URL)\b/g, (written, name: keyof Variables) => {
    const value = variables[name] ?? "";
    return /^\w[\w.:/+-]*$/.test(value) ? value : written;
  });
}

/** Gives why the command failed, with the end of its output, or null if it passed. */
export async function runReleaseCommand(
  { config, thread, services, signal }: StepContext,
  sandbox: Sandbox,
  key: "e2eCommand" | "publishCommand" | "notifyCommand",
  variables: Variables,
): Promise<string | null> {
  const { timeoutMs, [key]: command = "" } = config.release;
  thread.progress.activity(`Running ${key}`, timeoutMs + GRACE_MS);
  const { exitCode, timedOut, output } = await sandbox.exec(fillIn(command, variables), {
    env: { CI: "1", ...variables },
    maxOutput: OUTPUT_KEPT,
    onTail: thread.progress.print,
    timeoutMs,
    signal,
  });
  if (exitCode === 0 && !timedOut) return null;
  const how = timedOut ? `was stopped at its limit of ${duration(timeoutMs)}` : `failed with exit code ${exitCode}`;
  // Masked before it is cut, since half of a secret would not be recognised.
  const end = services.redact(output).trim().slice(-OUTPUT_SHOWN);
  return sections(`\`release.${key}\` ${how}.`, end && fenced(end));
}

/** Lends a clone that has the operator's secrets, which only code that is on the base branch right now may meet. */
export async function withSecrets<T>(
  run: StepContext,
  { commit, base }: { commit: string; base: string },
  use: (sandbox: Sandbox) => Promise<T>,
): Promise<T> {
  const { work } = run;
  const [tip] = await Promise.all([tipOf(run, base), work.mirror.ensure(commit)]);
  if (!(await work.mirror.isAncestor(commit, tip))) {
    throw releaseWords.notOnBase(commit, base);
  }
  return (await work.clones()).withClone({ commit, trusted: true }, use);
}
