import { plainCall } from "./ci/calls.ts";
import { splitScript } from "./ci/shell.ts";
import type { Files } from "./files.ts";
import { makeCommands } from "./recipes.ts";
import type { Command, Gate } from "./types.ts";

const MAX_STEPS = 12;

/** The options that make Go compile everything anew, its standard library included. */
const goBuildOption = /(?<= )--?(race|trimpath|cover(mode[ =]\w+)?|tags[ =][\w,]+)(?= |$)/g;
const goTool = /^\w[\w./-]{1,200}@[\w.-]+$/;
const leadingVariables = /(?<=^|\s)(\w+=('[^']*'|[\w,./-]*) )+$/;
/** With no quotes, variables or redirections, its words mean the same when they are joined again. */
const isPlain = (call: string) => /^[\w =,./:+-]+$/.test(call);

/**
 * Commands that fill the caches which the gates would otherwise fill for every change. They run no test, and each
 * tool checks what it keeps against the sources, so none can decide a result.
 */
export async function warmUpFor(gates: Gate[], files: Files): Promise<Command[]> {
  const steps = new Map<string, Command>();
  for (const { command, dir, env, shell, origin } of gates) {
    const goals = /^make (.*)$/m.exec(command)?.[1];
    const recipe = (goals && (await makeCommands(files, dir ?? "", goals.split(" ")))) || [];
    for (const ahead of [command, ...recipe].flatMap(commandsAhead)) {
      steps.set(JSON.stringify([ahead, dir, env]), { command: ahead, dir, env, shell, origin });
    }
  }
  return [...steps.values()].slice(0, MAX_STEPS);
}

function commandsAhead(script: string): string[] {
  // A tool's name often stands in a variable.
  const tools = /\bgo (run|install)\b/.test(script) ? script.split(/[\s"'=]/).filter((word) => goTool.test(word)) : [];
  const calls = (splitScript(script) ?? []).flatMap(({ text, calls }) =>
    calls.flatMap(({ words, start, end }) => {
      const ahead = callAhead(plainCall(words), text.slice(start, end));
      return ahead ? (leadingVariables.exec(text.slice(0, start).slice(-300))?.[0] ?? "") + ahead : [];
    }),
  );
  return [...tools.map((tool) => `go run -exec true ${tool}`), ...calls];
}

/** `call` is without what launches it, and `written` as it stands in the script. */
function callAhead(call: string, written: string): string | undefined {
  if (/^(go (test|build|vet)|gotestsum)\b/.test(call)) {
    const options = call.match(goBuildOption);
    return options ? `go test -exec true ${options.join(" ")} ./...` : undefined;
  }
  if (!isPlain(written) || / --fix\b/.test(call)) return undefined;
  if (/^(golangci-lint run|staticcheck|cargo (build|check|clippy))\b/.test(call)) return written;
  if (/^cargo test\b(?!.* --doc\b)/.test(call)) return written.replace(/( --no-run)?( --( .*)?)?$/, " --no-run");
  // Only the dependencies: tox packs and installs the project itself at every run.
  if (/^tox\b(?!.* --( |$|notest|version))/.test(call)) return `${written} --notest --skip-pkg-install`;
  return undefined;
}
