import { distance } from "fastest-levenshtein";
import { numberLines } from "./output.ts";

// All text here is "latin1", one character for each byte, so that bytes which are not valid UTF-8 come through.
const toBytes = (text: string) => Buffer.from(text).toString("latin1");
const toText = (bytes: string) => Buffer.from(bytes, "latin1").toString();
const BOM = toBytes("\ufeff");

interface Change {
  old_string: string;
  new_string: string;
  replace_all?: boolean;
}

/** A place in the file, as it reads with LF endings, and what is to stand there. */
interface Match {
  start: number;
  end: number;
  replacement: string;
}

/** Applies an `edit`. Line endings never decide a match; indentation does only if there is an exact one. */
export function replaceText(file: Buffer, change: Change): { bytes: Buffer; lines: number[]; reindented: boolean } {
  if (change.old_string === "") throw new Error("old_string is empty. To create a file, use write.");
  if (change.old_string === change.new_string) throw new Error("old_string and new_string are the same.");
  const whole = file.toString("latin1");
  const bom = whole.startsWith(BOM) ? BOM : "";
  const original = whole.slice(bom.length);
  const text = original.replaceAll("\r\n", "\n");
  const [wanted = "", replacement = ""] = [change.old_string, change.new_string].map((given) =>
    toBytes((bom ? given.replace(/^\ufeff(?!$)/, "") : given).replaceAll("\r\n", "\n")),
  );

  const exact = findExact(text, wanted, replacement);
  const found = exact.length > 0 ? exact : findLoosely(text, wanted, replacement);
  if (found.length === 0) throw new Error(`old_string is not in the file. ${describeNearest(text, wanted)}`);
  if (found.length > 1 && !change.replace_all) {
    const lines = [...new Set(lineNumbers(text, found.slice(0, 10)))].join(", ");
    throw new Error(
      `old_string matches ${found.length} places, at lines ${lines}${found.length > 10 ? " and later" : ""}. ` +
        "Include more of the lines around it, or set replace_all.",
    );
  }
  let reached = 0;
  const matches = found.filter(({ start, end }) => {
    if (start < reached) return false;
    reached = end;
    return true;
  });
  const edited = splice(original, matches);
  if (edited === original) {
    throw new Error("The edit changes nothing. To change only whitespace, copy old_string exactly from the file.");
  }
  return {
    bytes: Buffer.from(bom + edited, "latin1"),
    lines: lineNumbers(text, matches),
    reindented: exact.length === 0,
  };
}

function findExact(text: string, wanted: string, replacement: string): Match[] {
  const matches: Match[] = [];
  for (let start = text.indexOf(wanted); start >= 0; start = text.indexOf(wanted, start + 1)) {
    matches.push({ start, end: start + wanted.length, replacement });
  }
  return matches;
}

const indentOf = (line: string) => /^[ \t]*/.exec(line)?.[0] ?? "";
// `trim` would also take the byte 0xA0, which ends many UTF-8 characters.
const bare = (line: string) => line.slice(indentOf(line).length).replace(/(?<![ \t])[ \t]+$/, "");

/** Finds whole lines that differ from the wanted ones only in the whitespace at their ends. */
function findLoosely(text: string, wanted: string, replacement: string): Match[] {
  const takesNewline = wanted.endsWith("\n");
  const given = (takesNewline ? wanted.slice(0, -1) : wanted).split("\n");
  const givenBare = given.map(bare);
  if (!givenBare.some(Boolean)) return [];
  const lines = text.split("\n");
  const linesBare = lines.map(bare);
  const matches: Match[] = [];
  let start = 0;
  for (const [first, line] of lines.entries()) {
    if (givenBare.every((each, index) => each === linesBare[first + index])) {
      const actual = lines.slice(first, first + given.length);
      const end = start + actual.join("\n").length + (takesNewline ? 1 : 0);
      const fitted = fitIndentation(replacement, given, actual);
      if (fitted !== undefined) {
        const pastEnd = end > text.length;
        matches.push({
          start,
          end: Math.min(end, text.length),
          replacement: pastEnd ? fitted.replace(/\n$/, "") : fitted,
        });
      }
    }
    start += line.length + 1;
  }
  return matches;
}

/**
 * Rewrites the replacement's indentation as the file spells it. Where indentation has meaning a wrong guess is a
 * bug, so there is no answer unless one rule turns each given line into the actual one.
 */
