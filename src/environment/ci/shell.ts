import { type Command, type Statement as Parsed, parse } from "unbash";

/** One program with its arguments, wherever it stands in a statement. */
export interface Call {
  /** Without quotes, and without the variables before the program. */
  words: string[];
  /** Where the program and its arguments lie in the statement's text. */
  start: number;
  end: number;
}

/** A top-level command of a script, or one link of a chain of `&&`. */
export interface Statement {
  text: string;
  calls: Call[];
  /** What joins it to the statement before it. */
  joiner: "\n" | " && ";
}

/** Undefined for a script that bash would not take. */
export function splitScript(script: string): Statement[] | undefined {
  const { commands, errors } = parse(script);
  if (errors?.length) return undefined;
  const statement = (node: object, start: number, end: number, joiner: Statement["joiner"]) => ({
    text: script.slice(start, end).trimEnd(),
    calls: commandsIn(node).map((command) => ({
      words: command.name ? [command.name.value, ...command.args.map(textOf)] : [],
      start: (command.name?.pos ?? command.pos) - start,
      end: (command.args.at(-1)?.end ?? command.name?.end ?? command.end) - start,
    })),
    joiner,
  });
  return commands.flatMap((parsed, index): Statement[] => {
    // The body of a here-document lies after the end of its command.
    if (script.slice(parsed.pos, parsed.end).includes("<<")) {
      return [statement(parsed, parsed.pos, commands[index + 1]?.pos ?? script.length, "\n")];
    }
    const links = chainOf(parsed, script);
    return links.map((link, at) => statement(link, link.pos, link.end, at === 0 ? "\n" : " && "));
  });
}

/** A chain that starts with a test is a condition, and stays whole. */
function chainOf(parsed: Parsed, script: string): readonly { pos: number; end: number }[] {
  const { command, background } = parsed;
  if (command.type !== "AndOr" || background || command.operators.includes("||")) return [parsed];
  const isTest = ({ pos }: { pos: number }) => /^(\[|test |! |command -v|grep )/.test(script.slice(pos, pos + 12));
  return command.commands.some(isTest) ? [parsed] : command.commands;
}

const textOf = (word: Command["args"][number]) => (word.type === "Word" ? word.value : word.text);

function commandsIn(node: unknown): Command[] {
  if (typeof node !== "object" || node === null) return [];
  if ("type" in node && node.type === "Command") return [node as Command];
  if ("type" in node && node.type === "Word") return [];
  return Object.values(node).flatMap(commandsIn);
}

const MOST_FILLED = { text: 5000, value: 100 };

/** With the values of the variables that are known in their places. The limits keep a short text from swelling. */
export function withValues(text: string, env: Record<string, string> = {}): string {
  if (text.length > MOST_FILLED.text) return text;
  let room = 10 * MOST_FILLED.value;
  return text.replace(/\$\{(\w+)\}|\$(\w+)/g, (whole, braced?: string, bare?: string) => {
    const name = braced ?? bare ?? "";
    const value = Object.hasOwn(env, name) ? env[name] : undefined;
    if (value === undefined || value.length > Math.min(room, MOST_FILLED.value)) return whole;
    room -= value.length;
    return value;
  });
}

export function joinStatements(statements: Statement[]): string {
  return statements.map(({ text, joiner }, index) => (index === 0 ? "" : joiner) + text).join("");
}
