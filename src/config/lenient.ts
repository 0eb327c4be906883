import { z } from "zod";
import { describeIssues } from "../errors.ts";
import { InvalidFile, type Source } from "./jsonc.ts";

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function findWord(words: readonly string[], text: string): string | undefined {
  return words.find((word) => word.toLowerCase() === text.trim().toLowerCase());
}

/** One of a few words, in any letter case. */
export function oneOf<const Word extends string>(words: readonly [Word, ...Word[]]) {
  return z.preprocess(
    (value) => (typeof value === "string" ? (findWord(words, value) ?? value) : value),
    z.enum(words),
  );
}

/** Text where `""` means the same as leaving the key out. */
export function blankAsAbsent<Schema extends z.ZodType>(schema: Schema) {
  const isBlank = (value: unknown) => typeof value === "string" && value.trim() === "";
  return z.preprocess((value) => (isBlank(value) ? undefined : value), schema.optional()).optional();
}

/** Reads a file that people write: keys have any letter case, unknown ones are only listed, and `null` is absent. */
export function parseLeniently<Schema extends z.ZodType>(schema: Schema, value: unknown, source: Source) {
  const ignoredKeys: string[] = [];
  const result = schema.safeParse(keepKnown(schema, value, "", ignoredKeys), { error: explain });
  if (!result.success) throw new InvalidFile(source, describeIssues(result.error));
  return { value: result.data, ignoredKeys };
}

/** What `parseLeniently` validates: the keys that the schema has, as it spells them, with no default filled in. */
export function knownPart(schema: z.ZodType, value: unknown): unknown {
  return keepKnown(schema, value, "", []);
}

function keepKnown(schema: z.core.$ZodType, value: unknown, path: string, ignored: string[]): unknown {
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault) {
    return keepKnown(schema.unwrap(), value, path, ignored);
  }
  if (schema instanceof z.ZodPipe) {
    return keepKnown(schema.in instanceof z.ZodTransform ? schema.out : schema.in, value, path, ignored);
  }
  if (schema instanceof z.ZodArray && Array.isArray(value)) {
    return value.map((item, index) => keepKnown(schema.element, item, `${path}[${index}]`, ignored));
  }
  if (!(schema instanceof z.ZodObject && isRecord(value))) return value;

  const known: Record<string, unknown> = {};
  for (const [written, item] of Object.entries(value)) {
    const keyPath = path ? `${path}.${written}` : written;
    const key = findWord(Object.keys(schema.shape), written);
    // Of two spellings of one key, the exact one counts.
    if (key && (key === written || !Object.hasOwn(value, key))) {
      if (item !== null) known[key] = keepKnown(schema.shape[key], item, keyPath, ignored);
    } else if (keyPath !== "$schema") ignored.push(keyPath);
  }
  return known;
}

const kinds: Record<string, string> = {
  string: "text in double quotes",
  number: "a number without quotes",
  int: "a whole number",
  boolean: "true or false, without quotes",
  array: "a list in [ ]",
  object: "an object in { }",
  record: "an object in { }",
};

function explain(issue: z.core.$ZodRawIssue): string | undefined {
  const found = issue.input === undefined ? "is missing" : `is ${abbreviate(JSON.stringify(issue.input))}`;
  switch (issue.code) {
    case "invalid_type":
      return `${found}; write ${kinds[issue.expected] ?? issue.expected}`;
    case "invalid_value":
      return `${found}; write one of ${issue.values.join(", ")}`;
    case "too_small":
      if (issue.origin === "string" || issue.origin === "array") return "is empty; give it a value";
      return `${found}; write a number ${issue.inclusive ? "of at least" : "above"} ${issue.minimum}`;
    case "too_big":
      if (issue.origin === "array") return `is too long; keep it to ${issue.maximum} entries`;
      if (issue.origin === "string") return `is too long; keep it to ${issue.maximum} characters`;
      return `${found}; write a number of at most ${issue.maximum}`;
    case "invalid_key":
      return issue.issues[0]?.message;
    default:
      return undefined;
  }
}

function abbreviate(text: string): string {
  return text.length > 60 ? `${text.slice(0, 59)}…` : text;
}
