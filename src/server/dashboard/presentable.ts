// biome-ignore-all lint/suspicious/noControlCharactersInRegex: control characters are this file's subject
import { stripVTControlCharacters } from "node:util";

/** Titles, links and the like, whose text a terminal would not print. */
const commandStrings = /\x1b[\]P_^][^\x07\x1b\n]*(?:\x07|\x1b\\)/g;
const controls = /[\x00-\x08\x0b-\x1f\x7f-\x9f]/g;
/** These reorder or break the text around them, so that it could read as other than it is. */
const layoutControls = /[\u2028-\u202e\u2066-\u2069]/g;

const spelledOut = (mark: string) => `<U+${mark.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}>`;

/** A person may approve what a diff shows, so nothing is taken out of one: an escape could otherwise hide code. */
function plain(text: string): string {
  if (text.search(controls) < 0 && text.search(layoutControls) < 0) return text;
  const lines = text.replaceAll("\r\n", "\n").replace(layoutControls, spelledOut);
  if (/^diff --git /m.test(lines)) return lines.replace(controls, spelledOut);
  return stripVTControlCharacters(lines.replace(commandStrings, "")).replaceAll("\r", "\n").replace(controls, "");
}

/**
 * JSON with no terminal escapes and no secrets. Escapes go first, since one inside a secret would hide it, and each
 * string is redacted before it is quoted, since the `n` of a `\n` would run into a token that follows.
 */
export function presentable(value: unknown, redact: (text: string) => string): string {
  const done = new Map<string, string>();
  const clean = (text: string) => {
    const cleaned = done.get(text) ?? redact(plain(text));
    done.set(text, cleaned);
    return cleaned;
  };
  return JSON.stringify(value, (_name, part: unknown) => {
    if (typeof part === "string") return clean(part);
    // A model chooses the names of a call's arguments too.
    if (part === null || typeof part !== "object" || Array.isArray(part)) return part;
    if (Object.keys(part).every((name) => clean(name) === name)) return part;
    return Object.fromEntries(Object.entries(part).map(([name, inner]) => [clean(name), inner]));
  });
}
