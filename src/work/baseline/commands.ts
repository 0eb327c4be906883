import picomatch from "picomatch";
import { plainCall, purposeOf } from "../../environment/ci/calls.ts";
import { parseManifest } from "../../environment/conventions/node.ts";
import { type Files, joinPath } from "../../environment/files.ts";
import { MAX_RECIPE_LENGTH, makeCommands, toxCommands } from "../../environment/recipes.ts";
import type { Gate } from "../../environment/types.ts";
import { mayHaveWritten } from "./reports/index.ts";
import type { Report } from "./reports/report.ts";

const MAX_DEPTH = 5;
const MAX_COMMANDS = 200;
const checksNothing = /^(#|(echo|cd|popd|else|fi|done|exit|rm|cat)\b)/;
/** Programs that run a list of commands, and stop at the first that fails. */
const runsCommands =
  /^(g?make|just|task|rake|tox|nox|turbo|nx|lerna|run-[sp]|npm-run-all|pnpm.* (-r|--recursive)|(ba)?sh|\S+\.sh|(\.\/)?scripts?\/\S+)( |$)/;
/** The last command of a loop is not the last to run, and after a `cd` the Makefile is another one. */
const misleads = /(^|;)[ \t]*do\b|\bxargs\b|\bcd .{0,200}\b(make|tox)\b/m;

const wordsOf = (command: string) => command.replace(/^(\w+=\S* +)+/, "").split(/\s+/);
const callOf = (command: string) => plainCall(wordsOf(command));

/** The commands that one stands for. Undefined if it is a plain one, or they cannot be told. */
type Reader = (command: string) => Promise<string[] | undefined>;

async function unfold(script: string, read: Reader): Promise<string[]> {
  let room = MAX_RECIPE_LENGTH;
  let count = 0;
  async function expand(text: string, callers: string[]): Promise<string[]> {
    const lines = text
      .replaceAll("\\\n", " ")
      .split(/&&|\n/)
      .map((line) => line.trim())
      .filter((line) => line && !checksNothing.test(line) && purposeOf(wordsOf(line)).role !== "report");
    const commands: string[] = [];
    for (const line of lines) {
      const inner =
        callers.length < MAX_DEPTH && !callers.includes(line) && ++count < MAX_COMMANDS ? await read(line) : undefined;
      const body = inner?.join("\n");
      room -= body?.length ?? 0;
      if (body === undefined) commands.push(line);
      else commands.push(...(room < 0 ? [line, `the rest of ${line}`] : await expand(body, [...callers, line])));
    }
    return commands;
  }
  return expand(script, []);
}

async function packageScripts(files: Files, dir: string): Promise<Reader> {
  const { scripts } = parseManifest(await files.read(joinPath(dir, "package.json")));
  return async (command) => {
    const [program = "", ...patterns] = wordsOf(command.replace(/["']/g, ""));
    if (/^(run-[sp]|npm-run-all)$/.test(program)) {
      // Its patterns are globs, with a colon where a path has a slash.
      const asPath = (name: string) => name.replaceAll(":", "/");
      const named = (pattern: string) =>
        Object.keys(scripts).filter((name) => picomatch.isMatch(asPath(name), asPath(pattern)));
      const names = patterns.filter((word) => /^[\w*]/.test(word)).flatMap(named);
      // Side by side, the failure of any ends the others.
      const others = /^run-p| (-p|--parallel)\b/.test(command) ? [`the rest of ${program}`] : [];
      return [...names.map((name) => `npm run ${name}`), ...others];
    }
    const [, name = ""] =
      /^(?:npm|pnpm|yarn|bun)(?: -\S+)*(?: run(?:-script)?)?(?: -\S+)* ([\w:.-]+)/.exec(command) ?? [];
    if (!Object.hasOwn(scripts, name) || runsCommands.test(command)) return undefined;
    return [`pre${name}`, name, `post${name}`].map((each) => scripts[each] ?? "");
  };
}

/** A gate's commands in order, with those of the package's scripts in place of their names. */
export async function commandsOf(files: Files, { command, dir = "" }: Gate): Promise<string[]> {
  return unfold(command, await packageScripts(files, dir));
}

/** The same, down through Makefiles, tox and shell scripts. */
export async function chainOf(files: Files, gate: Gate): Promise<string[]> {
  return (await readChain(files, gate)).commands;
}

/** A gate's chain, and the shell scripts that it goes through, by their paths from the gate's folder. */
export async function readChain(files: Files, { command, dir = "" }: Gate) {
  const readPackage = await packageScripts(files, dir);
  const scripts = new Set<string>();
  const commands = await unfold(command, async (line) => {
    const [program = "", ...words] = callOf(line).split(" ");
    const path = /^(ba)?sh$/.test(program) ? (words[0] ?? "") : program;
    const script = await files.read(joinPath(dir, path));
    const isScript = /^#!.*sh\b/.test(script);
    const commands = /^g?make$/.test(program)
      ? await makeCommands(files, dir, words)
      : program === "tox"
        ? await toxCommands(files, dir, words)
        : isScript
          ? [script]
          : await readPackage(line);
    if (commands?.some((each) => misleads.test(each))) return undefined;
    if (isScript) scripts.add(path);
    return commands;
  });
  return { commands, scripts: [...scripts] };
}

/**
 * In `jest && eslint .`, an old failure of the first would hide a new one of the second. Gives the command that failed,
 * which is empty if that cannot be told, and the first that it may have kept from running.
 */
export function findStop(commands: string[], report: Report): { failed: string; next: string } | undefined {
  const writer = commands.findIndex((command) => mayHaveWritten(command, report));
  const [failed = "", next] = commands.slice(Math.max(0, writer));
  if (runsCommands.test(callOf(failed))) return { failed: "", next: next ?? `the rest of ${failed}` };
  const isSure = writer >= 0 && commands.lastIndexOf(failed) === writer;
  return next ? { failed: isSure ? failed : "", next } : undefined;
}
