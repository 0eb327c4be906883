import { type Args, convert, expectation, type Input, isTarget, type Value } from "./inputs.ts";
import { commonFlags, type RunOptions } from "./options.ts";

export interface ReadLine {
  args: Args;
  options: RunOptions;
  /** The line without the arguments at its two ends. */
  text: string;
  /** What is wrong with a flag at one of those ends. */
  problem?: string;
  /** What is wrong with a delay, wherever it stands. To go on without it would act at once. */
  fault?: string;
}

interface Token {
  word: string;
  start: number;
  end: number;
}

/** A flag with its value: how many tokens it spans, and what it sets or why it cannot. */
type Flag = { length: number; args?: Args; options?: RunOptions; problem?: string; isTiming?: boolean };

// Phones turn two hyphens into a dash.
const flagPattern = /^(?:--|[—–])([a-z][\w-]*)(?:=(.*)|[.,;!]*)$/is;

/** After one of these, a flag is what the sentence is about, as in "add support for --json". */
const leadsToTopic =
  /^(an?|the|new|for|with|without|to|of|in|on|by|from|into|as|and|or|like|add|drop|remove|rename|support|use|using|pass|fix|handle|document|deprecate|ignore|option|flag)$/i;

const namesFlag = /^(flag|option|switch|argument)s?(?![\w/-])/i;

/** More than the longest value of a flag. */
const WORDS_AHEAD = 8;

/** A flag that the command does not have, where one of its own would stand: before the text, or after it. */
export function strayFlag(text: string): string | undefined {
  const words = text.split(/\s+/);
  const at = words.findIndex(
    (word, index) =>
      isFlag(word) &&
      (index === 0 ||
        (index >= words.length - 2 &&
          !leadsToTopic.test(words[index - 1] ?? "") &&
          !namesFlag.test(words[index + 1] ?? ""))),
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
  let fault: string | undefined;

  for (let index = 0, token = tokens[0]; token; token = tokens[index]) {
    const later = tokens.slice(index + 1, index + WORDS_AHEAD).map(({ word }) => word);
    const found = readFlag(token.word, later, inputs);
    const flag = found && !(span && isTopic(found, tokens[index - 1]?.word, later[0])) ? found : undefined;
    index += flag?.length ?? 1;
    if (flag) {
      if (flag.isTiming) fault ??= flag.problem;
      if (flag.options?.delay && options.delay) fault ??= "A command takes one `--in` or one `--at`.";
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
    fault,
  };
}

function readFlag(word: string, later: string[], inputs: Input[]): Flag | undefined {
  const [, typed = "", attached] = flagPattern.exec(word) ?? [];
  const key = typed.toLowerCase();
  const input = inputs.find(({ name, flag }) => name.toLowerCase() === key || flag.toLowerCase() === `--${key}`);
  const common = commonFlags.get(key);
  if (!input && !common) return undefined;

  const [next] = later;
  if (input?.type === "bool" && attached === undefined) {
    const explicit = /^(?:true|false)$/i.test(next ?? "");
    return { length: explicit ? 2 : 1, args: { [input.name]: next?.toLowerCase() !== "false" } };
  }
  const following = attached === undefined && next !== undefined && !isFlag(next) ? next : undefined;
  const length = following === undefined ? 1 : 2;
  const written = attached ?? following ?? "";
  const refuse = (needs = "") => ({ length, problem: `\`${input?.flag ?? `--${key}`}\` needs ${needs}.` });

  if (input) {
    const text = unquote(input.type === "string" ? written : withoutPunctuation(written));
    const value = text === "" ? undefined : convert(input, text);
    return value === undefined ? refuse(expectation(input)) : { length, args: { [input.name]: value } };
  }
  const words = [written, ...later.slice(length - 1)];
  for (let taken = Math.min(common?.mostWords ?? 1, words.length); written && taken > 0; taken--) {
    const text = unquote(withoutPunctuation(words.slice(0, taken).join(" ")));
    const options = common?.read(text, withoutPunctuation(words[taken] ?? ""));
    if (options) return { length: length + taken - 1, options };
  }
  return { ...refuse(common?.needs), isTiming: key === "in" || key === "at" };
}

/** Any word can name a branch, so only the sentence tells "fix the --base option" from a flag. */
function isTopic({ options, problem }: Flag, before = "", after = ""): boolean {
  if (problem) return namesFlag.test(after) || (after === "" && leadsToTopic.test(before));
  return options?.base !== undefined && (/^(an?|the|new)$/i.test(before) || namesFlag.test(after));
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