function fitIndentation(replacement: string, given: string[], actual: string[]): string | undefined {
  const pairs = given.flatMap((line, index) =>
    bare(line) ? [{ from: indentOf(line), to: indentOf(actual[index] ?? "") }] : [],
  );
  const spaces = (count: number) => " ".repeat(count);
  const respellings: ((indent: string) => string)[] = [
    (indent) => indent,
    ...[4, 2, 8, 3].flatMap((width) => [
      (indent: string) => indent.replaceAll(spaces(width), "\t"),
      (indent: string) => indent.replaceAll("\t", spaces(width)),
    ]),
  ];
  const { from, to } = pairs.reduce((least, pair) => (pair.from.length < least.from.length ? pair : least));
  const shifted = respellings.map((respell) => (indent: string) => {
    const [base, own] = [respell(from), respell(indent)];
    if (own.startsWith(base)) return to + own.slice(base.length);
    const outdent = base.length - own.length;
    return base.startsWith(own) && outdent <= to.length ? to.slice(0, to.length - outdent) : undefined;
  });
  const usesTabs = pairs.some((pair) => pair.to.includes("\t"));
  const unchanged = new Map(given.map((line, index) => [line, actual[index]]));

  for (const rule of [...respellings, ...shifted]) {
    if (!pairs.every((pair) => rule(pair.from) === pair.to)) continue;
    const fitted = replacement.split("\n").map((line) => {
      if (!bare(line)) return line;
      const indent = rule(indentOf(line));
      if (indent === undefined || (usesTabs ? /\t {2}| \t/ : /\t/).test(indent)) return unchanged.get(line);
      return unchanged.get(line) ?? indent + line.slice(indentOf(line).length);
    });
    if (!fitted.includes(undefined)) return fitted.join("\n");
  }
  return undefined;
}

/** Puts the matches into the text with its real line endings. */
function splice(original: string, matches: Match[]): string {
  let position = 0;
  let positionWithLf = 0;
  const advanceTo = (target: number) => {
    const from = position;
    for (; positionWithLf < target; positionWithLf++) position += original.startsWith("\r\n", position) ? 2 : 1;
    return original.slice(from, position);
  };
  const fileEnding = /\r?\n/.exec(original)?.[0] ?? "\n";
  const parts = matches.map(({ start, end, replacement }) => {
    const before = advanceTo(start);
    const replaced = advanceTo(end);
    if (!replacement.includes("\n")) return before + replacement;
    // In a file with mixed endings, each new line ends as the one that it replaces did, or else as its neighbour.
    const endings = replaced.match(/\r?\n/g) ?? [];
    const next = original.indexOf("\n", position);
    const nearby = endings.at(-1) ?? (next < 0 ? fileEnding : original[next - 1] === "\r" ? "\r\n" : "\n");
    let index = 0;
    return before + replacement.replaceAll("\n", () => endings[index++] ?? nearby);
  });
  return parts.join("") + original.slice(position);
}

function lineNumbers(text: string, matches: Match[]): number[] {
  let line = 1;
  let position = 0;
  return matches.map(({ start }) => {
    for (; position < start; position++) if (text[position] === "\n") line++;
    return line;
  });
}

const COMPARED_LINES = 6;
const COMPARED_LENGTH = 160;
const SHOWN_LINES = 30;

function describeNearest(text: string, wanted: string): string {
  if (wanted.includes(toBytes("\ufffd"))) return "\ufffd stands for bytes that are not UTF-8. Choose text without it.";
  const comparable = (line: string) => bare(line).slice(0, COMPARED_LENGTH);
  const lines = text.split("\n");
  const candidates = lines.map(comparable);
  const given = wanted.replace(/\n$/, "").split("\n");
  // The longest lines say the most about the place, and a few of them keep a miss in a large file quick.
  const probes = given
    .map((line, offset) => ({ line: comparable(line), offset }))
    .filter(({ line }) => line)
    .sort((a, b) => b.line.length - a.line.length)
    .slice(0, COMPARED_LINES);
  let best = { first: 0, score: 0 };
  for (const first of lines.keys()) {
    let score = 0;
    for (const { line, offset } of probes) {
      const candidate = candidates[first + offset] ?? "";
      score += (1 - distance(line, candidate) / Math.max(line.length, candidate.length)) / probes.length;
    }
    if (score > best.score) best = { first, score };
  }
  if (best.score < 0.3) return "Nothing there is close to it. Read the file again.";
  const from = Math.max(best.first - 1, 0);
  const shown = lines.slice(from, best.first + Math.min(given.length, SHOWN_LINES) + 1).map(toText);
  return `The nearest text is:\n${numberLines(shown, from + 1).join("\n")}`;
}
