import { distance } from "fastest-levenshtein";
import { canonicalCommand } from "../config/repo-config.ts";
import { inlineCode } from "../github/safe-text.ts";
import { isFiller, isFlag, type ReadLine, readArguments, strayFlag, withoutPunctuation } from "./arguments.ts";
import { type ControlName, controlNamed, controls } from "./controls.ts";
import { type Args, expectation, type Input, isTarget, type Target } from "./inputs.ts";
import type { Mention } from "./mention.ts";
import { commonFlags, type RunOptions } from "./options.ts";

export interface Vocabulary {
  on: Target;
  profiles: readonly { name: string; inputs: readonly Input[]; targets: readonly Target[] }[];
  aliases: Readonly<Record<string, string>>;
}

/** `text` is all else that the person said. `original` is the comment as prose, for when the control has no use. */
export type Control = { kind: "control"; text: string; original: string } & RunOptions &
  (
    | { name: "cancel" | "unwatch" | "status" | "help" | "takeover" | "approve" | "memory" }
    | { name: "retry"; fresh: boolean; from?: string; fromTurn?: number }
    | { name: "resume"; note: string }
    | { name: "deny"; reason: string }
    | { name: "signal"; signal: string }
    | { name: "remember"; fact: string }
    /** A fact's number, `"all"`, or words of the fact. */
    | { name: "forget"; which: number | string }
  );

export type Meaning =
  | Control
  /** `text` is all that the person said besides the command and its arguments, even if an input holds it too. */
  | ({ kind: "command"; name: string; args: Args; text: string } & RunOptions)
  | { kind: "invalid"; message: string }
  | { kind: "suggestion"; typed: string; suggestion: string }
  | { kind: "thanks" }
  | ({ kind: "prose"; text: string } & RunOptions);

/** A meaning that asks Kody to do something. */
export type Order = Extract<Meaning, { kind: "control" | "command" | "prose" }>;

/** A comment that opens with a word: the rest of that word's line, and the lines around it. */
interface Sentence {
  before: string;
  word: string;
  line: string;
  later: string;
  original: string;
}

