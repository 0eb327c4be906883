import { KodyError } from "../errors.ts";

export type Target = "issue" | "pr";
export type Value = string | number | boolean;
export type Args = Record<string, Value>;

/** One argument that a command takes. */
export interface Input {
  name: string;
  /** With its dashes. */
  flag: string;
  type: "int" | "string" | "bool" | "enum";
  values?: string[];
  required?: boolean;
  /** Required when any of these other inputs has one of its listed values. */
  requiredWhen?: Record<string, Value | Value[]>;
  bindsCommentRest?: boolean;
  describe?: string;
}

/** The inputs that the event fills with its own number. */
export function isTarget(name: string): name is Target {
  return name === "issue" || name === "pr";
}

/** The value as the input's type, or undefined if it is none of that type. */
export function convert(input: Input, value: Value): Value | undefined {
  const text = String(value).trim().toLowerCase();
  switch (input.type) {
    case "string":
      return String(value);
    case "int":
      return /^-?\d+$/.test(text) && Number.isSafeInteger(Number(text)) ? Number(text) : undefined;
    case "enum":
      return input.values?.find((allowed) => allowed.toLowerCase() === text);
    case "bool":
      if (["true", "1", "yes", "on"].includes(text)) return true;
      return ["false", "0", "no", "off"].includes(text) ? false : undefined;
  }
}

/** What the input takes, to finish a sentence such as "`--bump` needs …". */
export function expectation(input: Input): string {
  if (input.type === "enum") return `one of ${input.values?.map((value) => `\`${value}\``).join(", ")}`;
  return { int: "a whole number", string: "a value", bool: "`true` or `false`" }[input.type];
}

/** Checks arguments against a profile's inputs and gives each its type. `issue` and `pr` may always be passed. */
export function bindInputs(inputs: readonly Input[], args: Readonly<Record<string, Value | undefined>>): Args {
  const problems: string[] = [];
  const given = new Map<string, Value>();
  for (const [name, value] of Object.entries(args)) {
    if (value === undefined || value === "") continue;
    const declared = inputs.find((input) => input.name === name);
    const input = declared ?? (isTarget(name) ? ({ name, flag: `--${name}`, type: "int" } as const) : undefined);
    if (!input) problems.push(`There is no argument \`${name}\`.`);
    const typed = input && convert(input, value);
    if (input && typed === undefined) problems.push(`\`${input.flag}\` needs ${expectation(input)}.`);
    given.set(name, typed ?? value);
  }

  // A command for both kinds of target is given only one of them.
  const hasTarget = inputs.some(({ name }) => isTarget(name) && given.has(name));
  for (const input of inputs) {
    if (given.has(input.name) || (isTarget(input.name) && hasTarget)) continue;
    const cause = Object.entries(input.requiredWhen ?? {}).find(
      ([other, values]) =>
        given.has(other) &&
        [values]
          .flat()
          .map(String)
          .includes(String(given.get(other))),
    )?.[0];
    if (cause) problems.push(`With \`${cause}\` set to \`${given.get(cause)}\`, this command ${lacks(input)}`);
    else if (input.required) problems.push(`This command ${lacks(input)}`);
  }

  if (problems.length > 0) {
    throw new KodyError("input", problems.join(" "), { hint: "`@kody help` lists each command's arguments." });
  }
  return Object.fromEntries(given);
}

function lacks(input: Input): string {
  if (isTarget(input.name)) return `works on ${input.name === "pr" ? "a pull request" : "an issue"}.`;
  if (input.bindsCommentRest) return `needs its \`${input.name}\`, written after the command's name.`;
  return `needs \`${input.flag}\` with ${expectation(input)}.`;
}
