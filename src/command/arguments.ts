import { modelSchema } from "../config/repo-config.ts";
import { type Args, convert, expectation, type Input, isTarget, type Value } from "./inputs.ts";

/** The flags that every command takes. */
export interface RunOptions {
  model?: string;
  budget?: number;
}

export interface ReadLine {
  args: Args;
  options: RunOptions;
  /** The line without the arguments at its two ends. */
  text: string;
  /** What is wrong with a flag at one of those ends. */
  problem?: string;
}

interface Token {
  word: string;
  start: number;
  end: number;
}

/** A flag with its value: how many tokens it spans, and what it sets or why it cannot. */
type Flag = { length: number; args?: Args; options?: RunOptions; problem?: string };

// Phones turn two hyphens into a dash.
const flagPattern = /^(?:--|[—–])([a-z][\w-]*)(?:=(.*)|[.,;!]*)$/is;

/** After one of these, a flag is what the sentence is about, as in "add support for --json". */
const leadsToTopic =
  /^(an?|the|new|for|with|without|to|of|in|on|by|from|into|as|and|or|like|add|drop|remove|rename|support|use|using|pass|fix|handle|document|deprecate|ignore|option|flag)$/i;

/** A flag that the command does not have, where one of its own would stand: before the text, or after it. */
export function strayFlag(text: string): string | undefined {
  const words = text.split(/\s+/);
  const at = words.findIndex(
    (word, index) =>
      isFlag(word) &&
      (index === 0 ||
        (index >= words.length - 2 &&
          !leadsToTopic.test(words[index - 1] ?? "") &&
          !/^(flag|option|switch|argument)s?\b/i.test(words[index + 1] ?? ""))),
  );
  return words[at];
}

export function isFlag(word: string): boolean {
  return flagPattern.test(word);
}

/** Whether the text says nothing: punctuation, emoji and courtesy at most. */
export function isFiller(text: string): boolean {
  return !/[\p{L}\p{N}]/u.test(text.replace(/\b(?:please|pls|plz|kindly|thanks|thank you|thx)\b/gi, ""));
}

/**
 * Reads the rest of a command's line. Bare values count only before the free text begins, so that no word is
 * taken out of a sentence. A valid flag counts anywhere, and stays in the text if a sentence surrounds it.
 */
export function readArguments(line: string, declared: readonly Input[]): ReadLine {
  const inputs = declared.filter(({ name }) => !isTarget(name));
  const tokens = [...line.matchAll(/(?:"[^"]{0,2000}"|`[^`]{0,2000}`|\S){1,4000}/g)].map(
    ({ 0: word, index }): Token => ({ word, start: index, end: index + word.length }),
  );
  const args: Args = {};
  const options: RunOptions = {};
  let span: { start: number; end: number } | undefined;
  let leadingProblem: string | undefined;
  let trailingProblem: string | undefined;

  for (let index = 0, token = tokens[0]; token; token = tokens[index]) {
    const flag = readFlag(token.word, tokens[index + 1]?.word, inputs);
    index += flag?.length ?? 1;
    if (flag) {
      Object.assign(args, flag.args);
      Object.assign(options, flag.options);
      if (span) trailingProblem ??= flag.problem;
      else leadingProblem ??= flag.problem;
      continue;
    }
    const bare = span ? undefined : readBare(token.word, inputs, args);
    if (bare) Object.assign(args, bare);
    else if (span || !/^[,.:;!、，：。]+$/.test(token.word)) {
      span = { start: span?.start ?? token.start, end: token.end };
      trailingProblem = undefined;
    }
  }
  return {
    args,
    options,
    text: span ? line.slice(span.start, span.end) : "",
    problem: leadingProblem ?? trailingProblem,
  };
}

function readFlag(word: string, next: string | undefined, inputs: Input[]): Flag | undefined {
  const [, typed, attached] = flagPattern.exec(word) ?? [];
  const key = typed?.toLowerCase();
  const input = inputs.find(({ name, flag }) => name.toLowerCase() === key || flag.toLowerCase() === `--${key}`);
  if (!input && key !== "model" && key !== "budget") return undefined;

  if (input?.type === "bool" && attached === undefined) {
    const explicit = /^(?:true|false)$/i.test(next ?? "");
    return { length: explicit ? 2 : 1, args: { [input.name]: next?.toLowerCase() !== "false" } };
  }
  const following = attached === undefined && next !== undefined && !isFlag(next) ? next : undefined;
  const length = following === undefined ? 1 : 2;
  const written = attached ?? following ?? "";
  const text = unquote(input?.type === "string" ? written : withoutPunctuation(written));
  const refuse = (needs: string) => ({ length, problem: `\`${input?.flag ?? `--${key}`}\` needs ${needs}.` });

  if (input) {
    const value = text === "" ? undefined : convert(input, text);
    return value === undefined ? refuse(expectation(input)) : { length, args: { [input.name]: value } };
  }
  if (key === "model") {
    const { data: model } = modelSchema.safeParse(text);
    return model ? { length, options: { model } } : refuse("a model, written as `provider/model` or `automatic`");
  }
  const budget = Number(/^\$?(\d{0,9}\.?\d{1,9})\$?$/.exec(text)?.[1]);
  return budget > 0 ? { length, options: { budget } } : refuse("an amount in dollars, such as `--budget 10`");
}

function readBare(word: string, inputs: Input[], args: Args): Args | undefined {
  const text = unquote(withoutPunctuation(word));
  const meanings: Record<string, (input: Input) => Value | undefined> = {
    enum: (input) => convert(input, text),
    int: (input) => convert(input, text),
    bool: (input) => input.flag.toLowerCase() === `--${text.toLowerCase()}` || undefined,
  };
  for (const [type, meaning] of Object.entries(meanings)) {
    for (const input of inputs.filter((input) => input.type === type && !Object.hasOwn(args, input.name))) {
      const value = meaning(input);
      if (value !== undefined) return { [input.name]: value };
    }
  }
  return undefined;
}

export function withoutPunctuation(word: string): string {
  return word.replace(/[.,;:!?、。]{1,8}$/, "");
}

function unquote(word: string): string {
  return /^(["'`])(.*)\1$/s.exec(word)?.[2] ?? word;
}
