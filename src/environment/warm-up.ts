import { plainCall } from "./ci/calls.ts";
import { splitScript, withValues } from "./ci/shell.ts";
import { REMOVE_UNMADE_ENVIRONMENTS } from "./ci/tox.ts";
import type { Files } from "./files.ts";
import { makeCommands } from "./recipes.ts";
import type { Command, Gate } from "./types.ts";

const MAX_STEPS = 12;
/** The agent waits for the warm-up, and of many projects a change touches few. */
const MAX_PROJECTS = 3;

/** The options that make Go compile everything anew, its standard library included. */
const goBuildOption = /(?<= )--?(race|trimpath|cover(mode[ =]\w+)?|tags[ =][\w,]+)(?= |$)/g;
const goTool = /^\w[\w./-]{1,200}@[\w.-]+$/;
const leadingVariables = /(?<=^|\s)(\w+=('[^']*'|[\w,./-]*) )+$/;
/** Cargo never removes a program whose source is gone. It links the others again, from the folders that are spared. */
const REMOVE_PROGRAMS = String.raw`cd "$(dirname "$(cargo locate-project --workspace --message-format plain)")" &&
  find target -mindepth 2 \( -name deps -o -name build -o -name incremental -o -name .fingerprint \) -prune -o -type f -exec rm {} +`;
/** With no variable, substitution or redirection, it means the same outside its script. */
const isPlain = (call: string) => /^[\w =,./:+"'-]+$/.test(call);

/**
 * Commands that fill the caches which the gates would otherwise fill for every change. They run no test, and each
 * tool checks what it keeps against the sources, so none can decide a result.
 */
export async function warmUpFor(usual: Command[], gates: Gate[], files: Files): Promise<Command[]> {
  const steps = [...usual];
  for (const { command, dir, env, shell, origin } of gates) {
    const goals = /^make (.*)$/m.exec(command)?.[1];
    const recipe = (goals && (await makeCommands(files, dir ?? "", goals.split(" ")))) || [];
    for (const ahead of [command, ...recipe].flatMap((script) => commandsAhead(withValues(script, env)))) {
      steps.push({ command: ahead, dir, env, shell, origin });
    }
  }
  const folders = [...new Set(steps.map(({ dir }) => dir))].slice(0, MAX_PROJECTS);
  const distinct = new Map(steps.map((step) => [JSON.stringify([step.command, step.dir, step.env]), step]));
  return [...distinct.values()]
    .filter(({ dir }) => folders.includes(dir))
    .slice(0, MAX_STEPS)
    .map((step) => ({ ...step, cleanUp: cleanUpAfter(step.command) }));
}

function cleanUpAfter(command: string): string | undefined {
  if (/\btox\b/.test(command)) return REMOVE_UNMADE_ENVIRONMENTS;
  return /\bcargo\b/.test(command) ? REMOVE_PROGRAMS : undefined;
}

function commandsAhead(script: string): string[] {
  // A tool's name often stands in a variable.
  const tools = /\bgo (run|install)\b/.test(script) ? script.split(/[\s"'=]/).filter((word) => goTool.test(word)) : [];
  const calls = (splitScript(script) ?? []).flatMap(({ text, calls }) =>
    calls.flatMap(({ words, start, end }) => {
      const variables = leadingVariables.exec(text.slice(Math.max(0, start - 300), start))?.[0] ?? "";
      return callAhead(plainCall(words), variables, text.slice(start, end)) ?? [];
    }),
  );
  return [...tools.map((tool) => `go run -exec true ${tool}`), ...calls];
}

/** `call` is without what launches it, and `written` as it stands in the script. */
function callAhead(call: string, variables: string, written: string): string | undefined {
  if (/^(go (test|build|vet)|gotestsum)\b/.test(call)) {
    const options = call.match(goBuildOption);
    return options ? `${variables}go test -exec true ${options.join(" ")} ./...` : undefined;
  }
  if (!isPlain(written) || / --(fix|manifest-path|target-dir)\b/.test(call)) return undefined;
  const whole = variables + written;
  if (/^(golangci-lint run|staticcheck|cargo (build|check|clippy))\b/.test(call)) return whole;
  if (/^cargo test\b(?!.* --doc\b)/.test(call)) return whole.replace(/( --no-run)?( --( .*)?)?$/, " --no-run");
  // Only the dependencies: tox packs and installs the project itself at every run.
  if (/^tox\b(?!.* --( |$|notest|version))/.test(call)) return `${whole} --notest --skip-pkg-install`;
  return undefined;
}
