import { findNodeAtLocation, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import { parse as parseToml } from "smol-toml";
import { releaseWords } from "../../thread/wording/steps/release.ts";

/** Finds where values stand in a file, so that they can be replaced while every other byte stays. */

export interface Span {
  path: string;
  start: number;
  value: string;
}

export function replaceSpans(text: string, spans: Span[], value: string): string {
  const starts = new Map(spans.map((span) => [span.start, span]));
  return [...starts.values()]
    .sort((a, b) => b.start - a.start)
    .reduce((result, span) => result.slice(0, span.start) + value + result.slice(span.start + span.value.length), text);
}

/** A space in place of a byte order mark keeps every offset. */
const withoutBom = (text: string) => text.replace(/^\uFEFF/, " ");

/** The strings at those of `locations` that the file has. */
export function jsonSpans(path: string, text: string, locations: string[][]): Span[] {
  const errors: ParseError[] = [];
  const root = parseTree(withoutBom(text), errors, { allowTrailingComma: true });
  const [error] = errors;
  if (error) {
    const line = text.slice(0, error.offset).split("\n").length;
    throw releaseWords.unreadable(path, `${printParseErrorCode(error.error)} on line ${line}.`);
  }
  return locations.flatMap((location) => {
    const node = root && findNodeAtLocation(root, location);
    if (node?.type !== "string") return [];
    return [{ path, start: node.offset + 1, value: text.slice(node.offset + 1, node.offset + node.length - 1) }];
  });
}

export interface Toml {
  path: string;
  /** The value of each `version` key in it is a stand-in, which `spans` takes. */
  data: unknown;
  spans(...standIns: unknown[]): Span[];
}

/**
 * The TOML parser gives no positions. So whatever looks like a version is first swapped for its offset, and the
 * parser then says which offset belongs to which key. A requirement's operator, as in `=1.2.0`, is left out of its span.
 */
export function readToml(path: string, text: string): Toml {
  const found = new Map<unknown, Span>();
  const marked = withoutBom(text).replace(
    /(version["']?[ \t]*=[ \t]*["'])([=^~]? ?)(\d[\w.+!-]*)(?=["'])/g,
    (_match, key: string, operator: string, value: string, offset: number) => {
      found.set(`@${offset}`, { path, start: offset + key.length + operator.length, value });
      return `${key}@${offset}`;
    },
  );
  try {
    return { path, data: parseToml(marked), spans: (...standIns) => standIns.flatMap((key) => found.get(key) ?? []) };
  } catch (error) {
    throw releaseWords.unreadable(path, String(error instanceof Error ? error.message : error).split("\n")[0] ?? "");
  }
}
