import { existsSync, mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { closest, distance } from "fastest-levenshtein";
import type { FileTools } from "../types.ts";
import { numberLines } from "./output.ts";
import { replaceText } from "./replace.ts";
import { save } from "./save.ts";

const MAX_FILE_BYTES = 32 * 1024 * 1024;
const PAGE_LINES = 2000;
const PAGE_CHARACTERS = 50_000;

type Input<Name extends keyof FileTools> = Parameters<FileTools[Name]>[0];

export function read({ path, offset = 1, limit = PAGE_LINES }: Input<"read">): string {
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) {
    const names = readdirSync(path, { withFileTypes: true }).map(
      (entry) => entry.name + (entry.isDirectory() ? "/" : ""),
    );
    return `${path} is a folder${names.length > 0 ? `:\n${page(names.sort(), offset, limit)}` : ", and empty."}`;
  }
  const bytes = load(path);
  if (bytes.subarray(0, 8000).includes(0)) {
    throw new Error(`${path} is a binary file of ${bytes.length} bytes. Inspect it with bash.`);
  }
  const lines = new TextDecoder().decode(bytes).split(/\r?\n/);
  if (lines.at(-1) === "") lines.pop();
  return lines.length > 0 ? page(lines, offset, limit) : `${path} is empty.`;
}

export function write({ path, content }: Input<"write">): string {
  const before = statSync(path, { throwIfNoEntry: false });
  if (before && !before.isFile()) throw notAFile(path);
  makeFolderFor(path);
  const text = before && before.size <= MAX_FILE_BYTES ? inStyleOf(readFileSync(path, "utf8"), content) : content;
  save(path, text, before);
  const kept = text === content ? "" : ", keeping its CRLF line endings or byte order mark";
  return `${before ? "Replaced" : "Created"} ${path} (${Buffer.byteLength(text)} bytes)${kept}.`;
}

function makeFolderFor(path: string): void {
  try {
    mkdirSync(dirname(path), { recursive: true });
  } catch (error) {
    // On a read-only file system, Node reports a folder that it cannot make as missing.
    if (!["ENOENT", "EROFS"].includes((error as NodeJS.ErrnoException).code ?? "")) throw error;
    throw new Error(`${path} lies where nothing can be written. Give a path from the repository's root.`);
  }
}

/** `read` shows neither CRLF nor a byte order mark, so a model that rewrites a file cannot know to keep them. */
function inStyleOf(old: string, content: string): string {
  const bom = old.startsWith("\ufeff") && !content.startsWith("\ufeff") ? "\ufeff" : "";
  const isCrlf = old.includes("\r\n") && !/(?<!\r)\n/.test(old);
  return bom + (isCrlf ? content.replace(/\r?\n/g, "\r\n") : content);
}

export function edit({ path, ...change }: Input<"edit">): string {
  const { bytes, lines, reindented } = replaceText(load(path), change);
  save(path, bytes, statSync(path));
  const where = lines.length === 1 ? `at line ${lines[0]}` : `in ${lines.length} places`;
  return `Edited ${path} ${where}.${reindented ? " Its whitespace differed from old_string's, so new_string was fitted to the file's." : ""}`;
}

function page(lines: string[], offset: number, limit: number): string {
  const first = Math.max(offset, 1);
  if (first > lines.length) throw new Error(`Offset ${offset} is past the last line, which is ${lines.length}.`);
  let room = PAGE_CHARACTERS;
  const wanted = lines.slice(first - 1, first - 1 + Math.min(Math.max(limit, 1), PAGE_LINES));
  const shown = numberLines(wanted, first).filter((line) => {
    room -= line.length + 1;
    return room >= 0;
  });
  const last = first + shown.length - 1;
  if (last < lines.length) shown.push(`[Lines ${first}-${last} of ${lines.length}. Continue with offset ${last + 1}.]`);
  return shown.join("\n");
}

function load(path: string): Buffer {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) throw new Error(`${path} does not exist. ${suggest(path)}`);
  // Reading a pipe or a device could go on for ever.
  if (!stats.isFile()) throw notAFile(path);
  if (stats.size > MAX_FILE_BYTES) {
    throw new Error(`${path} has ${stats.size} bytes, over this tool's limit of ${MAX_FILE_BYTES}. Use bash.`);
  }
  return readFileSync(path);
}

function notAFile(path: string): Error {
  return new Error(`${path} is not a regular file.`);
}

function suggest(path: string): string {
  // Models make up a root, such as /repo or /path/to, before the right path.
  const parts = path.split("/").filter(Boolean);
  const rootless = parts.map((_, start) => parts.slice(start).join("/")).find((rest) => existsSync(rest));
  if (rootless) return `Did you mean ${rootless}?`;
  const folder = path.slice(0, path.lastIndexOf("/") + 1);
  const name = path.slice(folder.length);
  const siblings = statSync(folder || ".", { throwIfNoEntry: false }) ? readdirSync(folder || ".") : [];
  const nearest = siblings.length > 0 ? closest(name, siblings) : name;
  const isNear = nearest !== name && distance(name, nearest) <= name.length / 3;
  return isNear ? `Did you mean ${folder}${nearest}?` : "Find the path with glob.";
}
