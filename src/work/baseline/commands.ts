import { parseManifest } from "../../environment/conventions/node.ts";
import { joinPath } from "../../environment/files.ts";
import type { Gate } from "../../environment/types.ts";
import type { GitReader } from "../../git/types.ts";
import { mayHaveWritten } from "./reports/index.ts";
import type { Report } from "./reports/report.ts";

const MAX_DEPTH = 5;
const checksNothing = /^(#|(echo|cd|popd|fi|done|exit|rm|cat|coverage (xml|html|combine))\b)/;
/** Programs that run a list of commands which Kody does not read, and stop at the first that fails. */
const runsUnseenCommands =
  /^(\w+=\S* )*((uvx?|poetry|run|python3?|-m|bundle|exec) )*(g?make|just|task|rake|tox|nox|(ba)?sh|\S+\.sh|(\.\/)?scripts?\/\S+)( |$)/;

/** A gate's commands in order, with those of the package's scripts in place of their names. */
export async function commandsOf(git: GitReader, tree: string, { command, dir = "" }: Gate): Promise<string[]> {
  const { scripts } = parseManifest((await git.readFile(tree, joinPath(dir, "package.json"))) ?? "");
  const expand = (script: string, depth: number): string[] =>
    script
      .replaceAll("\\\n", " ")
      .split(/&&|\n/)
      .map((line) => line.trim())
      .filter((line) => line && !checksNothing.test(line))
      .flatMap((line) => {
        const [, name = ""] =
          /^(?:npm|pnpm|yarn|bun)(?: -\S+)*(?: run(?:-script)?)?(?: -\S+)* ([\w:.-]+)/.exec(line) ?? [];
        if (!Object.hasOwn(scripts, name) || depth === MAX_DEPTH) return [line];
        return [`pre${name}`, name, `post${name}`].flatMap((each) => expand(scripts[each] ?? "", depth + 1));
      });
  return expand(command, 0);
}

/** In `jest && eslint .`, an old failure of the first would hide a new one of the second. */
export function commandAfterFailure(commands: string[], report: Report): string | undefined {
  const writers = commands.flatMap((command, index) => (mayHaveWritten(command, report) ? [index] : []));
  const [failed = "", next] = commands.slice(writers[0] ?? 0);
  return next ?? (runsUnseenCommands.test(failed) ? `the rest of ${failed}` : undefined);
}