const lead = /^[*_]{0,3}[\s:,、，：]*(?:(?:please|kindly|pls|plz)\b[\s:,]*)?/i;
const commandWord = /^\/?([a-z][a-z0-9]*(?:-[a-z0-9]+){0,9})(?![\w'’/(=-]|\.\w)/i;
const thanks =
  /^(?:(?:many|ok|okay|great|nice|perfect|awesome|cool|lgtm|good|work|job) ){0,3}(?:thanks?|thx|ty|cheers)(?: (?:you|a lot|so much|very much|again|kody)){0,3}$/;

const retryInputs: Input[] = [
  { name: "fresh", flag: "--fresh", type: "bool" },
  { name: "from", flag: "--from", type: "string" },
  { name: "fromTurn", flag: "--from-turn", type: "int" },
];

/** What a person meant by a mention. Whether the command suits the place where it was typed is left to the caller. */
export function interpret({ before, after }: Mention, vocabulary: Vocabulary): Meaning {
  const opening = after.replace(lead, "");
  const prose = asProse(before, after);
  const [typed = "", word] = commandWord.exec(opening) ?? [];
  if (isThanks(`${before} ${after}`)) return { kind: "thanks" };
  if (!word) return prose;

  const [line, later] = splitFirstLine(opening.slice(typed.length));
  const sentence = {
    before: isFiller(before) ? "" : before.trim(),
    word,
    line: line.replace(/^[:,、，：]/, ""),
    later,
    original: prose.kind === "prose" ? prose.text : opening.trim(),
  };
  return asCommand(sentence, vocabulary) ?? prose;
}

function asCommand(sentence: Sentence, vocabulary: Vocabulary): Meaning | undefined {
  const word = sentence.word.toLowerCase();
  const alias = Object.hasOwn(vocabulary.aliases, word) ? vocabulary.aliases[word] : undefined;
  const control = controlNamed(word) ?? controlNamed(alias ?? "");
  if (control) return asControl(control, sentence);

  // Work on another base starts from the task, wherever it was asked for.
  const on = readArguments(sentence.line, []).options.base ? "issue" : vocabulary.on;
  const profile = profileNamed(canonicalCommand(alias ?? word), { ...vocabulary, on });
  if (!profile && alias) {
    return invalid(`The config makes \`${word}\` an alias of ${inlineCode(alias)}, which is not a command here.`);
  }
  if (!profile) return asSuggestion(sentence, vocabulary);

  const { name, inputs } = profile;
  const read = readArguments(sentence.line, inputs);
  const rest = inputs.find((input) => input.bindsCommentRest && !isTarget(input.name));
  const refusal = refuse(name, read, inputs, rest !== undefined);
  if (refusal) return refusal;
  if (!rest && !isFiller(read.text)) return undefined;

  // In "run the tests" and the like, the word that chose the command is also the sentence's verb.
  const verb = !alias && word !== name ? `${sentence.word} ` : "";
  const said = join("\n", isFiller(read.text) ? "" : verb + read.text, sentence.later);
  const free = said || sentence.before;
  const args = rest && free ? { [rest.name]: free, ...read.args } : read.args;
  return { kind: "command", name, args, text: join("\n\n", sentence.before, said), ...read.options };
}

function profileNamed(name: string, { on, profiles }: Vocabulary) {
  const find = (wanted: string) => profiles.find((profile) => profile.name === wanted);
  const [foreign, native] = on === "issue" ? ["fix", "implement"] : ["implement", "fix"];
  return (name === foreign && find(native)) || find(name);
}

/** A slip in a command's arguments gets a message. Read as prose, it would start another command. */
function refuse(name: string, read: ReadLine, inputs: readonly Input[], takesText: boolean): Meaning | undefined {
  const words = read.text.split(/\s+/);
  const [first = ""] = words;
  if (read.fault) return invalid(read.fault);
  if (read.problem && (takesText || isFiller(read.text))) return invalid(read.problem);
  const stray = takesText ? strayFlag(read.text) : isFlag(first) && first;
  if (stray) {
    const flags = [
      ...inputs.filter((input) => !isTarget(input.name)).map(({ flag }) => flag),
      ...[...commonFlags.keys()].map((key) => `--${key}`),
    ];
    const known = [...new Set(flags)].map((flag) => `\`${flag}\``).join(", ");
    const ifText = takesText ? " If it is part of your text, put it in backticks." : "";
    return invalid(`\`${name}\` has no flag ${inlineCode(stray.slice(0, 60))}. It takes ${known}.${ifText}`);
  }
  if (takesText) return undefined;
  const meant = words.length === 1 && inputs.find(({ values = [] }) => nearest(withoutPunctuation(first), values));
  return meant ? invalid(`\`${name}\` takes ${expectation(meant)}, not ${inlineCode(first)}.`) : undefined;
}

function asControl(name: ControlName, sentence: Sentence): Meaning | undefined {
  const inputs = name === "retry" ? retryInputs : [];
  // A fact is kept word for word, flags and all.
  const isVerbatim = name === "remember" || name === "forget";
  const read: ReadLine = isVerbatim
    ? { args: {}, options: {}, text: sentence.line.trim() }
    : readArguments(sentence.line, inputs);
  const refusal = !isVerbatim && refuse(name, read, inputs, name === "resume" || name === "deny");
  if (refusal) return refusal;
  if (read.options.base && isFiller(read.text)) return invalid(`\`${name}\` takes no \`--base\`.`);

  const said = join("\n", isFiller(read.text) ? "" : read.text, sentence.later);
  const text = join("\n\n", sentence.before, said);
  const common = { kind: "control", text, original: sentence.original, ...read.options } as const;
  const incomplete = () => invalid(`Write \`@kody ${controls.find((control) => control.name === name)?.usage}\`.`);
  switch (name) {
    case "resume":
      return { ...common, name, note: text };
    case "deny":
      return { ...common, name, reason: text };
    case "remember":
      return said ? { ...common, name, fact: said.replace(/^that\s+/i, "") } : incomplete();
    case "forget": {
      const [, number, all] = /^(?:#?(\d{1,9})|(all|everything))[.!]?$/i.exec(said) ?? [];
      return said ? { ...common, name, which: number ? Number(number) : all ? "all" : said } : incomplete();
    }
    case "signal": {
      const [, signal, rest = ""] = /^`?(\w[\w.:/-]{0,99})`?(.*)$/s.exec(read.text) ?? [];
      if (!signal) return incomplete();
      const others = join("\n\n", sentence.before, sentence.later);
      return isFiller(rest) ? { ...common, name, signal: withoutPunctuation(signal), text: others } : undefined;
    }
    case "retry": {
      const { fresh, from, fromTurn } = read.args;
      const step = from === undefined ? {} : { from: withoutPunctuation(String(from)) };
      const turn = fromTurn === undefined ? {} : { fromTurn: Number(fromTurn) };
      // "retry the request when it fails" is prose, but nobody puts one of retry's flags into a sentence.
      const hasFlag = fresh !== undefined || from !== undefined || fromTurn !== undefined;
      return hasFlag || isFiller(read.text) ? { ...common, name, fresh: fresh === true, ...step, ...turn } : undefined;
    }
    default:
      return isFiller(read.text) ? { ...common, name } : undefined;
  }
}

function asSuggestion({ word, line, later }: Sentence, { on, profiles, aliases }: Vocabulary): Meaning | undefined {
  const names = [
    ...profiles.filter(({ targets }) => targets.includes(on)).map(({ name }) => name),
    ...controls.flatMap((control) => [control.name, ...control.aliases]),
    ...profiles.map(({ name }) => name),
    ...Object.keys(aliases),
  ];
  const suggestion = later ? undefined : nearest(word, names);
  if (!suggestion) return undefined;
  const { text } = readArguments(line, profiles.find(({ name }) => name === suggestion)?.inputs ?? []);
  const words = text.split(/\s+/);
  const alone = words.every((one, index) => isFiller(one) || isFlag(one) || isFlag(words[index - 1] ?? ""));
  return alone ? { kind: "suggestion", typed: word, suggestion } : undefined;
}

/** The closest name within a slip of the fingers: one edit in a short word, two in a longer, or shuffled letters. */
function nearest(typed: string, names: readonly string[]): string | undefined {
  const word = typed.toLowerCase();
  if (word.length < 2 || word.length > 64) return undefined;
  const letters = (text: string) => [...text].sort().join("");
  const near = names
    .map((name) => ({ name, edits: distance(word, name.toLowerCase()), isShuffled: letters(name) === letters(word) }))
    .filter(({ name, edits, isShuffled }) => edits <= (name.length > 4 || isShuffled ? 2 : 1));
  return near.sort((a, b) => a.edits - b.edits || Number(b.isShuffled) - Number(a.isShuffled))[0]?.name;
}

function asProse(before: string, after: string): Meaning {
  const [line, later] = splitFirstLine(after.replace(/^[\s:,、，：]*/, ""));
  const read = readArguments(line, []);
  const { text, options } = read;
  const refusal = refuse("@kody", read, [], true);
  if (refusal) return refusal;
  const said = join("\n", text, later);
  // In the middle of a sentence, the name is one of its words.
  const whole = isFiller(before) ? said : `${before}Kody${/^[\s:,]*/.exec(after)?.[0]}${said}`.trim();
  return { kind: "prose", text: isFiller(whole) && !/\p{Extended_Pictographic}/u.test(whole) ? "" : whole, ...options };
}

function isThanks(text: string): boolean {
  if (text.length > 200) return false;
  const words = text
    .toLowerCase()
    .replace(/:[\w+-]+:/g, " ")
    .match(/[\p{L}\p{N}]+/gu);
  return words ? thanks.test(words.join(" ")) : /👍|🙏|❤|🎉|:(?:\+1|pray|heart|tada):/u.test(text);
}

function splitFirstLine(text: string): [line: string, later: string] {
  const end = text.indexOf("\n");
  return end < 0 ? [text, ""] : [text.slice(0, end), text.slice(end + 1).trimEnd()];
}

/** Blank lines at the start go, but not the first line's indentation, which may be code. */
function join(separator: string, ...parts: string[]): string {
  return parts.reduce((all, part) => (all && part ? all + separator + part : all || part.replace(/^\n+/, "")), "");
}

function invalid(message: string): Meaning {
  return { kind: "invalid", message };
}
