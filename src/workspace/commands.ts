import { KodyError } from "../errors.ts";
import type { GitReader } from "../git/types.ts";
import { type Sandbox, WORKSPACE_PATH } from "../sandbox/types.ts";
import { parseManifest } from "./project/node.ts";
import { quote } from "./shell.ts";
import type { Gate, GateResult } from "./types.ts";

const GATE_TIMEOUT_MS = 10 * 60_000;
const SETUP_TIMEOUT_MS = 30 * 60_000;
const MAX_OUTPUT = 20_000;

/** `shortcut` runs in place of the command that is shown. */
export async function runCommand(
  sandbox: Sandbox,
  { name, command }: Gate,
  signal: AbortSignal,
  shortcut = command,
): Promise<GateResult> {
  const started = performance.now();
  const { exitCode, timedOut, output } = await sandbox.exec(shortcut, {
    timeoutMs: name === "setup" ? SETUP_TIMEOUT_MS : GATE_TIMEOUT_MS,
    env: { CI: "1" },
    maxOutput: MAX_OUTPUT,
    signal,
  });
  const ms = Math.round(performance.now() - started);
  return { name, command, passed: exitCode === 0 && !timedOut, timedOut, ms, output };
}

/** Tools that behave the same whether or not npm started them. */
const plainCall = /^(node|tsc|vitest|jest|mocha|ava|eslint|prettier|biome)( [^$`&|;\n]*)?$/;

/** What `npm run` would start, where that is certain. npm itself often takes longer than a small project's tests. */
export async function withoutNpm(command: string, git: GitReader, tree: string): Promise<string | undefined> {
  const name = /^npm (?:run |(?=test$))([\w:.-]+)$/.exec(command)?.[1];
  if (name === undefined || (await git.entries(tree)).has(".npmrc")) return undefined;
  const { scripts, ...manifest } = parseManifest((await git.readFile(tree, "package.json")) ?? "");
  const script = Object.hasOwn(scripts, name) ? (scripts[name] ?? "") : "";
  if (!plainCall.test(script) || `pre${name}` in scripts || `post${name}` in scripts) return undefined;
  // A script of the project's own may call npm back through variables that only npm can set.
  if (script.startsWith("node") && !/ --test\b/.test(script)) return undefined;
  const variables = Object.entries({
    INIT_CWD: WORKSPACE_PATH,
    npm_lifecycle_event: name,
    npm_lifecycle_script: script,
    npm_package_json: `${WORKSPACE_PATH}/package.json`,
    npm_package_name: manifest.name,
    npm_package_version: manifest.version,
  });
  return `${variables.map(([key, value]) => `${key}=${quote(value)}`).join(" ")} exec sh -c ${quote(script)}`;
}

/** For an install or a build that nothing can go on without. */
export function preparationFailure(result: GateResult, where: string, secrets: Record<string, string>): KodyError {
  const output = Object.values(secrets).reduce((text, secret) => text.replaceAll(secret, "***"), result.output);
  const how = result.timedOut ? "ran out of time" : "failed";
  return new KodyError("setup", `\`${result.command}\` ${how} on ${where}:\n${output.trim().slice(-3000)}`, {
    hint: `Set \`${result.name}\` in kody.config.json to a command that works, or to "" to run none.`,
  });
}
